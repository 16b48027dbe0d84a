import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { symlink, writeFile } from "node:fs/promises";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { FolderCache, type Fill } from "../../agent/source/folder-cache.ts";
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

    assert.deepEqual([new Set(folders).size, counted.mock.callCount(), readdirSync(root).length], [1, 1, 1]);
    assert.equal(readFileSync(path.join(folders[0], "file"), "utf8"), "whole");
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
