// What the Pulumi Kubernetes Operator has a workspace do, on a file backend like the agent's.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp } from "node:fs/promises";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { LocalWorkspace, PulumiCommand } from "@pulumi/pulumi/automation/index.js";
import { execa } from "execa";
import { pulumiVariables } from "../../../lab/variables.ts";
import { foldersOnPath } from "../../../lib/tools/locate.ts";

export class Baseline {
  readonly host: string;
  readonly #dir: string;
  readonly #env: Record<string, string>;
  #command: PulumiCommand | undefined;

  /** Pulumi and its provider are on PATH. `shims` is the lab's folder that has stackfleet's Node host as a plugin. */
  constructor(dir: string, kubeconfig: string, shims: string) {
    const isOfficial = foldersOnPath(process.env).some((folder) =>
      existsSync(path.join(folder, "pulumi-language-nodejs")),
    );
    this.host = isOfficial
      ? "the Node language host on PATH"
      : "stackfleet's Node language host with every cache off (ts-node, as under Pulumi's own), since none is on PATH";
    this.#dir = dir;
    this.#env = {
      ...pulumiVariables(),
      PATH: [process.env.PATH, shims].join(path.delimiter),
      KUBECONFIG: kubeconfig,
      PULUMI_HOME: path.join(dir, "home"),
      PULUMI_BACKEND_URL: pathToFileURL(dir).href,
      PULUMI_CONFIG_PASSPHRASE: "for the benchmark",
    };
  }

  /** A fresh clone with its packages. npm asks no registry for what its download cache has. */
  async checkOut(url: string): Promise<string> {
    await mkdir(this.#dir, { recursive: true });
    const cwd = await mkdtemp(path.join(this.#dir, "workspace-"));
    await execa("git", ["clone", "--quiet", "--depth=1", url, cwd]);
    await execa("npm", ["ci", "--prefer-offline", "--no-audit", "--no-fund"], { cwd });
    return cwd;
  }

  async create(workDir: string, stackName: string, image: string): Promise<void> {
    await LocalWorkspace.createStack({ stackName, workDir }, await this.#options());
    assert.equal((await this.#up(workDir, stackName, image)).create, 12);
  }

  async update(workDir: string, stackName: string, image: string): Promise<void> {
    assert.deepEqual(await this.#up(workDir, stackName, image), { same: 11, update: 1 });
  }

  async #up(workDir: string, stackName: string, image: string) {
    const stack = await LocalWorkspace.selectStack({ stackName, workDir }, await this.#options());
    await stack.setAllConfig({ namespace: { value: stackName }, image: { value: image } });
    return (await stack.up()).summary.resourceChanges ?? {};
  }

  async #options() {
    // A workspace asks for the CLI's version once, and not for each update.
    return { envVars: this.#env, pulumiCommand: (this.#command ??= await PulumiCommand.get()) };
  }
}
