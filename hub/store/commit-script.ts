/**
 * Commits a transaction.
 *
 * KEYS     the history (history.ts), and then every key that it names.
 * ARGV[1]  its version.
 * ARGV     then has the arguments of all its commands, which so need no escaping.
 * The last JSON: checks as [key number, field, version], commands as [name, key number, how many arguments], messages
 *          as [channel, text], the writer's epoch, and the position that it relies on as [epoch, count]. The command
 *          HDELIF is our own: it removes a document that still has the given version.
 * Returns  0 once committed, `LOST` if Redis has lost that position, or else the number of the first check that failed.
 *
 * The client sends a command again when its answer was lost. The second time, a document that carries this
 * transaction's own version shows that the work is done.
 */
export const COMMIT_SCRIPT = `
local history, version, transaction = KEYS[1], ARGV[1], cjson.decode(ARGV[#ARGV])

local promised = transaction.promised
if promised and tonumber(redis.call('HGET', history, promised[1]) or 0) < promised[2] then return -1 end

local failed = 0
for number, check in ipairs(transaction.checks) do
  local found = string.sub(redis.call('HGET', KEYS[check[1]], check[2]) or '', 1, #version)
  if found == version then return 0 end
  if failed == 0 and found ~= check[3] then failed = number end
end
if failed > 0 then return failed end

local last = 1
for _, command in ipairs(transaction.commands) do
  local name, key, first = command[1], KEYS[command[2]], last + 1
  local field = ARGV[first]
  last = last + command[3]
  if name == 'HDELIF' then
    if string.sub(redis.call('HGET', key, field) or '', 1, #version) == ARGV[last] then redis.call('HDEL', key, field) end
  elseif redis.call(name, key, unpack(ARGV, first, last)) == 0 and name == 'HINCRBY' then
    redis.call('HDEL', key, field)
  end
end
-- Last, since a full Redis lets a script through whose first write frees memory.
local count = redis.call('HINCRBY', history, 'count', 1)
redis.call('HSET', history, 'epoch', transaction.epoch, transaction.epoch, count)
for _, message in ipairs(transaction.messages) do
  redis.call('PUBLISH', message[1], message[2])
end
return 0
`;

export const LOST = -1;
