-- Publishes dead letters, then results, then removes their commands. An error stops it before that.
-- KEYS: the stream of each step to take. On a cluster they are apart, so a call takes one step.
-- ARGV: the number of the first step, group, most entries; then per command its id, its result,
--       and for a dead letter the reason and its text, else two empty strings.
local call, args = redis.call, ARGV
local first_step, group, entries_max = unpack(args, 1, 3)
local FIRST_COMMAND = 4

-- Keeps the newest entries that fit into a sixteenth of `maxmemory`.
local function trim(stream)
    local share = maxmemory < math.huge and maxmemory / 16 / stream_bytes(stream) or 1
    if share < 1 then
        call('XTRIM', stream, 'MAXLEN', '~', math.floor(call('XLEN', stream) * share), 'LIMIT', 1000)
    end
end

local function publish_dead_letters(stream)
    trim(stream)
    for i = FIRST_COMMAND, #args, 4 do
        if args[i + 2] ~= '' then
            call('XADD', stream, 'MAXLEN', '~', entries_max, '*', 'command', args[i + 3], 'reason', args[i + 2], 'id', args[i])
        end
    end
end

local function publish_results(stream)
    trim(stream)
    for i = FIRST_COMMAND, #args, 4 do call('XADD', stream, '*', 'result', args[i + 1]) end
    call('XTRIM', stream, 'MAXLEN', '~', entries_max, 'LIMIT', 1000)
end

local function remove_commands(stream)
    local ids = {}
    for i = FIRST_COMMAND, #args, 4 do ids[#ids + 1] = args[i] end
    call('XACK', stream, group, unpack(ids))
    call('XDEL', stream, unpack(ids))
end

local steps = { publish_dead_letters, publish_results, remove_commands }
for i, stream in ipairs(KEYS) do steps[first_step + i - 1](stream) end
