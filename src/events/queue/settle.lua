-- Publishes results and dead letters, then removes their commands. An error stops it before that.
-- KEYS: commands, results, dead letters.
-- ARGV: group, most entries; then per command its id, its result, and if it is malformed the
--       reason and its text, else two empty strings.
local call, args, ids = redis.call, ARGV, {}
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
