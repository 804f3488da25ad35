-- Publishes results and dead letters, then removes their commands. An error stops it before that.
-- KEYS: commands, results, dead letters.
-- ARGV: group, most entries; then per command its id, its result, and for a dead letter the
--       reason and its text, else two empty strings.
local call, args, ids = redis.call, ARGV, {}

-- Keeps the newest entries that fit into a sixteenth of `maxmemory`.
for _, key in ipairs({ KEYS[2], KEYS[3] }) do
    local share = maxmemory < math.huge and maxmemory / 16 / stream_bytes(key) or 1
    if share < 1 then
        call('XTRIM', key, 'MAXLEN', '~', math.floor(call('XLEN', key) * share), 'LIMIT', 1000)
    end
end

for i = 3, #args, 4 do
    ids[#ids + 1] = args[i]
    if args[i + 2] ~= '' then
        call('XADD', KEYS[3], 'MAXLEN', '~', args[2], '*', 'command', args[i + 3], 'reason', args[i + 2], 'id', args[i])
    end
    call('XADD', KEYS[2], '*', 'result', args[i + 1])
end
call('XTRIM', KEYS[2], 'MAXLEN', '~', args[2], 'LIMIT', 1000)
call('XACK', KEYS[1], args[1], unpack(ids))
call('XDEL', KEYS[1], unpack(ids))
