-- Appends events if the stream is where the relay believes it is, and has room.
-- KEYS: the stream; a hash with each database's bookmark.
-- ARGV: database id, expected bookmark, new bookmark, most entries, most bytes,
--       '1' to keep everything while there is no consumer group, then the events.
-- Returns {outcome, bookmark or the slowest group, number of groups}.
local stream, bookmarks = KEYS[1], KEYS[2]
local FIRST_EVENT = 7

local function fields(list)
    local map = {}
    for i = 1, #list, 2 do map[list[i]] = list[i + 1] end
    return map
end

local function is_before(a, b)
    local a_time, a_count = string.match(a, '(%d+)-(%d+)')
    local b_time, b_count = string.match(b, '(%d+)-(%d+)')
    if a_time ~= b_time then return tonumber(a_time) < tonumber(b_time) end
    return tonumber(a_count) < tonumber(b_count)
end

local info = { ['last-generated-id'] = '0-0', groups = 0 }
if redis.call('EXISTS', stream) == 1 then info = fields(redis.call('XINFO', 'STREAM', stream)) end
-- The stream was deleted, and perhaps made again by a consumer.
if info['last-generated-id'] == '0-0' then redis.call('DEL', bookmarks) end

local bookmark = redis.call('HGET', bookmarks, ARGV[1]) or ''
if #ARGV < FIRST_EVENT or bookmark ~= ARGV[2] then return { 'at', bookmark, info.groups } end

local function is_full()
    if redis.call('XLEN', stream) >= tonumber(ARGV[4]) then return true end
    local bytes = redis.pcall('MEMORY', 'USAGE', stream)
    return type(bytes) == 'number' and bytes >= tonumber(ARGV[5])
end

if is_full() then
    if info.groups == 0 and ARGV[6] == '1' then return { 'full', '', 0 } end
    local keep_from, slowest = info['last-generated-id'], ''
    for _, group in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
        group = fields(group)
        local needed = group['last-delivered-id']
        if group.pending > 0 then
            needed = redis.call('XPENDING', stream, group.name, '-', '+', 1)[1][1]
        end
        if is_before(needed, keep_from) then keep_from, slowest = needed, group.name end
    end
    local steps = 0
    repeat
        steps = steps + 1
        if steps > 10 or redis.call('XTRIM', stream, 'MINID', '~', keep_from, 'LIMIT', 300) == 0 then
            return { 'full', slowest, info.groups }
        end
    until not is_full()
end

local call, events = redis.call, ARGV
for i = FIRST_EVENT, #events do call('XADD', stream, '*', 'event', events[i]) end
call('HSET', bookmarks, ARGV[1], ARGV[3])
return { 'appended', ARGV[3], info.groups }
