import { pause } from "../../lib/platform/backoff.ts";
import { Controller, type ControllerOptions } from "./controller.ts";
import type { ProgramObject, StackObject } from "./objects.ts";
import { emptyProject, renderProgram } from "./programs.ts";

const FLUSH_MS = 2000;

/** The way in from the cluster: it turns Stack objects into assignments, and reports into their status. */
export class Operator {
  readonly #options: ControllerOptions;
  #controller: Controller | undefined;

  constructor(options: ControllerOptions) {
    this.#options = options;
  }

  /** Serves until `signal` aborts. Until `onVetted` is called, the scheduler must start nothing. */
  async lead(signal: AbortSignal, onVetted: () => void): Promise<void> {
    this.#controller = new Controller(this.#options, signal);
    try {
      await this.#controller.run(onVetted);
    } finally {
      this.#controller = undefined;
    }
  }

  /** For a stop: gives the last runs' results a moment to reach their Stacks. */
  async flush(): Promise<void> {
    const flushed = new AbortController();
    await Promise.race([this.#controller?.flush(), pause(FLUSH_MS, flushed.signal)]);
    flushed.abort();
  }

  /** These two are empty while another agent leads. */
  stacks(): StackObject[] {
    return this.#controller?.term.stacks.all() ?? [];
  }

  programs(): ProgramObject[] {
    return this.#controller?.term.programs.all() ?? [];
  }

  /** The project file with this digest, if a Stack of the cluster may need it. */
  projectFile(digest: string): Buffer | undefined {
    const standIns = this.stacks()
      .filter(({ metadata }) => metadata.deletionTimestamp)
      .map(({ status }) => emptyProject(status?.projectInfo?.name ?? ""));
    const files = [...this.programs().map(renderProgram), ...standIns].filter((file) => typeof file !== "string");
    return files.find((file) => file.digest === digest)?.content;
  }
}
