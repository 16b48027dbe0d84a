import { existsSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { isJsonObject, type Json, type JsonObject } from "../../lib/model/json.ts";

const INDEX_FILES = ["index.js", "index.mjs", "index.ts", "index.mts"];

/** The file at which Pulumi's SDK starts a program. `entryPoint` is a file in `programDir`, or ".". */
export function findEntryFile(programDir: string, entryPoint: string): string | undefined {
  const named = [path.resolve(programDir, entryPoint)];
  const packageDir = entryPoint === "." ? findUp(programDir, "package.json") : undefined;
  if (packageDir !== undefined) {
    const main = mainOf(readManifest(packageDir));
    if (typeof main === "string") named.unshift(path.resolve(packageDir, main));
  }
  return named
    .flatMap((file) => [file, ...INDEX_FILES.map((index) => path.join(file, index))])
    .find((file) => existsSync(file) && statSync(file).isFile());
}

/** The name under which a TypeScript file is compiled. Any other file keeps its own. */
export function compiledName(file: string): string {
  return file.replace(/\.([cm]?)tsx?$/, ".$1js");
}

/** Whether a real path is that of an installed package, and not of the source's own code. */
export function isInstalled(file: string): boolean {
  return file.split(path.sep).includes("node_modules");
}

/** The nearest folder, from `start` up to `top`, that holds `name`. */
export function findUp(start: string, name: string, top = path.parse(start).root): string | undefined {
  if (existsSync(path.join(start, name))) return start;
  return start === top || start === path.dirname(start) ? undefined : findUp(path.dirname(start), name, top);
}

/** A folder's package.json. Like the SDK, this takes one that cannot be read for an empty one. */
export function readManifest(folder: string): JsonObject {
  try {
    const manifest: unknown = JSON.parse(readFileSync(path.join(folder, "package.json"), "utf8").trimStart());
    return isJsonObject(manifest) ? manifest : {};
  } catch {
    return {};
  }
}

function mainOf({ exports, main }: JsonObject): Json | undefined {
  const target = isJsonObject(exports) ? exports["."] : (exports ?? main);
  return isJsonObject(target) ? (target.default ?? target.require ?? target.import) : target;
}
