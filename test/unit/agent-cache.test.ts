import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { chmod, mkdir, symlink, writeFile } from "node:fs/promises";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { cacheRequests } from "../../agent/measures.ts";
import { FolderCache, type Fill } from "../../agent/source/folder-cache.ts";
import { LookUps } from "../../agent/source/look-ups.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { writeFiles, type Files } from "../support/git.ts";
import { eventually } from "../support/poll.ts";

const never = new AbortController().signal;

async function folderWith(t: TestContext, files: Files = {}) {
  const folder = await makeTemporaryFolder("source");
  t.after(() => rmSync(folder, { recursive: true }));
  writeFiles(folder, files);
  return folder;
}

describe("the folder cache", () => {
  const fill: Fill = (folder) => writeFile(path.join(folder, "file"), "whole");

  it("fills once for all who ask, now or after a restart", async (t) => {
    const root = await folderWith(t, { "partial-crashed/file": "half" });
    const counted = t.mock.fn(fill);
    const cache = await FolderCache.open(root);
    const folders = await Promise.all([cache.get("key", never, counted), cache.get("key", never, counted)]);
    folders.push(await (await FolderCache.open(root)).get("key", never, counted));

    assert.deepEqual([new Set(folders).size, counted.mock.callCount()], [1, 1]);
    const name = path.basename(folders[0]);
    assert.deepEqual(readdirSync(root).sort(), [name, `${name}.json`]);
    assert.equal(readFileSync(path.join(folders[0], "file"), "utf8"), "whole");
  });

  it("counts what was written to a shared folder, and removes that once it is free, without its user's entry", async (t) => {
    const root = await folderWith(t);
    const cache = await FolderCache.open(root, 100_000);
    let downloads = "";
    const download = (name: string) =>
      cache.get(name, never, (folder, signal) =>
        cache.withSharedFolder("downloads", async (shared) => {
          await writeFile(path.join((downloads = shared), name), Buffer.alloc(50_000, 1));
          await fill(folder, signal);
        }),
      );
    const first = await download("first");
    assert.deepEqual(readdirSync(downloads), ["first"]);
    const second = await download("second");
    await eventually(() => assert.deepEqual([downloads, first, second].map(existsSync), [false, true, true]));
    assert.equal(await cache.get("first", never, () => assert.fail("filled again")), first);
  });

  it("counts a miss for each fill, and a hit for whoever joins one or comes later", async (t) => {
    const cache = await FolderCache.open(await folderWith(t));
    const get = (key: string) => cache.get(key, never, fill, { kind: "install" });
    await Promise.all([get("a"), get("a"), get("b")]);
    await Promise.all([get("a"), get("b")]);
    assert.deepEqual((await cacheRequests.get()).values, [
      { labels: { cache: "install", result: "miss" }, value: 2 },
      { labels: { cache: "install", result: "hit" }, value: 3 },
    ]);
  });

  it("does not follow a link that leads in a circle", async (t) => {
    const cache = await FolderCache.open(await folderWith(t));
    const folder = await cache.get("key", never, (folder) => symlink(".", `${folder}/again`));
    assert.deepEqual(readdirSync(folder), ["again"]);
  });

  it("keeps nothing of a failure", async (t) => {
    const root = await folderWith(t);
    const cache = await FolderCache.open(root);
    const failing: Fill = (folder, signal) => fill(folder, signal).then(() => assert.fail("it broke"));
    await assert.rejects(cache.get("key", never, failing), /it broke/);
    assert.deepEqual(readdirSync(root), []);
    assert.deepEqual(readdirSync(await cache.get("key", never, fill)), ["file"]);
  });

  it("stops filling only when the last one waiting gives up", async (t) => {
    const cache = await FolderCache.open(await folderWith(t));
    let filling: AbortSignal | undefined;
    const endless: Fill = async (_folder, signal) => {
      await once((filling = signal), "abort");
      signal.throwIfAborted();
    };
    const [first, second] = [new AbortController(), new AbortController()];
    const waits = [cache.get("key", first.signal, endless), cache.get("key", second.signal, endless)];
    await eventually(() => assert.notEqual(filling, undefined));

    first.abort(new Error("first left"));
    await assert.rejects(waits[0]!, /first left/);
    assert.equal(filling!.aborted, false);
    second.abort(new Error("second left"));
    await assert.rejects(waits[1]!, /second left/);
    assert.equal(filling!.aborted, true);
  });
});

