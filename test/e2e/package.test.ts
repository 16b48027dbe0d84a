// The ways to install stackfleet, by the commands of the README and docs/package.md. fleet.test.ts has one more: the
// tarball under Node 20, with the demo.
import assert from "node:assert/strict";
import { mkdir, readdir, readFile, rm, stat } from "node:fs/promises";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { packageRoot, version } from "../../lib/platform/installation.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { shellBlocks } from "../support/doc-commands.ts";
import { writeFiles } from "../support/git.ts";
import { assertInitWorks, cloneInto, installTarball, openUserShell, sourceFiles } from "../support/installs.ts";
import { processesIn } from "../support/lab-processes.ts";
import { runCli } from "../support/lab.ts";

const sources = await sourceFiles();
const license = await readFile(path.join(packageRoot, "LICENSE"), "utf8");

/** A user for the tests of the enclosing `describe`. Whatever lab they leave running is stopped. */
async function userWith(node: Parameters<typeof openUserShell>[1]) {
  const folder = await makeTemporaryFolder("package");
  const user = await openUserShell(folder, node);
  after(
    stopper(folder, async () => {
      await user.close();
      for (const name of await readdir(folder))
        if (/^lab$|^stackfleet-demo-/.test(name)) await runCli(["lab", "down", "--dir", path.join(folder, name)]);
    }),
  );
  return user;
}

async function filesIn(folder: string) {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  return entries
    .filter((entry) => !entry.isDirectory())
    .map((entry) => path.relative(folder, path.join(entry.parentPath, entry.name)))
    .filter((file) => !file.startsWith("node_modules/"))
    .sort();
}

/** The library's files, for a package whose build is in `dist/`. */
function libraryFiles() {
  const modules = sources.flatMap((file) => /^sdk\/(.*)\.ts$/.exec(file)?.[1] ?? []);
  return ["package.json", "dist/package.json", ...modules.flatMap((name) => [`dist/${name}.js`, `dist/${name}.d.ts`])];
}

/** npm silently drops or renames some files, such as .gitignore and .npmrc, so the list is made without it. */
async function assertHoldsWhatRuns(installed: string) {
  const copied = sources.filter((file) => /^((bin|deploy|examples|tools)\/|LICENSE$|README\.md$)/.test(file));
  const code = sources.filter((file) =>
    /^(agent|cli|hub(?!\/dashboard)|lab|lib|proto|provider|sdk\/naming)\/.*\.ts$/.test(file),
  );
  const built = [
    ...code.map((file) => `dist/${file.replace(/\.ts$/, ".js")}`),
    ...["agent", "client", "provider", "stackfleet"].map((name) => `dist/bundles/${name}.cjs`),
    "dist/bundles/LICENSES.txt",
    ...["index.html", "main.js", "style.css"].map((file) => `dist/dashboard/${file}`),
    ...libraryFiles().map((file) => `dist/library/${file}`),
  ];
  assert.deepEqual(await filesIn(installed), ["package.json", ...copied, ...built].sort());

  const read = async (file: string) => [await readFile(file), (await stat(file)).mode & 0o100];
  for (const file of copied)
    assert.deepEqual(await read(path.join(installed, file)), await read(path.join(packageRoot, file)), file);
}

