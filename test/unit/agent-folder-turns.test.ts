import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { it } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import { FolderTurns } from "../../agent/run/folder-turns.ts";
import { Workspace } from "../../agent/run/workspace.ts";
import { writeFiles } from "../support/git.ts";
import { folderWith } from "../support/manifest-files.ts";

const bindingOf = (stack: string) => ({ clusterUid: "c", backend: "s3://b", project: "p", stack });

it("a preview waits for the attempt under way, and has ended before the next begins (invariant 3)", async (t) => {
  const [turns, binding, events] = [new FolderTurns(), bindingOf("a"), [] as string[]];
  const first = Promise.withResolvers<undefined>();
  void turns.forAttempt(binding, t.signal, () => first.promise);
  const preview = turns.forPreview(binding, t.signal, async (signal) => {
    events.push("preview");
    await once(signal, "abort");
    await settle();
    events.push("preview ends");
    throw new Error("interrupted");
  });
  await settle();
  assert.equal(events.length, 0);
  first.resolve(undefined);
  await settle();
  const second = turns.forAttempt(binding, t.signal, () => Promise.resolve(events.push("attempt")));
  await Promise.all([assert.rejects(preview, /the preview gave way/), second]);
  assert.deepEqual(events, ["preview", "preview ends", "attempt"]);
});

it("two previews run at a time", async () => {
  const [turns, ends] = [new FolderTurns(), [] as (() => void)[]];
  for (const name of "abcd")
    void turns.forPreview(
      bindingOf(name),
      new AbortController().signal,
      () => new Promise<void>((end) => ends.push(end)),
    );
  await settle();
  assert.equal(ends.length, 2);
  ends[0]!();
  await settle();
  assert.equal(ends.length, 3);
});

it("the attempt after a preview that died finds the last run's files", async (t) => {
  const workspace = new Workspace(folderWith(t, {}), bindingOf("a"));
  mkdirSync(workspace.root, { recursive: true });
  writeFiles(workspace.root, { "source/index.js": "run", kubeconfig: "run" });
  await workspace.setAside();
  writeFiles(workspace.root, { "source/index.js": "preview", kubeconfig: "preview" });
  await workspace.prepare();
  for (const file of ["source/index.js", "kubeconfig"])
    assert.equal(readFileSync(path.join(workspace.root, file), "utf8"), "run");
});
