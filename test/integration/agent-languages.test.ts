// Python, .NET and YAML on their real hosts. No registry serves the Go host, so Go is tested up to the built program.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { copyBuild } from "../../agent/build/copy.ts";
import { readProject } from "../../agent/build/project.ts";
import type { Intent } from "../../lib/model/intent.ts";
import { ensureTools, pathWith } from "../../lib/tools/tools.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { deploy, openBuilds } from "../support/builds.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository, writeFiles, type Files } from "../support/git.ts";

const SDK = "pulumi==3.272.0";
const projectOf = (name: string, options = {}): Files => ({
  "Pulumi.yaml": JSON.stringify({ name: "app", runtime: { name, options } }),
});

describe("languages", { concurrency: 2 }, () => {
  let folder: string, agent: TestAgent, stop: () => Promise<void>;

  function stackOf(name: string, files: Files, spec: Intent["spec"] = {}) {
    const source = new TestRepository(path.join(folder, name)).commit(files);
    return new AssignedStack(agent, name, { source, spec: { maxRetries: 0, ...spec } });
  }

  before(async () => {
    folder = await makeTemporaryFolder("languages");
    const env = { PULUMI_DISABLE_REGISTRY_RESOLVE: "true" };
    const options = { env, passEnv: Object.keys(env), hasSimulatedKeys: true };
    agent = await new TestAgent(path.join(folder, "agent's data"), options).start();
    stop = stopper(folder, () => agent.stop());
  });
  after(() => stop());

  it("runs Python in the virtualenv that pip fills once, with a dynamic provider", async () => {
    const program = `import os, subprocess, pulumi
from pulumi.dynamic import CreateResult, Resource, ResourceProvider
class Provider(ResourceProvider):
    def create(self, props):
        return CreateResult("one", props)
    def delete(self, id, props):
        open(props["file"], "w").write("deleted")
class Mark(Resource):
    pass
Mark(Provider(), "mark", {"file": pulumi.Config().require("file")})
pulumi.export("sdk", os.path.relpath(pulumi.__file__))
pulumi.export("command", subprocess.check_output(["pip", "--version"], text=True)[:3])
`;
    const files = {
      ...projectOf("python", { virtualenv: "env" }),
      "requirements.txt": "-r base.txt\r\n",
      "base.txt": SDK,
      "__main__.py": program,
    };
    const file = path.join(folder, "python.txt");
    const stack = stackOf("pip", files, { config: { file } });
    const outputs = await deploy(stack);
    assert.match(outputs.sdk as string, /^env\/lib\/python[\d.]+\/site-packages\/pulumi\//);
    assert.equal(outputs.command, "pip");
    assert.match(await stack.log(), /Installing the program's dependencies with pip/);

    const changed = { "__main__.py": `${program}raise ValueError("no plan for acme")\n` };
    await stack.change({ source: new TestRepository(path.join(folder, "pip")).commit(changed) });
    assert.match((await stack.reaches("Stalled", "UpdateFailed")).message!, /ValueError: no plan for acme/);
    assert.doesNotMatch(await stack.log(), /Installing/);

    await stack.aim("destroy");
    await stack.reaches("Deleted");
    assert.equal(readFileSync(file, "utf8"), "deleted");
  });

  it("runs Python with uv", async () => {
    const stack = stackOf("uv", {
      ...projectOf("python", { toolchain: "uv" }),
      "pyproject.toml": `[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["${SDK}"]\n`,
      "__main__.py": 'import pulumi\npulumi.export("stack", pulumi.get_stack())\n',
    });
    assert.deepEqual(await deploy(stack), { stack: "uv" });
    assert.match(await stack.log(), /with uv/);
  });

  it("installs with Poetry, and leads the project's own package into the stack's copy", async () => {
    const build = await openBuilds(path.join(folder, "poetry"));
    const built = await build({
      ...projectOf("python", { toolchain: "poetry" }),
      "pyproject.toml":
        '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["six==1.16.0"]\n',
      "src/shop/__init__.py": "",
    });
    const copy = path.join(folder, "poetry", "copy");
    await copyBuild(built, copy);
    const { options } = readProject(copy);
    const python = path.join(copy, options.virtualenv!, "bin/python");
    const printed = execFileSync(python, ["-c", "import shop, six; print(shop.__file__, six.__version__)"], {
      encoding: "utf8",
    });
    assert.deepEqual([printed, options.toolchain], [`${copy}/src/shop/__init__.py 1.16.0\n`, "pip"]);
  });

  // NuGet cannot be reached everywhere, so this program does without Pulumi's SDK.
  it("compiles a .NET program, which its host then starts with the stack's config", async () => {
    const target = "<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>";
    const files = {
      ...projectOf("dotnet"),
      "nuget.config": "<configuration><packageSources><clear /></packageSources></configuration>",
      "App.csproj": `<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType><AssemblyName>Shop</AssemblyName>${target}</PropertyGroup></Project>`,
      "Program.cs": 'System.Console.WriteLine("given " + System.Environment.GetEnvironmentVariable("PULUMI_CONFIG"));',
    };
    const stack = stackOf("dotnet", files, { config: { size: "large" } });
    await deploy(stack);
    assert.match(await stack.log(), /Compiling the program.*given .*"app:size":"large"/s);
  });

  it("compiles a Go program for its host, and shows a compiler's error", async () => {
    // It is never started: a build only checks that there is one.
    const standIn = path.join(folder, "go", "bin");
    writeFiles(standIn, { "pulumi-language-go": "" });
    chmodSync(path.join(standIn, "pulumi-language-go"), 0o755);
    const build = await openBuilds(path.join(folder, "go"), { ...process.env, PATH: pathWith([standIn]) });
    const files = { ...projectOf("go", { buildTarget: "app" }), "go.mod": "module app\ngo 1.21\n" };
    const built = await build({ ...files, "main.go": 'package main\nfunc main() { panic("ran") }\n' });
    const { binary } = readProject(built).options;
    assert.throws(() => execFileSync(binary!, { cwd: built, stdio: "pipe" }), /panic: ran/);
    assert.doesNotMatch(readFileSync(path.join(built, "Pulumi.yaml"), "utf8"), /buildTarget/);

    const broken = build({ ...files, "main.go": "package main\nfunc main() { absent() }\n" });
    await assert.rejects(broken, { kind: "own", reason: "CompileFailed", message: /main\.go:2:15: undefined: absent/ });
  });

  it("installs a YAML program's packages", async () => {
    const { executables } = await ensureTools(["pulumi-kubernetes"]);
    // With the plugin in the agent's cache, the CLI has nothing to download.
    const plugin = path.join(agent.dataDir, "plugins/resource-kubernetes-v4.25.0");
    mkdirSync(plugin, { recursive: true });
    symlinkSync(executables["pulumi-resource-kubernetes"], path.join(plugin, "pulumi-resource-kubernetes"));
    const stack = stackOf("yaml", {
      "Pulumi.yaml": JSON.stringify({
        name: "app",
        runtime: "yaml",
        packages: { kubernetes: "kubernetes@4.25.0" },
        outputs: { declared: { "fn::readFile": "sdks/kubernetes/yaml/kubernetes-4.25.0.yaml" } },
      }),
    });
    assert.match((await deploy(stack)).declared as string, /^name: kubernetes$/m);
  });

  it("names what to install when a toolchain or a host cannot be had", async () => {
    const build = await openBuilds(path.join(folder, "bare"), {
      PATH: "",
      STACKFLEET_TOOLS_DIR: path.join(folder, "no tools"),
    });
    const failure = { kind: "repairable", reason: "InstallFailed" };
    await assert.rejects(build(projectOf("dotnet")), {
      ...failure,
      message: /the \.NET SDK.*put dotnet \(8\.0\.0 or later\) on PATH/s,
    });
    await assert.rejects(build(projectOf("python")), {
      ...failure,
      message: /put pulumi-language-python, .* or install micromamba/,
    });
  });
});
