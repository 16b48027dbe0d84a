/**
 * Commits a transaction.
 *
 * KEYS     every key that it names.
 * ARGV[1]  its version.
 * ARGV[2]  JSON: checks as [key number, field, version], commands as [name, key number, ...arguments], and messages
 *          as [channel, text].
 * Returns  0 once committed, or else the number of the first check that failed.
 *
 * The client sends a command again when its answer was lost. The second time, a document that carries this
 * transaction's own version shows that the work is done.
 */
export const COMMIT_SCRIPT = `
local version, transaction = ARGV[1], cjson.decode(ARGV[2])

local failed = 0
for number, check in ipairs(transaction.checks) do
  local found = string.sub(redis.call('HGET', KEYS[check[1]], check[2]) or '', 1, #version)
  if found == version then return 0 end
  if failed == 0 and found ~= check[3] then failed = number end
end
if failed > 0 then return failed end

for _, command in ipairs(transaction.commands) do
  command[2] = KEYS[command[2]]
  local reply = redis.call(unpack(command))
  if command[1] == 'HINCRBY' and reply == 0 then redis.call('HDEL', command[2], command[3]) end
end
for _, message in ipairs(transaction.messages) do
  redis.call('PUBLISH', message[1], message[2])
end
return 0
`;
