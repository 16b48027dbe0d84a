import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import path from "node:path";
import { FleetError } from "../../lib/model/errors.ts";
import { findExecutable, foldersOnPath } from "../../lib/tools/locate.ts";
import { ensureTools, pathWith, type ToolName } from "../../lib/tools/tools.ts";
import { StackFailure } from "../schedule/runner.ts";
import type { Progress } from "./job.ts";

/** Finds or installs a host or a toolchain when a program first needs it, and remembers where it is. */
export class Toolbox {
  readonly #env: NodeJS.ProcessEnv;
  readonly #found = new Map<ToolName, string>();

  constructor(agentEnv: NodeJS.ProcessEnv) {
    this.#env = agentEnv;
  }

  /** The path of the tool's first executable. */
  async get(name: ToolName, report: Progress, signal: AbortSignal): Promise<string> {
    const known = this.#found.get(name);
    if (known !== undefined && existsSync(known)) return known;
    const { executables } = await ensureTools([name], { env: await this.#withBundledHosts(), report, signal }).catch(
      (cause: unknown) => {
        if (!(cause instanceof FleetError)) throw cause;
        throw new StackFailure("repairable", "InstallFailed", cause.message, { cause });
      },
    );
    const [file = ""] = Object.values(executables);
    this.#found.set(name, file);
    return file;
  }

  /** The CLI also finds the hosts that lie beside it, where what is on PATH is only a link to it. */
  async #withBundledHosts(): Promise<NodeJS.ProcessEnv> {
    const folders = foldersOnPath(this.#env);
    const pulumi = await findExecutable(["pulumi"], folders);
    return { ...this.#env, PATH: pathWith(folders, pulumi === undefined ? "" : path.dirname(await realpath(pulumi))) };
  }
}
