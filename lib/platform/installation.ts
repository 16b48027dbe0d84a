import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { quote } from "./quote.ts";

const thisFile = fileURLToPath(import.meta.url);
/** The checkout when the source is run as it is, and `dist/` when the build is. */
const codeRoot = path.resolve(thisFile, "../../..");

/** The folder of package.json, under which the files that are not code lie: examples and the tools' pins. */
export const packageRoot: string = existsSync(path.join(codeRoot, "package.json")) ? codeRoot : path.dirname(codeRoot);

export const version: string = (
  JSON.parse(readFileSync(path.join(packageRoot, "package.json"), "utf8")) as { version: string }
).version;

/** The runnable file of a module such as `cli/main`, in the form (source or build) that is running now. */
export function entryPoint(module: string): string {
  return path.join(codeRoot, module + path.extname(thisFile));
}

/** A shell script that runs such a module under this very Node. */
export function launcherOf(module: string): string {
  return `#!/bin/sh\nexec ${quote(process.execPath)} ${quote(entryPoint(module))} "$@"\n`;
}