describe("a cache with room for two entries", () => {
  const ENTRY_BYTES = 100_000;
  const ROOM = 2.5 * ENTRY_BYTES;
  const fill: Fill = (folder) => writeFile(path.join(folder, "file"), Buffer.alloc(ENTRY_BYTES));
  const present = (...folders: string[]) => folders.map((folder) => existsSync(folder));

  /** Takes an entry and lets it go. */
  async function use(cache: FolderCache, key: string, filler = fill) {
    const attempt = new AbortController();
    return cache.get(key, attempt.signal, filler).finally(() => attempt.abort());
  }

  it("drops the least recently used, also by what it knew before a restart", async (t) => {
    const root = await folderWith(t);
    let cache = await FolderCache.open(root, ROOM);
    const [a, b] = [await use(cache, "a"), await use(cache, "b")];
    await use(cache, "a");
    const c = await use(cache, "c");
    assert.deepEqual(present(a, b, c), [true, false, true]);

    await use(cache, "a");
    cache = await FolderCache.open(root, ROOM);
    const d = await use(cache, "d");
    assert.deepEqual(present(a, c, d), [true, false, true]);

    await FolderCache.open(root, ROOM / 2);
    assert.deepEqual(readdirSync(root).sort(), [path.basename(d), `${path.basename(d)}.json`]);
  });

  it("keeps all that is in use, and shrinks when the last user lets go", async (t) => {
    const root = await folderWith(t);
    const cache = await FolderCache.open(root, ROOM);
    const [first, second] = [new AbortController(), new AbortController()];
    const a = await cache.get("a", first.signal, fill);
    await cache.get("a", second.signal, fill);
    const [b, c] = [await cache.get("b", never, fill), await cache.get("c", never, fill)];
    first.abort();
    assert.deepEqual(present(a, b, c), [true, true, true]);
    second.abort();
    assert.deepEqual(present(a, b, c), [false, true, true]);
    await eventually(() => assert.equal(readdirSync(root).length, 4));
  });

  it("keeps an entry as long as one that took it while being filled, across a restart", async (t) => {
    const root = await folderWith(t);
    let cache = await FolderCache.open(root, ROOM);
    let install = "";
    const build: Fill = async (folder, signal) => {
      await symlink((install = await use(cache, "install")), path.join(folder, "modules"));
      await fill(folder, signal);
    };
    await use(cache, "build", build);

    cache = await FolderCache.open(root, ROOM);
    const attempt = new AbortController();
    const built = await cache.get("build", attempt.signal, () => assert.fail("it was kept"));
    const others = [await cache.get("x", never, fill), await cache.get("y", never, fill)];
    assert.deepEqual(present(built, install), [true, true]);
    attempt.abort();
    assert.deepEqual(present(built, install, ...others), [false, false, true, true]);
    await eventually(() => assert.equal(readdirSync(root).length, 4));
  });

  it("drops an entry whose folders are read-only", async (t) => {
    const root = await folderWith(t);
    await use(await FolderCache.open(root, 1), "modules", async (folder, signal) => {
      await mkdir(`${folder}/module`);
      await fill(`${folder}/module`, signal);
      await chmod(`${folder}/module`, 0o555);
    });
    await eventually(() => assert.deepEqual(readdirSync(root), []));
  });

  it("fills again what was removed by hand, or links to what was", async (t) => {
    const cache = await FolderCache.open(await folderWith(t), ROOM);
    const build: Fill = async (folder, signal) =>
      symlink(await cache.get("install", signal, fill), `${folder}/modules`);
    await use(cache, "build", build);
    rmSync(await use(cache, "install"), { recursive: true });
    assert.deepEqual(readdirSync(`${await use(cache, "build", build)}/modules`), ["file"]);
  });
});

describe("shared look-ups", () => {
  it("give nobody an answer from before the question, and run one at a time", async () => {
    const lookUps = new LookUps<number>();
    const started: PromiseWithResolvers<number>[] = [];
    const ask = (signal = never) =>
      lookUps.get("key", signal, () => started[started.push(Promise.withResolvers()) - 1]!.promise);
    const early = [ask(), ask()];
    await eventually(() => assert.equal(started.length, 1));
    const impatient = new AbortController();
    const [gaveUp, ...late] = [ask(impatient.signal), ask(), ask()];
    impatient.abort(new Error("gave up"));
    await assert.rejects(gaveUp, /gave up/);
    // By the time that another key's has run, the second would have started were it not waiting for the first.
    assert.equal(await lookUps.get("other", never, () => Promise.resolve(started.length)), 1);

    started[0]!.resolve(1);
    await eventually(() => assert.equal(started.length, 2));
    started[1]!.resolve(2);
    assert.deepEqual(await Promise.all([...early, ...late]), [1, 1, 2, 2]);
  });
});
