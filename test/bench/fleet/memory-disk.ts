// SIMULATED: the agents' disks. One process stands for many machines, and one disk's fsyncs would be all that it measured.
// The agent's code is unchanged: Node's file functions answer from memory for the paths under MEMORY_DISK.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { setImmediate } from "node:timers/promises";

export const MEMORY_DISK = "/stackfleet-memory-disk/";

type Content = string | Uint8Array;

/** Each folder's files. No benchmark reads a record or a log again, so those keep only their names. */
const folders = new Map<string, Map<string, Content>>();
const isKept = (file: string) => !file.includes("/records/");

function folderAt(folder: string) {
  return folders.get(folder) ?? folders.set(folder, new Map()).get(folder)!;
}

function entryOf(file: string) {
  const slash = file.lastIndexOf("/");
  return [folderAt(file.slice(0, slash)), file.slice(slash + 1)] as const;
}

function write(file: string, content: Content) {
  const [folder, name] = entryOf(file);
  folder.set(name, isKept(file) ? content : "");
}

function read(file: string) {
  const [folder, name] = entryOf(file);
  const content = folder.get(name);
  if (content === undefined) throw Object.assign(new Error(`There is no ${file}.`), { code: "ENOENT" });
  if (!isKept(file)) throw new Error(`The content of ${file} was not kept.`);
  return content;
}

function remove(file: string) {
  const [folder, name] = entryOf(file);
  folder.delete(name);
}

function rename(from: string, to: string) {
  write(to, isKept(from) ? read(from) : "");
  remove(from);
}

const list = (folder: string) => [...folderAt(folder).keys()];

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
    readdir: later(list),
    rename: later(rename),
    rm: later(remove),
  });
  divert(fs, {
    mkdirSync: () => undefined,
    readdirSync: list,
    rmSync: remove,
    writeFileSync: write,
    appendFileSync: write,
  });
  syncBuiltinESMExports();
}
