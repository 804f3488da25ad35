-- Takes commands, and cuts each to a length, so that a huge one never reaches the service.
-- KEYS: commands.
-- ARGV: group, most commands, most bytes of each; to take over abandoned commands instead of
--       reading new ones, also their least age in milliseconds and the id to search from.
-- Returns {the id at which to go on searching, {id, text, id, text, ...}}.
local stream, group, count, bytes_max = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])

local cursor, entries = '0-0', {}
if ARGV[4] then
    cursor, entries = unpack(redis.call('XAUTOCLAIM', stream, group, group, ARGV[4], ARGV[5], 'COUNT', count))
else
    local streams = redis.call('XREADGROUP', 'GROUP', group, group, 'COUNT', count, 'STREAMS', stream, '>')
    if streams then entries = streams[1][2] end
end

local commands = {}
for _, entry in ipairs(entries) do
    -- Redis 6.2 gives no entry for a command that was deleted meanwhile.
    if entry and entry[2] then
        -- Without the field `command`, the first field, so that no dead letter is empty.
        local fields, text = entry[2], entry[2][2]
        for i = 3, #fields, 2 do
            if fields[i] == 'command' then text = fields[i + 1] end
        end
        if #text > bytes_max then text = string.sub(text, 1, bytes_max) end
        commands[#commands + 1] = entry[1]
        commands[#commands + 1] = text
    end
end
return { cursor, commands }
