import { rm, writeFile } from "node:fs/promises";
import path from "node:path";
import type { ActiveRun } from "../schedule/runner.ts";
import type { Deployment } from "./pending-plan.ts";
import type { PulumiCli } from "./pulumi-cli.ts";
import type { StateResource } from "./resources.ts";

const UNATTENDED = ["--yes", "--skip-preview", "--suppress-progress", "--suppress-outputs"];

interface ExportedState {
  deployment?: Deployment;
}

/** A stack's state as last read, with its secrets encrypted. */
export class OpenState {
  readonly #cli: PulumiCli;
  readonly #projectDir: string;
  readonly #run: ActiveRun;
  #exported: ExportedState = {};

  constructor(cli: PulumiCli, projectDir: string, run: ActiveRun) {
    this.#cli = cli;
    this.#projectDir = projectDir;
    this.#run = run;
  }

  get resources(): StateResource[] {
    return this.#exported.deployment?.resources ?? [];
  }

  async read(): Promise<Deployment> {
    const { exitCode, stdout, tail } = await this.#cli.query(this.#projectDir, ["stack", "export"]);
    if (exitCode !== 0) throw this.#cli.backendFailure(tail);
    this.#exported = JSON.parse(stdout) as ExportedState;
    return this.#exported.deployment ?? {};
  }

  /** An import drops every pending operation. */
  async write(resources: StateResource[]): Promise<void> {
    this.#exported = {
      ...this.#exported,
      deployment: { ...this.#exported.deployment, resources, pending_operations: [] },
    };
    const file = path.join(this.#cli.workspace.temporary, "edited-state.json");
    await writeFile(file, JSON.stringify(this.#exported), { mode: 0o600 });
    try {
      await this.#cli.change(this.#projectDir, ["stack", "import", `--file=${file}`], this.#run);
    } finally {
      await rm(file, { force: true });
    }
  }

  async operateOn(isTarget: (resource: StateResource) => boolean, operation: "refresh" | "destroy"): Promise<void> {
    const targets = this.resources.filter(isTarget).map(({ urn }) => `--target=${urn}`);
    if (targets.length === 0) return;
    await this.#cli.change(this.#projectDir, [operation, ...UNATTENDED, ...targets], this.#run);
    await this.read();
  }
}
