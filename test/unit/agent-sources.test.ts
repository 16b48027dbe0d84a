import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { symlink, writeFile } from "node:fs/promises";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { findRequiredPackages } from "../../agent/host/packages.ts";
import { FolderCache, type Fill } from "../../agent/source/folder-cache.ts";
import { planInstall } from "../../agent/source/install.ts";
import { readProject } from "../../agent/source/project.ts";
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

describe("a project", () => {
  it("is read from repoDir, with its backend and its main", async (t) => {
    const root = await folderWith(t, {
      "deploy/Pulumi.yml": "name: shop\nruntime: { name: nodejs }\nmain: ../src/app.ts\nbackend: { url: s3://states }",
      "src/app.ts": "",
    });
    const { name, runtime, backend, dir, programDir, entryPoint, extension } = readProject(root, "./deploy/");
    assert.deepEqual(
      [name, runtime, backend, dir, programDir, entryPoint, extension],
      ["shop", "nodejs", "s3://states", "deploy", "src", "app.ts", ".yml"],
    );
  });

  const refusals: [string, Files, string, RegExp][] = [
    ["is missing", { "README.md": "" }, "", /no Pulumi.yaml at its root/],
    ["has no folder", {}, "deploy", /repoDir names deploy, which is not in the source/],
    ["is not YAML", { "Pulumi.yaml": "name: [" }, "", /Pulumi.yaml is not valid YAML/],
    ["has a path for a name", { "Pulumi.yaml": "name: ../x\nruntime: yaml" }, "", /name: expected letters/],
    ["has its main outside", { "Pulumi.yaml": "name: x\nruntime: nodejs\nmain: .." }, "", /outside the source/],
  ];
  for (const [problem, files, repoDir, message] of refusals) {
    it(`is refused if it ${problem}`, async (t) => {
      const root = await folderWith(t, files);
      assert.throws(() => readProject(root, repoDir), { reason: "ProjectInvalid", message });
    });
  }
});

describe("packages", () => {
  const plans: [object, string][] = [
    [{ scripts: { prepare: "x" } }, "none"],
    [{ devDependencies: { a: "1" }, scripts: { test: "x" } }, "shared"],
    [{ dependencies: { a: "file:../a" } }, "in-source"],
    [{ dependencies: { a: "1" }, scripts: { postinstall: "patch-package" } }, "in-source"],
  ];
  for (const [manifest, kind] of plans) {
    it(`of ${JSON.stringify(manifest)} get the install "${kind}"`, async (t) => {
      const folder = await folderWith(t, { "package.json": JSON.stringify(manifest) });
      assert.equal((await planInstall(folder)).kind, kind);
    });
  }

  it("name the plugins that they need, at any depth", async (t) => {
    const manifests = {
      ".": { dependencies: { "@pulumi/kubernetes": "4", charts: "1", absent: "1" } },
      "node_modules/@pulumi/kubernetes": { name: "@pulumi/kubernetes", version: "4.1.0", pulumi: { resource: true } },
      "node_modules/charts": { dependencies: { dns: "2", charts: "1" } },
      "node_modules/charts/node_modules/dns": { pulumi: { resource: true, name: "ns", version: "2.0.0", server: "s" } },
    };
    const files = Object.entries(manifests).map(
      ([dir, json]) => [`${dir}/package.json`, JSON.stringify(json)] as const,
    );
    const found = findRequiredPackages(await folderWith(t, Object.fromEntries(files)));
    assert.deepEqual(
      found.map(({ name, version, server }) => [name, version, server]),
      [
        ["kubernetes", "4.1.0", ""],
        ["ns", "2.0.0", "s"],
      ],
    );
  });
});
