import assert from "node:assert/strict";
import { existsSync, readFileSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { copyBuild } from "../../agent/build/copy.ts";
import { runCommand, type Job } from "../../agent/build/job.ts";
import { chooseManager } from "../../agent/build/node/managers.ts";
import { node } from "../../agent/build/node/node.ts";
import { findWorkspace, inputsOf } from "../../agent/build/node/workspace.ts";
import { findDependencies } from "../../agent/build/python/sources.ts";
import { hideVariables, installVariables } from "../../agent/build/variables.ts";
import { go } from "../../agent/build/go.ts";
import { splitArguments } from "../../agent/host/program.ts";
import { readProject, readProjectDocument, setRuntimeOptions } from "../../agent/build/project.ts";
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

  it("keeps all else when its runtime's options are changed", async (t) => {
    const text =
      "name: x\nruntime:\n  name: go\n  options:\n    buildTarget: a\n    other: 1\n    binary:\nconfig:\n  zip: '0123'\n";
    const root = await folderWith(t, { "Pulumi.yaml": text });
    await setRuntimeOptions(root, readProject(root), { binary: "./b", buildTarget: undefined });
    assert.deepEqual(readProjectDocument(root, readProject(root)).toJS(), {
      name: "x",
      runtime: { name: "go", options: { other: 1, binary: "./b" } },
      config: { zip: "0123" },
    });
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

const json = JSON.stringify;

describe("a Node install", () => {
  async function workspaceOf(t: TestContext, files: Files, programDir = "") {
    const root = await folderWith(t, { "package.json": "{}", ...files });
    return { root, workspace: findWorkspace(root, path.join(root, programDir))! };
  }

  const berryLock = (format: number) => `# Generated\r\n\r\n__metadata:\r\n  version: ${format}\r\n`;
  const managers: [Files, string | undefined, string][] = [
    [{}, undefined, "npm"],
    [{ "pnpm-lock.yaml": "lockfileVersion: 5.4" }, undefined, "pnpm 7"],
    [{ "pnpm-lock.yaml": "lockfileVersion: '6.0'" }, "auto", "pnpm 8"],
    [{ "pnpm-lock.yaml": "lockfileVersion: '9.0'" }, undefined, "pnpm 10"],
    [{ "yarn.lock": "# yarn lockfile v1", ".yarnrc.yml": "" }, undefined, "yarn 1"],
    [{ "yarn.lock": berryLock(6) }, undefined, "yarn 3"],
    [{ "yarn.lock": berryLock(8) }, "yarn", "yarn 4"],
    [
      { "yarn.lock": "", "package.json": `\uFEFF${json({ packageManager: "pnpm@9.1.0+sha512.ab" })}` },
      undefined,
      "pnpm 9",
    ],
    [{ "yarn.lock": "", "package.json": json({ packageManager: "pnpm@9.1.0" }) }, "npm", "npm"],
  ];
  for (const [files, option, expected] of managers) {
    it(`is ${expected}'s with ${json(files)} and the option ${option}`, async (t) => {
      const manager = chooseManager((await workspaceOf(t, files)).workspace, option);
      assert.equal(Object.values(manager).join(" ").split(".")[0], expected);
    });
  }

  it("refuses a manager that it does not have, and a version that is an address", async (t) => {
    const { workspace } = await workspaceOf(t, {
      "package.json": json({ packageManager: "yarn@https://example.com/y" }),
    });
    assert.throws(() => chooseManager(workspace, "bun"), { reason: "ProjectInvalid", message: /npm, pnpm or yarn/ });
    assert.throws(() => chooseManager(workspace, undefined), {
      reason: "ProjectInvalid",
      message: /must name a version/,
    });
  });

  const members = {
    "apps/a/package.json": "{}",
    "apps/old/package.json": "{}",
    "apps/a/node_modules/x/package.json": "{}",
  };
  const layouts: [string, Files, string, string[]][] = [
    ["a list", { "package.json": json({ workspaces: ["./apps/*/"] }) }, "apps/a", [".", "apps/a", "apps/old"]],
    ["Yarn's object", { "package.json": json({ workspaces: { packages: ["apps/a"] } }) }, "apps/a", [".", "apps/a"]],
    ["pnpm's file", { "pnpm-workspace.yaml": "packages: ['apps/**', '!apps/old']" }, "apps/a", [".", "apps/a"]],
    ["a list that leaves it out", { "package.json": json({ workspaces: ["apps/a"] }) }, "apps/old", ["."]],
  ];
  for (const [layout, files, programDir, expected] of layouts) {
    it(`finds the program's workspace by ${layout}`, async (t) => {
      const { workspace } = await workspaceOf(t, { ...members, ...files }, programDir);
      assert.deepEqual([...workspace.manifests.keys()], expected);
    });
  }

  const manifest = (content: object) => ({ "package.json": json(content) });
  const sharing: [Files, string[] | undefined][] = [
    [
      { ...manifest({ main: "./a.js", scripts: { test: "x" } }), "yarn.lock": "", "a.js": "" },
      ["package.json", "yarn.lock"],
    ],
    [
      { ".yarnrc.yml": "yarnPath: ./.yarn/releases/y.cjs", ".yarn/releases/y.cjs": "" },
      ["package.json", ".yarn/releases/y.cjs", ".yarnrc.yml"],
    ],
    [
      { ...manifest({ pnpm: { patchedDependencies: { a: "patches/a.patch" } } }), "patches/a.patch": "" },
      ["package.json", "patches/a.patch"],
    ],
    [manifest({ pnpm: { patchedDependencies: { a: "fixes/a.patch" } } }), undefined],
    [manifest({ dependencies: { a: "file:../a" } }), undefined],
    [manifest({ resolutions: { a: "link:a" } }), undefined],
    [manifest({ scripts: { postinstall: "patch-package" } }), undefined],
    [{ ".pnpmfile.cjs": "" }, undefined],
    [{ ".npmrc": "cafile=ca.pem" }, undefined],
  ];
  for (const [files, inputs] of sharing) {
    it(`of ${json(files)} reads ${inputs?.join(", ") ?? "the source"}`, async (t) => {
      const { root, workspace } = await workspaceOf(t, files);
      assert.deepEqual(inputsOf(root, workspace), inputs);
    });
  }

  it("splits nodeargs as a shell would", () => {
    const line = ` --a  --title="two words" '$b c' d\\ e "say \\"f\\""`;
    assert.deepEqual(splitArguments(line), ["--a", "--title=two words", "$b c", "d e", 'say "f"']);
  });
});

describe("a Python install", () => {
  const project = "[project]\nname = 'x'\n";
  const cases: [Files, string | undefined, string][] = [
    [
      { "requirements.txt": "pulumi>=3 # see ./docs\n-e git+https://a/b#egg=b\n-f https://a/\n" },
      undefined,
      "pip requirements.txt shared",
    ],
    [
      { "requirements.txt": "-r more/base.txt", "more/base.txt": "-c pins.txt", "more/pins.txt": "" },
      "pip",
      "pip requirements.txt,more/base.txt,more/pins.txt shared",
    ],
    [{ "requirements.txt": "-e lib" }, undefined, "pip requirements.txt source"],
    [{ "requirements.txt": "sdks/random" }, "uv", "uv requirements.txt source"],
    [{ "requirements.txt": "", "pyproject.toml": "[tool.ruff]" }, "uv", "uv requirements.txt shared"],
    [{ "pyproject.toml": project }, undefined, "pip pyproject.toml source"],
    [{ "pyproject.toml": project, "uv.lock": "" }, undefined, "uv pyproject.toml,uv.lock shared"],
    [{ "pyproject.toml": `${project}[tool.uv.sources]\na = { path = "a" }` }, "uv", "uv pyproject.toml source"],
    [
      { "pyproject.toml": "[tool.poetry]\npackage-mode = false", "poetry.lock": "" },
      undefined,
      "poetry poetry.lock,pyproject.toml shared",
    ],
    [{ "pyproject.toml": "[tool.poetry]\nname = 'x'" }, "poetry", "poetry pyproject.toml source"],
  ];
  for (const [files, option, expected] of cases) {
    it(`of ${json(files)} with the option ${option} is: ${expected}`, async (t) => {
      const root = await folderWith(t, files);
      const found = findDependencies(root, root, option);
      assert.equal(`${found.toolchain} ${found.files.join()} ${found.readsSource ? "source" : "shared"}`, expected);
    });
  }

  it("says what is missing", async (t) => {
    const root = await folderWith(t);
    assert.throws(() => findDependencies(root, root), /no requirements.txt or pyproject.toml/);
    assert.throws(() => findDependencies(root, root, "conda"), /Set it to pip, uv or poetry/);
  });
});

describe("the spec's variables", () => {
  const variables = {
    npm_config_registry: "r",
    HTTPS_PROXY: "p",
    OURS: "t",
    GOPRIVATE: "g",
    GOOGLE_CREDENTIALS: "c",
    HOME: "h",
  };

  it("reach an install only if it would read them", () => {
    const names = (...args: [RegExp, string[]]) => Object.keys(installVariables(variables, ...args));
    assert.deepEqual(names(node.settings, ["//a/:_authToken=${OURS}\ncache=${HOME}"]), [
      "npm_config_registry",
      "HTTPS_PROXY",
      "OURS",
    ]);
    assert.deepEqual(names(go.settings, []), ["HTTPS_PROXY", "GOPRIVATE"]);
  });

  it("are hidden in what a tool says, as are a URL's credentials", () => {
    const said = "canary/one canary%2Fone at https://me:pw@example.com/a, attempt 1";
    assert.equal(
      hideVariables(said, { TOKEN: "canary/one", RETRIES: "1" }),
      "$TOKEN $TOKEN at https://example.com/a, attempt 1",
    );
  });
});

describe("a tool's failure", () => {
  it("quotes neither the spec's credentials nor the agent's", async () => {
    const start = () => Promise.resolve({ exitCode: 1, stdout: "", tail: "refused canary-one and canary-two" });
    const job = { env: { NPM_TOKEN: "canary-one" }, variables: { OURS: "canary-two" }, start } as unknown as Job;
    const command = { file: "/bin/tool", args: ["install"], cwd: "/a/folder" };
    await assert.rejects(runCommand(job, command), { message: "tool install failed: refused $NPM_TOKEN and $OURS" });
  });

  it("passes if the tool was killed, whatever it had said", async () => {
    const start = () => Promise.resolve({ exitCode: null, stdout: "", tail: "added 12 packages" });
    const job = { env: {}, variables: {}, start } as unknown as Job;
    await assert.rejects(runCommand(job, { file: "tool", args: ["install"], cwd: "/a/folder" }), {
      kind: "passing",
      message: "tool install was killed, perhaps for lack of memory.",
    });
  });

  for (const [tail, kind] of [
    ["npm error code ECONNREFUSED", "passing"],
    ["ERR_PNPM_FETCH_503  GET https://a/b: Service Unavailable - 503", "passing"],
    ["dial tcp: lookup a: no such host", "passing"],
    ["npm error code E404", "own"],
    ["./main.go:503:2: undefined: connection", "own"],
  ] as const) {
    it(`is ${kind} if it says "${tail}"`, async () => {
      const job = {
        env: {},
        variables: {},
        start: () => Promise.resolve({ exitCode: 1, stdout: "", tail }),
      } as unknown as Job;
      await assert.rejects(runCommand(job, { file: "tool", args: ["install"], cwd: "/a/folder" }), {
        kind,
        reason: "InstallFailed",
      });
    });
  }
});

describe("a stack's copy of a build", () => {
  it("shares what was installed, but keeps its own packages and what it adds to itself", async (t) => {
    const folder = await folderWith(t, {
      "build/node_modules/@a/b/index.js": "b",
      "build/lib/index.js": "",
      "build/env/pyvenv.cfg": "",
    });
    const at = (file: string) => path.join(folder, file);
    symlinkSync("../../lib", at("build/node_modules/@a/lib"));
    await copyBuild(at("build"), at("copy"));
    writeFiles(at("copy"), { "node_modules/.cache/x": "private" });

    assert.equal(readFileSync(at("copy/node_modules/@a/b/index.js"), "utf8"), "b");
    const real = ["node_modules/@a/b", "env/pyvenv.cfg", "node_modules/@a/lib"].map((file) =>
      realpathSync(at(`copy/${file}`)),
    );
    assert.deepEqual(real, ["build/node_modules/@a/b", "build/env/pyvenv.cfg", "copy/lib"].map(at));
    assert.equal(existsSync(at("build/node_modules/.cache")), false);
  });
});
