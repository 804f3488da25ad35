-- Starts each script that fills a stream, so that the stream keeps to a share of Redis's memory.

-- Redis's own error for a command that an ACL denies does not name the command.
local function measure(command, ...)
    local reply = redis.pcall(command, ...)
    if type(reply) == 'table' and reply.err then
        error({ err = 'ERR stocklock needs ' .. command .. ' to limit its memory: ' .. reply.err })
    end
    return reply
end

local function stream_bytes(key)
    return measure('MEMORY', 'USAGE', key) or 0
end

local function memory_info(name)
    return string.match(measure('INFO', 'memory'), '\n' .. name .. ':([^\r]*)')
end

local maxmemory = tonumber(memory_info('maxmemory')) or 0
if maxmemory == 0 then maxmemory = math.huge end

