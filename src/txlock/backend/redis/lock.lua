-- A fair lock over several keys. KEYS are one string per lock key, and then four that all share:
--   lock:<key>  the holder's token; expires with the lease
--   queue       a member per waiter and lock key, sorted by lock key and then by ticket. A waiter
--               has one ticket for all its keys, so all keys agree on the order: no deadlock.
--   waiters     each waiter's ticket, and the time until which it counts as alive. A new waiter
--               adds until when it accepts a hand-over, its number of keys and its TTL.
--   wake        a stream of the tokens that should try again; `<token>=<fence>` has the lock already
--   fence       the last fencing token or ticket
local op, token, ttl, waiter_ttl, ticket = unpack(ARGV)
local call, locks, count = redis.call, KEYS, #KEYS - 4
local queue, waiters, wake, fence = unpack(KEYS, count + 1)
-- How long the shared keys outlive their last use.
local SHARED_TTL = waiter_ttl + 60000
-- In microseconds. A waiter that asked earlier may be dead, and would block its keys for a whole TTL.
local HAND_OVER_WITHIN = 50000

-- unpack() cannot spread many more names than this.
local CHUNK = 1000

local holders = {}
for from = 1, count, CHUNK do
  local reply = call('MGET', unpack(locks, from, math.min(from + CHUNK - 1, count)))
  if from == 1 then
    holders = reply
  else
    for i = 1, #reply do holders[from + i - 1] = reply[i] end
  end
end

if op == 'renew' then
  for i = 1, count do
    if holders[i] ~= token then return { 0, {} } end
  end
  for i = 1, count do call('PEXPIRE', locks[i], ttl) end
  return { 1, {} }
end

local clock
local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000000 + time[2]
  end
  return clock
end

-- Follows the clock, so that it keeps rising when Redis loses its data.
local function next_number()
  local number = math.max((tonumber(call('GET', fence)) or 0) + 1, now())
  call('SET', fence, string.format('%.0f', number))
  return number
end

-- A member of the queue is `<length>:<lock><ticket of 20 digits><token>`.
local function member_start(lock) return #lock .. ':' .. lock end

local function parse_member(member)
  local length, from = string.match(member, '^(%d+):()')
  local to = from + length
  return string.sub(member, from, to - 1), string.sub(member, to, to + 19), string.sub(member, to + 20)
end

-- The positions of the keys that may have waiters. Without contention there are none.
local queued, members = {}, call('ZCARD', queue)
if members >= count then
  for i = 1, count do queued[i] = i end
