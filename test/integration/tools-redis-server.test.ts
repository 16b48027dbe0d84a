import assert from "node:assert/strict";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { createServer, type AddressInfo } from "node:net";
import path from "node:path";
import { test, type TestContext } from "node:test";
import { execa } from "execa";
import { Redis } from "ioredis";
import { entryPoint } from "../../lib/platform/installation.ts";
import { endProcess, isAlive, readPidFile } from "../../lib/platform/process-id.ts";
import { pingRedis, startRedisServer, type RedisServerOptions } from "../../lib/platform/redis-server.ts";
import { ensureTools } from "../../lib/tools/tools.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";

const executable = (await ensureTools(["redis"])).executables["redis-server"];

async function folder(t: TestContext) {
  const dir = await makeTemporaryFolder(`"redis" dir`);
  const serverProcess = () => readPidFile(path.join(dir, "server.pid"));
  t.after(async () => {
    const server = await serverProcess();
    if (server) await endProcess(server, 0);
    await rm(dir, { recursive: true });
  });
  const start = (options: Partial<RedisServerOptions> = {}) => startRedisServer({ executable, dir, ...options });
  return { dir, start, serverProcess };
}

async function call(url: string, command: string, ...args: string[]) {
  const client = new Redis(url);
  return client.call(command, ...args).finally(() => client.disconnect());
}

test("a write that was acknowledged survives SIGKILL", async (t) => {
  const { start, serverProcess } = await folder(t);
  const first = await start();
  await call(first.url, "SET", "key", "value");
  await endProcess((await serverProcess())!, 0);
  await first.stop();

  const second = await start();
  assert.equal(await call(second.url, "GET", "key"), "value");
  await second.stop();
  assert.equal(await serverProcess(), undefined);
});

test("it listens on loopback only, wants its password, and evicts nothing", async (t) => {
  const { url } = await (await folder(t)).start({ password: `p@ss "word"\\` });
  const expected = { bind: "127.0.0.1", appendfsync: "always", "maxmemory-policy": "noeviction" };
  for (const setting of Object.entries(expected)) {
    assert.match(JSON.stringify(await call(url, "CONFIG", "GET", setting[0])), new RegExp(`"${setting[1]}"`));
  }
  await assert.rejects(pingRedis(`redis://${new URL(url).host}`));
});

test("it can listen on a socket instead", async (t) => {
  const { dir, start } = await folder(t);
  await assert.rejects(start({ unixSocket: path.join(dir, "s".repeat(100)) }), /too long for a socket/);
  const { url } = await start({ unixSocket: path.join(dir, "s") });
  assert.match(String(await call(url, "INFO", "server")), /^tcp_port:0\r$/m);
});

test("a server whose owner was killed is replaced, with its data", async (t) => {
  const { dir, start, serverProcess } = await folder(t);
  const script = `
    const { url } = await (await import(process.argv[1])).startRedisServer(JSON.parse(process.argv[2]));
    process.stdout.write(url, () => process.kill(process.pid, "SIGKILL"));`;
  const args = [entryPoint("lib/platform/redis-server"), JSON.stringify({ executable, dir })];
  const owner = await execa(process.execPath, ["--input-type=module", "-e", script, ...args], { reject: false });
  await call(owner.stdout, "SET", "key", "value");
  const orphan = (await serverProcess())!;

  const { url } = await start();
  assert.ok(!isAlive(orphan));
  assert.equal(await call(url, "GET", "key"), "value");
});

test("a server whose owner lives is left alone", async (t) => {
  const { start } = await folder(t);
  const { url } = await start();
  await assert.rejects(start(), /is in use by process \d+/);
  assert.equal(await call(url, "PING"), "PONG");
});

test("a server that cannot start says why", async (t) => {
  const squatter = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  t.after(() => squatter.close());
  await once(squatter, "listening");
  const { port } = squatter.address() as AddressInfo;
  await assert.rejects((await folder(t)).start({ port }), /Redis exited before it was ready.*already in use/s);
});
