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

/** The modules that the build has as bundles, which start in a fraction of the time. */
const LAUNCHERS: Record<string, string> = {
  "cli/main": "stackfleet.js",
  "provider/main": "pulumi-resource-stackfleet.js",
};

/** `npm test` sets the variable, having just built. Without it, source starts source, which cannot be stale. */
const startsBuild = codeRoot !== packageRoot || process.env.STACKFLEET_TEST_BUILD === packageRoot;

/** The runnable file of a module such as `cli/main`. */
export function entryPoint(module: string): string {
  if (!startsBuild || module.startsWith("test/")) return path.join(packageRoot, `${module}.ts`);
  const launcher = LAUNCHERS[module];
  return launcher ? path.join(packageRoot, "bin", launcher) : path.join(packageRoot, "dist", `${module}.js`);
}

/** A shell script that runs such a module under this very Node, with its bytecode cached in `cacheDir` if that is given. */
export function launcherOf(module: string, cacheDir?: string): string {
  const setting = cacheDir === undefined ? "" : `export NODE_COMPILE_CACHE=${quote(cacheDir)}\n`;
  return `#!/bin/sh\n${setting}exec ${quote(process.execPath)} ${quote(entryPoint(module))} "$@"\n`;
}
