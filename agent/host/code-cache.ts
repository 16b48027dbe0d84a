// V8's bytecode for a program's installed packages, kept between runs. Node's own compile cache would not do: it goes by
// path, which differs for each stack, it lacks the functions that are compiled on their first call, and it would also keep
// a file that a program has written for itself, with whatever secret is in it.
import type { Module as CommonModule } from "node:module";
import type { Script } from "node:vm";

// An import of one of Node's modules loads all its lazy members too, which takes longer than the rest of this.
const { hash } = process.getBuiltinModule("node:crypto");
const { readFileSync, realpathSync, renameSync, rmSync, writeFileSync } = process.getBuiltinModule("node:fs");
const { Module } = process.getBuiltinModule("node:module");
const path = process.getBuiltinModule("node:path");
const v8 = process.getBuiltinModule("node:v8");
const vm = process.getBuiltinModule("node:vm");
const { crc32 } = process.getBuiltinModule("node:zlib");

export interface CodeCacheOptions {
  /** Shared by all runs of one install. */
  folder: string;
  /** The install's real node_modules. No code from elsewhere is kept. */
  packages: string;
}

/** By the digest of the source, since V8 itself compares only its length. */
type Bytecodes = Map<string, Uint8Array>;
type Compile = (this: CommonModule, source: string, file: string, format?: string) => unknown;

const CHECKSUM_BYTES = 4;
const WRAPPER_START = "(function (exports, require, module, __filename, __dirname) {\n";
/** Only Node's own compile serves a dynamic import without a warning, and skips a `#!` line. */
const NEEDS_NODE = /^#!|\bimport\s*\(/;

/** From now on, installed CommonJS files are compiled from the cache. What it lacked is added when the process succeeds. */
export function useCodeCache({ folder, packages }: CodeCacheOptions): void {
  // It stands for V8's version and flags.
  const tag = v8.cachedDataVersionTag();
  const cacheFile = path.join(folder, `${tag}.bytecode`);
  const bytecodes = readBytecodes(cacheFile);
  const lacking = new Map<string, { file: string; script: Script }>();

  function scriptOf(source: string, file: string): Script | undefined {
    const digest = hash("sha256", source, "base64");
    const cachedData = bytecodes.get(digest);
    if (!cachedData && NEEDS_NODE.test(source)) return undefined;
    try {
      const script = new vm.Script(`${WRAPPER_START}${source}\n})`, {
        filename: file,
        lineOffset: -1,
        cachedData,
        importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
      });
      if (!cachedData) lacking.set(digest, { file, script });
      return script;
    } catch {
      // It is an ES module, or has an error that Node is to report.
      return undefined;
    }
  }

  const prototype = Module.prototype as CommonModule & { _compile: Compile };
  const compile = prototype._compile;
  prototype._compile = function (source, file, format) {
    const isPlain = (format ?? "commonjs") === "commonjs" && !process.sourceMapsEnabled;
    const script = isPlain && file.includes("/node_modules/") ? scriptOf(source, file) : undefined;
    if (!script) return compile.call(this, source, file, format);
    // The only way to the very `require` that Node would give it.
    const require = compile.call(this, "return require", file, "commonjs");
    const body = script.runInThisContext() as (...parameters: unknown[]) => unknown;
    return body.call(this.exports, this.exports, require, this, file, path.dirname(file));
  };

  process.on("exit", (code) => {
    if (code !== 0 || v8.cachedDataVersionTag() !== tag) return;
    try {
      const added = [...lacking].filter(([, { file }]) => realpathSync.native(file).startsWith(packages + path.sep));
      for (const [digest, { script }] of added) bytecodes.set(digest, script.createCachedData());
      if (added.length > 0) writeBytecodes(cacheFile, bytecodes);
    } catch {
      // A full disk, say. The run has lost nothing by it.
    }
  });
}

/** Empty if the file is absent or damaged. V8 would run damaged bytecode unchecked. */
function readBytecodes(file: string): Bytecodes {
  try {
    const stored = readFileSync(file);
    const content = stored.subarray(CHECKSUM_BYTES);
    if (stored.readUInt32BE() === crc32(content)) return v8.deserialize(content) as Bytecodes;
  } catch {
    // The run writes it anew.
  }
  return new Map();
}

function writeBytecodes(file: string, bytecodes: Bytecodes): void {
  const content = v8.serialize(bytecodes);
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32BE(crc32(content));
  const partial = `${file}.${process.pid}`;
  try {
    writeFileSync(partial, Buffer.concat([checksum, content]));
    renameSync(partial, file);
  } finally {
    rmSync(partial, { force: true });
  }
}
