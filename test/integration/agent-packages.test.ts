// Node programs with packages, on the real npm, pnpm and Yarn. The private registry is a stand-in.
import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync, realpathSync, renameSync, rmSync, statSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import type { Intent } from "../../lib/model/intent.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { deploy, openBuilds, outputsOf } from "../support/builds.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository, writeFiles, type Files } from "../support/git.ts";
import { NpmRegistry } from "../support/npm-registry.ts";

const json = JSON.stringify;

describe("packages", { concurrency: 2 }, () => {
  let folder: string, agent: TestAgent, registry: NpmRegistry, stop: () => Promise<void>;

  function envRefs(variables: Record<string, string>): Intent["spec"]["envRefs"] {
    const refs = Object.entries(variables).map(
      ([name, value]) => [name, { type: "Literal", literal: { value } }] as const,
    );
    return Object.fromEntries(refs);
  }

  function stackOf(name: string, source: Intent["source"], spec: Intent["spec"] = {}, on = agent) {
    const variables = envRefs({ ACME_TOKEN: registry.token, OWN: name });
    return new AssignedStack(on, name, { source, spec: { maxRetries: 0, envRefs: variables, ...spec } });
  }

  function single(dependencies: object, program: string): Files {
    return {
      ...registry.settings(),
      "Pulumi.yaml": "name: app\nruntime: nodejs\n",
      "package.json": json({ dependencies: { "@pulumi/pulumi": "3", ...dependencies } }),
      "index.js": program,
    };
  }

  before(async () => {
    folder = await makeTemporaryFolder("packages");
    registry = await new NpmRegistry().start();
    writeFiles(folder, { "user.npmrc": registry.credentials("NPM_TOKEN") });
    const env = { npm_config_cache: path.join(folder, "npm-cache") };
    agent = await new TestAgent(path.join(folder, "agent's data"), { env, hasSimulatedKeys: true }).start();
    stop = stopper(folder, () => Promise.all([agent.stop(), registry.stop()]));
  });
  after(() => stop());

  const managers = [
    { name: "npm", lock: "package-lock.json", said: /with npm/ },
    { name: "pnpm", lock: "pnpm-lock.yaml", option: "pnpm", said: /with pnpm 10/, link: "workspace:*" },
    { name: "classic", lock: "yarn.lock", option: "yarn", said: /with yarn 1/ },
    { name: "berry", lock: "yarn.lock", field: "yarn@4.18.1", said: /with yarn 4/, link: "workspace:*" },
  ];
  for (const { name, lock, option, field, said, link = "*" } of managers) {
    it(`runs a workspace's program, on the versions in ${name}'s lock file`, async () => {
      const [outer, inner] = [`@acme/${name}`, `@acme/${name}-inner`];
      const publishInner = (version: string) =>
        registry.publish(inner, version, { "index.js": `module.exports = "${version}";` });
      publishInner("1.0.0");
      registry.publish(outer, "1.0.0", { "index.js": `exports.inner = require("${inner}");` }, { [inner]: "1" });
      const filesWith = (packagemanager?: string, packageManager?: string): Files => ({
        ...registry.settings(name),
        ...(name === "pnpm" && { "pnpm-workspace.yaml": "packages: [packages/*]" }),
        "package.json": json({
          private: true,
          packageManager,
          workspaces: name === "pnpm" ? undefined : ["packages/*"],
        }),
        "packages/lib/package.json": json({
          name: "lib",
          version: "1.0.0",
          main: "main.ts",
          dependencies: { [outer]: "1" },
        }),
        "packages/lib/main.ts": `declare const require: any, __dirname: string;
          export const lib = { inner: require("${outer}").inner as string, dir: __dirname, outer: require.resolve("${outer}") };`,
        "packages/app/package.json": json({
          name: "app",
          version: "1.0.0",
          dependencies: { lib: link },
          devDependencies: { "@pulumi/pulumi": "3" },
        }),
        "packages/app/Pulumi.yaml": json({ name: "app", runtime: { name: "nodejs", options: { packagemanager } } }),
      });

      // The manager, named by the option or the field, writes the lock file. That alone must then select it.
      const variables: Record<string, string> =
        name === "pnpm"
          ? { NPM_TOKEN: registry.token, npm_config_userconfig: path.join(folder, "user.npmrc") }
          : { ACME_TOKEN: registry.token };
      const build = await openBuilds(path.join(folder, `locking-${name}`));
      await build(filesWith(option, field), { repoDir: "packages/app", variables });
      const [lockFile] = globSync(`locking-${name}/cache/*/install/${lock}`, { cwd: folder });
      publishInner("1.1.0");

      const files = {
        ...filesWith(),
        "packages/app/index.ts": 'export { lib } from "lib";',
        [lock]: readFileSync(path.join(folder, lockFile!), "utf8"),
      };
      const stack = stackOf(name, new TestRepository(path.join(folder, name)).commit(files), {
        repoDir: "packages/app",
        envRefs: envRefs(variables),
      });
      const lib = (await deploy(stack)).lib as Record<string, string>;
      assert.match(await stack.log(), said);
      assert.equal(lib.inner, "1.0.0");
      assert.match(path.relative(agent.dataDir, lib.dir!), /^stacks\/\w+\/source\/packages\/lib$/);
      assert.match(path.relative(agent.dataDir, lib.outer!), /^stacks\/\w+\/source\/.*node_modules\/@acme/);
    });
  }

  it("installs once for all stacks and commits with the token, and gives none of it to one without", async () => {
    registry.publish("@acme/private", "1.0.0", { "index.js": "exports.file = __filename;" });
    const repository = new TestRepository(path.join(folder, "private"));
    const program = `const fs = require("fs");
      exports.found = fs.existsSync("node_modules/left-behind") && fs.readFileSync("node_modules/left-behind", "utf8") !== process.cwd();
      fs.writeFileSync("node_modules/left-behind", process.cwd());
      exports.file = require("@acme/private").file;`;
    const source = repository.commit(single({ "@acme/private": "1" }, program));
    const stacks = [
      stackOf("first", source),
      stackOf("second", source),
      stackOf("later", repository.commit({ "README.md": "" })),
    ];
    const outputs = [await deploy(stacks[0]!), ...(await Promise.all(stacks.slice(1).map(deploy)))];

    const logs = await Promise.all(stacks.map((stack) => stack.log()));
    assert.deepEqual(
      logs.map((log) => [/Installing/.test(log), /Compiling/.test(log)]),
      [
        [true, true],
        [false, false],
        [false, true],
      ],
    );
    assert.deepEqual(
      outputs.map(({ found }) => found),
      [false, false, false],
    );
    const [installed, ...others] = new Set(outputs.map(({ file }) => realpathSync(file as string)));
    assert.deepEqual([others, statSync(installed!).mode & 0o222], [[], 0]);

    // From its own cache, npm would give a package to anyone whose lock file names it.
    assert.equal(existsSync(path.join(folder, "npm-cache/_cacache")), false);
    const stranger = stackOf("stranger", source, { envRefs: {} });
    await stranger.bind();
    assert.match((await stranger.reaches("Stalled", "InstallFailed")).message!, /^npm install failed: .*E401/s);

    const entry = path.join(installed!, "../../../../..");
    const kept = globSync(["**", "**/.*"], { cwd: entry })
      .map((file) => path.join(entry, file))
      .filter((file) => statSync(file).isFile());
    assert.ok(kept.some((file) => file.endsWith(".npmrc")));
    assert.doesNotMatch(
      [...logs, ...kept.map((file) => readFileSync(file, "utf8"))].join(),
      new RegExp(registry.token),
    );
  });

  it("creates, updates and destroys a dynamic provider's resource, the last with no source and no cache", async (t) => {
    const own = await new TestAgent(path.join(folder, "dynamic agent"), { hasSimulatedKeys: true }).start();
    t.after(() => own.stop());
    registry.publish("@acme/marks", "1.0.0", {
      "index.js": 'exports.add = (file, text) => require("fs").appendFileSync(file, text + " ");',
    });
    const program = `const pulumi = require("@pulumi/pulumi");
      const marks = require("@acme/marks");
      const provider = {
        create: async (news) => (marks.add(news.file, "create:" + news.size), { id: "one", outs: news }),
        update: async (_id, _olds, news) => (marks.add(news.file, "update:" + news.size), { outs: news }),
        delete: async (_id, olds) => marks.add(olds.file, "delete:" + olds.size),
      };
      const config = new pulumi.Config();
      new pulumi.dynamic.Resource(provider, "mark", { file: config.require("file"), size: config.require("size") });`;
    const repository = new TestRepository(path.join(folder, "dynamic"));
    const file = path.join(folder, "marks.txt");
    const stack = stackOf(
      "dynamic",
      repository.commit(single({ "@acme/marks": "1" }, program)),
      { config: { file, size: 1 }, maxRetries: 0 },
      own,
    );
    await deploy(stack);
    await stack.change({ spec: { ...stack.assignment.intent.spec, config: { file, size: 2 } } });
    await outputsOf(stack);

    await own.stop();
    for (const gone of [repository.folder, path.join(own.dataDir, "cache")]) rmSync(gone, { recursive: true });
    // Without the stack's own copy too, nothing says which packages there were.
    const [copy] = globSync("stacks/*/source", { cwd: own.dataDir }).map((name) => path.join(own.dataDir, name));
    renameSync(copy!, `${copy}.away`);
    await own.start();
    await stack.aim("destroy");
    assert.match((await stack.reaches("Stalled", "DestroyFailed")).message!, /loads "@acme\/marks.*runProgram: true/);

    rmSync(copy!, { recursive: true });
    renameSync(`${copy}.away`, copy!);
    await stack.aim("destroy");
    await stack.reaches("Deleted");
    assert.equal(readFileSync(file, "utf8"), "create:1 update:2 delete:2 ");
  });
});