elseif members > 0 then
  local wanted = {}
  for _, member in ipairs(call('ZRANGE', queue, 0, -1)) do wanted[parse_member(member)] = true end
  for i = 1, count do
    if wanted[locks[i]] then queued[#queued + 1] = i end
  end
end

-- A waiter's ticket, or false if it has left or is dead.
local tickets = {}
local function ticket_of(waiter)
  if tickets[waiter] == nil then
    local its, alive_until = string.match(call('HGET', waiters, waiter) or '', '(%d+) (%d+)')
    if its and waiter ~= token and tonumber(alive_until) < now() then
      call('HDEL', waiters, waiter)
      its = nil
    end
    tickets[waiter] = its or false
  end
  return tickets[waiter]
end

-- Gives a member's token and ticket, or removes it if its waiter is gone.
local function if_alive(member)
  local _, its_ticket, waiter = parse_member(member)
  if ticket_of(waiter) == its_ticket then return waiter, its_ticket end
  call('ZREM', queue, member)
end

local function first_waiter(i)
  local start = member_start(locks[i])
  while true do
    -- ':' is the character after '9'.
    local member = call('ZRANGE', queue, '[' .. start, '(' .. start .. ':', 'BYLEX', 'LIMIT', 0, 1)[1]
    if not member then return nil end
    local waiter, its_ticket = if_alive(member)
    if waiter then return waiter, its_ticket end
  end
end

local function join_queue()
  if members > 0 then
    -- Nobody may ever ask for a dead waiter's keys again, so each join checks one member.
    local any = call('ZRANDMEMBER', queue)
    if any then if_alive(any) end
  end
  -- Only a first try comes without a ticket, and none of Redlock's does.
  local terms = ticket == '0' and string.format(' %.0f %d %s', now() + HAND_OVER_WITHIN, count, ttl) or ''
  ticket = ticket_of(token) or string.format('%020.0f', ticket == '0' and next_number() or ticket)
  tickets[token] = ticket
  call('HSET', waiters, token, string.format('%s %.0f%s', ticket, now() + waiter_ttl * 1000, terms))
  for i = 1, count do call('ZADD', queue, 0, member_start(locks[i]) .. ticket .. token) end
  call('PEXPIRE', waiters, SHARED_TTL)
  call('PEXPIRE', queue, SHARED_TTL)
end

local function leave_queue()
  local mine = #queued > 0 and ticket_of(token)
  if not mine then return end
  call('HDEL', waiters, token)
  for _, i in ipairs(queued) do call('ZREM', queue, member_start(locks[i]) .. mine .. token) end
end

local function unlock()
  local mine, held = {}, 0
  for i = 1, count do
    if holders[i] == token then
      held = held + 1
      mine[held], holders[i] = locks[i], false
    end
  end
  for from = 1, held, CHUNK do call('DEL', unpack(mine, from, math.min(from + CHUNK - 1, held))) end
end

-- Gives a new waiter the free keys at `positions` if they are all that it wants, which saves it a
-- round trip. Returns its entry for the wake stream.
local function hand_over(waiter, positions)
  local terms = call('HGET', waiters, waiter)
  local accepts_until, wanted, its_ttl = string.match(terms, '^%d+ %d+ (%d+) (%d+) (%d+)')
  if tonumber(wanted) ~= #positions or tonumber(accepts_until) < now() then return waiter end
  call('HDEL', waiters, waiter)
  for _, i in ipairs(positions) do
    call('SET', locks[i], waiter, 'PX', its_ttl)
    call('ZREM', queue, member_start(locks[i]) .. tickets[waiter] .. waiter)
  end
  return string.format('%s=%.0f', waiter, next_number())
end

local function wake_next()
  local positions, list = {}, {}
  for _, i in ipairs(queued) do
    local first = not holders[i] and first_waiter(i)
    if first and first ~= token then
      if not positions[first] then positions[first], list[#list + 1] = {}, first end
      table.insert(positions[first], i)
    end
  end
  for n, waiter in ipairs(list) do list[n] = hand_over(waiter, positions[waiter]) end
  if #list > 0 then
    call('XADD', wake, 'MAXLEN', '~', 100, '*', 'tokens', table.concat(list, ' '))
    call('PEXPIRE', wake, waiter_ttl)
  end
end

if op == 'has_waiters' then
  for _, i in ipairs(queued) do
    if first_waiter(i) then return { 1, {} } end
  end
  return { 0, {} }
end

-- 'yield' hands back a minority of Redlock's nodes, and keeps the place in the queue.
if op == 'release' or op == 'yield' then
  unlock()
  if op == 'yield' then join_queue() else leave_queue() end
  wake_next()
  return { 1, {} }
end

-- 'wait' joins the queue if it fails; 'try' leaves it; 'free' takes the keys that are free.
local blocked, is_blocked = {}, {}
for _, i in ipairs(queued) do
  if not holders[i] then
    local first, its_ticket = first_waiter(i)
    if first and first ~= token then
      is_blocked[i] = ticket == '0' or tonumber(its_ticket) <= tonumber(ticket)
    end
  end
end
for i = 1, count do
  if is_blocked[i] or (holders[i] and holders[i] ~= token) then
    is_blocked[i], blocked[#blocked + 1] = true, i - 1
  end
end

if #blocked == 0 or (op == 'free' and #blocked < count) then
  leave_queue()
  for i = 1, count do
    if not is_blocked[i] then call('SET', locks[i], token, 'PX', ttl) end
  end
  return { next_number(), blocked }
elseif op == 'wait' then
  join_queue()
else
  leave_queue()
  wake_next()
end
return { tonumber(ticket), blocked }
