// How a bundle is run, and when its cache of bytecode is used.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import path from "node:path";
import { it, type TestContext } from "node:test";
import { packageRoot } from "../../lib/platform/installation.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";

const LAUNCH = "(await import(process.argv[1])).runBundle(process.argv[2], process.argv[3])";
const scriptSaying = (word: string) => `function say() { console.log("${word}"); }
say();
if (process.argv[3] === "fail") throw new Error("As asked.");
if (process.argv[3] === "serve") setTimeout(() => process.kill(process.pid, "SIGKILL"), 1100);`;

async function bundleIn(t: TestContext) {
  const home = await makeTemporaryFolder("bundle");
  t.after(() => rmSync(home, { recursive: true }));
  const [file, folder] = [path.join(home, "a.cjs"), path.join(home, ".cache/stackfleet/bytecode")];
  writeFileSync(file, scriptSaying("one"));
  const args = ["--input-type=module", "-e", LAUNCH, path.join(packageRoot, "lib/platform/bundle.ts"), file];
  const run = (command: string, env = {}) =>
    spawnSync(process.execPath, [...args, command], { env: { HOME: home, ...env }, encoding: "utf8" });
  const cache = () => path.join(folder, readdirSync(folder)[0]!);
  /** A cache that was of no use is replaced. */
  const rewrites = (command: string, word = "one") => {
    const before = statSync(cache()).ino;
    assert.equal(run(command).stdout, `${word}\n`);
    return statSync(cache()).ino !== before;
  };
  return { home, file, folder, run, cache, rewrites };
}

it("the cache is written once for each command, and again if it is stale, damaged or open to others", async (t) => {
  const { file, folder, run, cache, rewrites } = await bundleIn(t);
  run("status");
  assert.deepEqual([rewrites("status"), rewrites("get"), rewrites("status")], [false, true, false]);

  // Of the same length, which is all that V8 compares.
  writeFileSync(file, scriptSaying("two"));
  assert.equal(rewrites("status", "two"), true);
  writeFileSync(cache(), readFileSync(cache(), "latin1").replace("two", "bad"), "latin1");
  assert.equal(rewrites("status", "two"), true);
  writeFileSync(cache(), "");
  assert.equal(rewrites("status", "two"), true);

  const unused = path.join(folder, "unused");
  writeFileSync(unused, "");
  utimesSync(unused, 0, 0);
  chmodSync(cache(), 0o666);
  assert.equal(rewrites("status", "two"), true);
  assert.deepEqual([readdirSync(folder).length, statSync(cache()).mode & 0o777], [1, 0o600]);
});

it("a failure leaves no cache and a trace with the bundle's lines; a server saves before it is killed", async (t) => {
  const { file, folder, run } = await bundleIn(t);
  assert.ok(run("fail").stderr.includes(`at ${file}:3:`));
  assert.equal(existsSync(folder), false);
  assert.equal(run("serve").signal, "SIGKILL");
  assert.equal(readdirSync(folder).length, 1);
});

it("it runs without a cache if that is turned off, or has no place", async (t) => {
  const { home, file, run } = await bundleIn(t);
  for (const env of [{ NODE_DISABLE_COMPILE_CACHE: "1" }, { HOME: "" }, { XDG_CACHE_HOME: file }]) {
    const { status, stdout, stderr } = run("status", env);
    assert.deepEqual([status, stdout, stderr, readdirSync(home)], [0, "one\n", "", ["a.cjs"]]);
  }
});

it(
  "root neither runs a user's cache nor writes into a user's folder",
  { skip: process.geteuid?.() !== 0 },
  async (t) => {
    const { home, run, cache, rewrites } = await bundleIn(t);
    run("status");
    chownSync(cache(), 12345, 12345);
    assert.equal(rewrites("status"), true);

    const users = path.join(home, "user");
    mkdirSync(users);
    chownSync(users, 12345, 12345);
    assert.deepEqual([run("status", { HOME: users }).stdout, readdirSync(users)], ["one\n", []]);
  },
);
