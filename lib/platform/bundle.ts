// Runs a script of dist/bundles, with the bytecode that earlier runs have left. Node's own compile cache is written before
// a script runs, so it lacks nearly every function.
import type { Stats } from "node:fs";
import { createRequire } from "node:module";

// An `import` of a built-in module also loads all that it would have put off.
const fs = process.getBuiltinModule("node:fs");
const path = process.getBuiltinModule("node:path");
const { Script } = process.getBuiltinModule("node:vm");
const { crc32 } = process.getBuiltinModule("node:zlib");

/** For a process that does not end by itself, such as a daemon or a plugin. */
const SAVE_AFTER_MS = 1000;
const KEPT_MS = 30 * 24 * 3600 * 1000;

interface Cache {
  /** The commands whose functions it holds. */
  commands: string[];
  bytecode: Buffer;
}

/** The cache grows by the functions of each `command` that succeeds for the first time. */
export function runBundle(file: string, command: string): void {
  const source = fs.readFileSync(file);
  const sourceSum = crc32(source);
  const cacheFile = cacheFileOf(file);
  const cache = cacheFile === undefined ? undefined : readCache(cacheFile, sourceSum);
  // On the first line, so that a trace's line numbers are the file's.
  const wrapped = `(function (require, __filename, __dirname) {${source.toString("latin1")}\n})`;
  const script = new Script(wrapped, { filename: file, cachedData: cache?.bytecode });
  const known = cache && !script.cachedDataRejected ? cache.commands : [];

  if (cacheFile !== undefined && !known.includes(command)) saveLater(script, cacheFile, sourceSum, [...known, command]);
  const run = script.runInThisContext() as (require: NodeJS.Require, file: string, folder: string) => void;
  run(createRequire(file), file, path.dirname(file));
}

function saveLater(script: InstanceType<typeof Script>, file: string, sourceSum: number, commands: string[]): void {
  const save = (exitCode = 0): void => {
    process.off("exit", save);
    if (exitCode === 0) writeCache(file, sourceSum, { commands, bytecode: script.createCachedData() });
  };
  process.on("exit", save);
  setTimeout(save, SAVE_AFTER_MS).unref();
}

function cacheFileOf(bundle: string): string | undefined {
  const { NODE_DISABLE_COMPILE_CACHE, NODE_COMPILE_CACHE, XDG_CACHE_HOME, HOME } = process.env;
  const caches = NODE_COMPILE_CACHE || XDG_CACHE_HOME || (HOME && path.join(HOME, ".cache"));
  if (NODE_DISABLE_COMPILE_CACHE || !caches) return undefined;
  const installation = crc32(JSON.stringify([bundle, process.version, process.arch, process.execArgv])).toString(16);
  return path.resolve(caches, "stackfleet", "bytecode", `${path.basename(bundle, ".cjs")}-${installation}`);
}

/** The file is a checksum of the script and of the rest, a line of commands, and the bytecode. V8 checks only lengths. */
function readCache(file: string, sourceSum: number): Cache | undefined {
  let descriptor: number | undefined;
  try {
    descriptor = fs.openSync(file, "r");
    // It is code, so nobody else may have written it.
    const stats = fs.fstatSync(descriptor);
    if (!isOwn(stats) || (stats.mode & 0o022) !== 0) return undefined;
    const content = fs.readFileSync(descriptor);
    if (content.readUInt32BE() !== crc32(content.subarray(4), sourceSum)) return undefined;
    const end = content.indexOf("\n", 4);
    return { commands: JSON.parse(content.toString("utf8", 4, end)) as string[], bytecode: content.subarray(end + 1) };
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}

function writeCache(file: string, sourceSum: number, { commands, bytecode }: Cache): void {
  const [folder, draft] = [path.dirname(file), `${file}.${process.pid}`];
  const content = Buffer.concat([Buffer.alloc(4), Buffer.from(`${JSON.stringify(commands)}\n`), bytecode]);
  content.writeUInt32BE(crc32(content.subarray(4), sourceSum));
  try {
    // Under sudo, root must not make folders in a user's home, where the user's tools are to go.
    if (!isOwn(nearestExisting(folder))) return;
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const other of fs.readdirSync(folder).map((name) => path.join(folder, name)))
      if (Date.now() - fs.lstatSync(other).mtimeMs > KEPT_MS) fs.rmSync(other);
    try {
      fs.writeFileSync(draft, content, { mode: 0o600, flag: "wx" });
      fs.renameSync(draft, file);
    } finally {
      fs.rmSync(draft, { force: true });
    }
  } catch {
    // With a full or read-only disk, the next start is only slower.
  }
}

function nearestExisting(folder: string): Stats {
  return fs.statSync(folder, { throwIfNoEntry: false }) ?? nearestExisting(path.dirname(folder));
}

function isOwn({ uid }: Stats): boolean {
  return uid === (process.geteuid?.() ?? uid);
}
