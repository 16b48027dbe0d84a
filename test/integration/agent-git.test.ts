import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { fetchSource } from "../../agent/source/fetch.ts";
import { listRemoteRefs } from "../../lib/platform/git.ts";
import { runProcess } from "../../lib/platform/process.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { TestRepository } from "../support/git.ts";

const never = new AbortController().signal;

describe("Git", () => {
  let folder: string, repository: TestRepository;
  before(async () => {
    folder = await makeTemporaryFolder("git");
    repository = new TestRepository(path.join(folder, "repository"));
  });
  after(() => rmSync(folder, { recursive: true }));

  it("lists branches and tags by their commits", async () => {
    const tagged = repository.commit({ a: "1" }).commit;
    repository.git("tag", "--annotate", "--message=Release", "v1");
    const head = repository.commit({ a: "2" }).commit;
    const refs = await listRemoteRefs(repository.url, never);
    assert.deepEqual(Object.fromEntries(refs), { HEAD: head, "refs/heads/main": head, "refs/tags/v1": tagged });
  });

  it("takes a URL for a URL, and never for an option or a command", async () => {
    const mark = path.join(folder, "mark");
    for (const url of [`--upload-pack=touch ${mark}`, `ext::touch ${mark}`, path.join(folder, "absent")]) {
      await assert.rejects(listRemoteRefs(url, never), { code: "unavailable", message: /^Cannot read / });
    }
    assert.equal(existsSync(mark), false);
  });

  it("fetches an old commit from a server that does not hand commits out by hash", async () => {
    const source = repository.commit({ old: "" });
    repository.commit({ old: null });
    const target = path.join(folder, "target");
    mkdirSync(target);
    const options = {
      download: () => assert.fail("not an archive"),
      start: (command: string, args: string[], rest: Parameters<typeof runProcess>[2]) =>
        runProcess(command, ["-c", "protocol.version=0", ...args], rest),
    };
    await fetchSource(source, target, options, never);
    assert.ok(readdirSync(target).includes("old") && !readdirSync(target).includes(".git"));
  });
});
