-- Appends events if the stream is where the relay believes it is, and has room.
-- KEYS: the stream; a hash with the id of the database that owns it, and that database's bookmark.
-- ARGV: database id, expected bookmark, new bookmark, most entries, most bytes,
--       '1' to keep everything while there is no consumer group, then the events.
-- Returns {outcome, the bookmark, slowest group or owner that it is about, number of groups}.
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

local owner = redis.call('HGET', bookmarks, 'owner')
local bookmark = redis.call('HGET', bookmarks, ARGV[1]) or ''
-- Version 0.1.0 wrote only bookmarks.
if not owner and bookmark == '' then owner = redis.call('HKEYS', bookmarks)[1] end
if owner and owner ~= ARGV[1] then return { 'foreign', owner, info.groups } end

local has_events = #ARGV >= FIRST_EVENT
if has_events and bookmark ~= ARGV[2] then return { 'at', bookmark, info.groups } end

-- A Redis that evicts is meant to be full. One that does not would refuse everybody's writes.
local keeps_memory_free = maxmemory < math.huge and memory_info('maxmemory_policy') == 'noeviction'
local bytes_max = math.min(tonumber(ARGV[5]), maxmemory / 4)

local function lack_of_room()
    if redis.call('XLEN', stream) >= tonumber(ARGV[4]) or stream_bytes(stream) >= bytes_max then
        return 'full'
    elseif keeps_memory_free and tonumber(memory_info('used_memory')) > 0.9 * maxmemory then
        return 'memory'
    end
end

-- Removes entries that every group has acknowledged. Returns what still lacks, and the slowest group.
local function make_room()
    local lack = lack_of_room()
    if not lack or info['last-generated-id'] == '0-0' or (info.groups == 0 and ARGV[6] == '1') then
        return lack, ''
    end
    local keep_from, slowest = info['last-generated-id'], ''
    for _, group in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
        group = fields(group)
        local needed = group['last-delivered-id']
        if group.pending > 0 then
            needed = redis.call('XPENDING', stream, group.name, '-', '+', 1)[1][1]
        end
        if is_before(needed, keep_from) then keep_from, slowest = needed, group.name end
    end
    for _ = 1, 10 do
        if redis.call('XTRIM', stream, 'MINID', '~', keep_from, 'LIMIT', 300) == 0 then break end
        lack = lack_of_room()
        if not lack then break end
    end
    return lack, slowest
end

-- Also without events, so that the stream shrinks when `maxmemory` is lowered.
local lack, slowest = make_room()
if not has_events then return { 'at', bookmark, info.groups } end
if lack then return { lack, slowest, info.groups } end

local call, events = redis.call, ARGV
for i = FIRST_EVENT, #events do call('XADD', stream, '*', 'event', events[i]) end
call('HSET', bookmarks, 'owner', ARGV[1], ARGV[1], ARGV[3])
return { 'appended', ARGV[3], info.groups }
