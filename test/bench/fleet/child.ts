// A benchmark's other processes: starting one, calling its functions, and profiling a stretch of its work.
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { inheritedVariables } from "../../../lab/variables.ts";
import type { Answer, Question } from "./serve.ts";

const PROFILER = new URL("profiler.ts", import.meta.url).href;

type Functions = Record<string, (...args: never[]) => unknown>;

export class Child<Served extends Functions = Functions> {
  readonly pid: number;
  /** Rejects when it has exited. */
  readonly exited: Promise<never>;
  readonly #process: ChildProcess;
  readonly #waiting = new Map<number, PromiseWithResolvers<unknown>>();
  #asked = 0;

  /** `args` are Node's. With no `logFile`, it writes to this process's standard error. */
  constructor(args: string[], { isProfiled, logFile }: { isProfiled: boolean; logFile?: string }) {
    const output = logFile === undefined ? 2 : openSync(logFile, "a");
    const { NODE_COMPILE_CACHE, NODE_OPTIONS, ...env } = inheritedVariables();
    this.#process = spawn(process.execPath, [...(isProfiled ? ["--import", PROFILER] : []), ...args], {
      env,
      stdio: ["ignore", output, output, "ipc"],
      serialization: "advanced",
    });
    if (logFile !== undefined) closeSync(output);
    this.pid = this.#process.pid!;
    this.#process.on("message", ({ id, value, error }: Answer) => {
      const waiting = this.#waiting.get(id)!;
      this.#waiting.delete(id);
      if (error === undefined) waiting.resolve(value);
      else waiting.reject(new Error(error));
    });
    this.exited = once(this.#process, "exit").then((status) => {
      throw new Error(`${args.join(" ")} has exited (${status.join(" ").trim()}).`);
    });
    this.exited.catch(() => undefined);
  }

  call<Name extends keyof Served & string>(name: Name, ...args: Parameters<Served[Name]>) {
    return this.#ask(name, args) as Promise<Awaited<ReturnType<Served[Name]>>>;
  }

  /** Gives the function that ends the profile and writes it. */
  async profile(file: string) {
    await this.#ask("startProfile", []);
    return () => this.#ask("endProfile", [file]);
  }

  async kill(signal: NodeJS.Signals = "SIGKILL") {
    this.#process.kill(signal);
    await this.exited.catch(() => undefined);
  }

  #ask(name: string, args: unknown[]) {
    const [id, answer] = [++this.#asked, Promise.withResolvers()];
    this.#waiting.set(id, answer);
    this.#process.send({ id, name, args } satisfies Question);
    return Promise.race([answer.promise, this.exited]);
  }
}
