// SIMULATED: the agents' disks. One process stands for many machines, and one disk's fsyncs would be all that it measured.
// The agent's code is unchanged: Node's file functions answer from memory for the paths under MEMORY_DISK.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { setImmediate } from "node:timers/promises";

export const MEMORY_DISK = "/stackfleet-memory-disk/";

type Content = string | Uint8Array;

/** An agent's identity and memo. No benchmark reads a record or a log again, so those are dropped. */
const files = new Map<string, Content>();
const isKept = (file: string) => !file.includes("/records/");

function write(file: string, content: Content) {
  if (isKept(file)) files.set(file, content);
}

function read(file: string) {
  if (!isKept(file)) throw new Error(`${file} was not kept.`);
  const content = files.get(file);
  if (content === undefined) throw Object.assign(new Error(`There is no ${file}.`), { code: "ENOENT" });
  return content;
}

function rename(from: string, to: string) {
  if (!isKept(from)) return;
  files.set(to, read(from));
  files.delete(from);
}

class Handle {
  readonly file: string;
  constructor(file: string) {
    this.file = file;
  }
  /** As on a disk, other work goes on meanwhile. */
  sync = () => setImmediate();
  close = () => Promise.resolve();
}

function divert(module: object, replacements: Record<string, (...args: never[]) => unknown>) {
  const functions = module as Record<string, (...args: unknown[]) => unknown>;
  for (const [name, replacement] of Object.entries(replacements)) {
    const original = functions[name]!;
    functions[name] = (...args) => {
      const [target] = args;
      const isOurs = target instanceof Handle || (typeof target === "string" && target.startsWith(MEMORY_DISK));
      return isOurs ? replacement(...(args as never[])) : original(...args);
    };
  }
}

export function mountMemoryDisk() {
  const later =
    <Args extends unknown[]>(act: (...args: Args) => unknown) =>
    (...args: Args) =>
      new Promise((resolve) => resolve(act(...args)));
  divert(fs.promises, {
    mkdir: later(() => undefined),
    open: later((file: string) => new Handle(file)),
    writeFile: later(({ file }: Handle, content: Content) => write(file, content)),
    readFile: later((file: string) => Buffer.from(read(file))),
    readdir: later(() => []),
    rename: later(rename),
  });
  divert(fs, {
    mkdirSync: () => undefined,
    readdirSync: () => [],
    writeFileSync: write,
    appendFileSync: write,
  });
  syncBuiltinESMExports();
}