describe("the tarball", async () => {
  const user = await userWith("this Node");
  const sdk = path.join(user.folder, `stackfleet-sdk-${version}.tgz`);
  const leftOvers = [
    "dist/cli/deleted.js",
    "examples/saas/shop/node_modules/a/index.js",
    "deploy/pulumi/python/venv/pyvenv.cfg",
    "deploy/pulumi/python/__pycache__/a.pyc",
    "deploy/pulumi/csharp/obj/a.json",
    "deploy/pulumi/csharp/bin/a.dll",
    "deploy/pulumi/go/Pulumi.prod.yaml",
    "deploy/helm/stackfleet-hub.tgz",
  ];

  before(() =>
    installTarball(user, async (clone) => {
      writeFiles(clone, Object.fromEntries(leftOvers.map((file) => [file, ""])));
      await user.run("npm pack ./clone/sdk");
    }),
  );

  it("holds what runs, and nothing that work in the clone has left", () => assertHoldsWhatRuns(user.globalPackage));

  it("runs the README's own fleet", async () => {
    const [, , ownFleet, ...untested] = shellBlocks("README.md");
    assert.deepEqual(untested, []);
    const { stdout } = await user.run(ownFleet!);
    assert.match(stdout, /^app\/acme\/us-east-1 .*Ready/m);
    assert.deepEqual(processesIn(path.join(user.folder, "lab")), []);
  });

  it("starts a TypeScript project, in which the library's tarball installs and type-checks", async () => {
    await user.run(["stackfleet init typed --language typescript", "cd typed/program", `npm install '${sdk}'`]);
    const project = path.join(user.folder, "typed/program");
    const installed = path.join(project, "node_modules/@stackfleet/sdk");
    assert.deepEqual(await filesIn(installed), ["LICENSE", ...libraryFiles()].sort());
    assert.equal(await readFile(path.join(installed, "LICENSE"), "utf8"), license);

    writeFiles(project, {
      "index.ts": `import { ObjectApply, ObjectPatch, placement, regionalName } from "@stackfleet/sdk";
        const { customer, region } = placement();
        const name: string = regionalName("db", { customer, region }, { rule: "dns-1035" });
        const target = { apiVersion: "v1", kind: "ConfigMap", name };
        new ObjectApply("a", { manifest: { apiVersion: "v1", kind: "ConfigMap", metadata: { name } } });
        new ObjectPatch("b", { target, patch: { data: { a: "b" } } });
        // @ts-expect-error
        new ObjectPatch("c", { patch: {} });`,
    });
    await user.run(`node '${path.join(user.globalPackage, "node_modules/typescript/bin/tsc")}' --noEmit`);
  });
});

describe("a Git URL, under Node 20", async () => {
  const user = await userWith("Node 20");
  const command = "node_modules/.bin/stackfleet";
  let url: string;

  before(async () => {
    url = `git+${(await cloneInto(path.join(user.folder, "clone"))).url}`;
  });

  it("is refused with --global, which npm would leave broken, and the error names the way", async (test) => {
    await mkdir(path.join(user.folder, "other"));
    const other = await openUserShell(path.join(user.folder, "other"), "Node 20");
    test.after(other.close);
    // Without the dependencies, which npm would install before it comes to the script that refuses.
    const bare = await cloneInto(path.join(other.folder, "clone"));
    const { dependencies, devDependencies, ...rest } = JSON.parse(
      await readFile(path.join(packageRoot, "package.json"), "utf8"),
    ) as Record<string, unknown>;
    await rm(path.join(bare.folder, "package-lock.json"));
    bare.commit({ "package.json": JSON.stringify(rest) });
    await assert.rejects(
      other.run(`npm install --global 'git+${bare.url}'`),
      /Run "npm pack URL", and install the tarball/,
    );
  });

  it("installs the same files as the tarball", async () => {
    writeFiles(user.folder, { "package.json": "{}" });
    await user.run(shellBlocks("docs/package.md", "From a Git URL")[0]!, {
      replace: { "git+file:///path/to/stackfleet": `'${url}'` },
    });
    await rm(path.join(user.folder, "clone"), { recursive: true });
    await assertHoldsWhatRuns(path.join(user.folder, "node_modules/stackfleet"));
  });

  it("writes a starter fleet with init", () => assertInitWorks(user, command));

  it("runs the demo, which leaves nothing behind", async () => {
    const { stdout } = await user.run(`${command} demo`, { timeoutMs: 30 * 60_000 });
    const lastListing = stdout.slice(stdout.lastIndexOf("$ stackfleet get stacks"));
    assert.equal(lastListing.match(/^shop\/\S+ .*Ready +2\b/gm)?.length, 5, lastListing);
    // The shell is the one process that should be there.
    assert.deepEqual(
      processesIn(user.folder).filter((command) => !command.startsWith("bash --noprofile")),
      [],
    );
    assert.doesNotMatch((await readdir(user.folder)).join(), /stackfleet-demo/);
  });
});
