-- A fair lock over several keys. Under the prefix:
--   lock:<key>      the holder's token; expires with the lease
--   queue:<key>     waiters' tokens, scored by ticket. A waiter has one ticket for all its keys,
--                   so all queues agree on the order and there is no deadlock.
--   waiter:<token>  exists while that waiter shows signs of life
--   wake:<client>   tokens that should try again; the client blocks on this list
--   fence           the last fencing token or ticket
local op, prefix, token, ttl, patience, ticket = unpack(ARGV, 1, 6)
local count = #ARGV - 6
local call = redis.call

local locks, queues = {}, {}
for i = 1, count do
  locks[i] = prefix .. 'lock:' .. ARGV[i + 6]
  queues[i] = prefix .. 'queue:' .. ARGV[i + 6]
end

-- One command per thousand names: unpack() cannot spread many more.
local function in_chunks(command, names, each)
  for from = 1, #names, 1000 do
    local to = math.min(from + 999, #names)
    local reply = call(command, unpack(names, from, to))
    if each then each(reply, from, to) end
  end
end

local holders = {}
in_chunks('MGET', locks, function(reply, from, to)
  for i = from, to do holders[i] = reply[i - from + 1] end
end)

if op == 'renew' then
  for i = 1, count do
    if holders[i] ~= token then return { 0, {} } end
  end
  for i = 1, count do call('PEXPIRE', locks[i], ttl) end
  return { 1, {} }
end

-- The keys that may have a queue. Without contention there are none.
local queued = {}
in_chunks('EXISTS', queues, function(found, from, to)
  if found > 0 then
    for i = from, to do queued[#queued + 1] = i end
  end
end)

-- Follows the clock, so that it keeps rising when Redis loses its data.
local function next_number()
  local time = call('TIME')
  local last = tonumber(call('GET', prefix .. 'fence')) or 0
  local number = math.max(last + 1, time[1] * 1000000 + time[2])
  call('SET', prefix .. 'fence', string.format('%.0f', number))
  return number
end

local alive = { [token] = true }
local function first_waiter(i)
  while true do
    local first = call('ZRANGE', queues[i], 0, 0)[1]
    if not first then return nil end
    if alive[first] == nil then alive[first] = call('EXISTS', prefix .. 'waiter:' .. first) == 1 end
    if alive[first] then return first end
    call('ZREM', queues[i], first)
  end
end

local function join_queues()
  if ticket == '0' then ticket = string.format('%.0f', next_number()) end
  call('SET', prefix .. 'waiter:' .. token, 1, 'PX', patience)
  for i = 1, count do
    call('ZADD', queues[i], ticket, token)
    call('PEXPIRE', queues[i], patience)
  end
end

local function leave_queues()
  if #queued == 0 then return end
  call('DEL', prefix .. 'waiter:' .. token)
  for _, i in ipairs(queued) do call('ZREM', queues[i], token) end
end

local function unlock()
  local mine = {}
  for i = 1, count do
    if holders[i] == token then mine[#mine + 1], holders[i] = locks[i], false end
  end
  in_chunks('DEL', mine)
end

local function wake_next()
  local woken = { [token] = true }
  for _, i in ipairs(queued) do
    local first = not holders[i] and first_waiter(i)
    if first and not woken[first] then
      woken[first] = true
      local list = prefix .. 'wake:' .. string.match(first, '^[^.]*')
      call('RPUSH', list, first)
      call('PEXPIRE', list, patience)
    end
  end
end

-- 'yield' hands back a minority of Redlock's nodes, and keeps the place in the queue.
if op == 'release' or op == 'yield' then
  unlock()
  if op == 'yield' then join_queues() else leave_queues() end
  wake_next()
  return { 1, {} }
end

-- 'wait' joins the queues if it fails; 'try' leaves them; 'free' takes the keys that are free.
local behind = {}
for _, i in ipairs(queued) do
  local first = not holders[i] and first_waiter(i)
  if first and first ~= token then
    behind[i] = ticket == '0' or tonumber(call('ZSCORE', queues[i], first)) <= tonumber(ticket)
  end
end
local blocked, free = {}, {}
for i = 1, count do
  if behind[i] or (holders[i] and holders[i] ~= token) then
    blocked[#blocked + 1] = i - 1
  else
    free[#free + 1] = locks[i]
  end
end

if #blocked == 0 or (op == 'free' and #free > 0) then
  leave_queues()
  for i = 1, #free do call('SET', free[i], token, 'PX', ttl) end
  return { next_number(), blocked }
elseif op == 'wait' then
  join_queues()
else
  leave_queues()
  wake_next()
end
return { tonumber(ticket), blocked }
