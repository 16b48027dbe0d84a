import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { describe, it, type TestContext } from "node:test";
import { planInstall } from "../../agent/build/install.ts";
import { readProject } from "../../agent/build/project.ts";
import { findRequiredPackages } from "../../agent/host/packages.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { writeFiles, type Files } from "../support/git.ts";

async function folderWith(t: TestContext, files: Files = {}) {
  const folder = await makeTemporaryFolder("source");
  t.after(() => rmSync(folder, { recursive: true }));
  writeFiles(folder, files);
  return folder;
}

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
