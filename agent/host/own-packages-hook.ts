// Loaded before a program that depends on packages of its own source, such as its workspace's. Programs run with links
// preserved, but these packages must be found where they really are, as they are under Pulumi's own host.
import { existsSync, realpathSync } from "node:fs";
import { registerHooks } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compiledName, isInstalled } from "./entry.ts";

registerHooks({
  resolve(specifier, context, nextResolve) {
    const resolved = nextResolve(specifier, context);
    if (!resolved.url.startsWith("file:")) return resolved;
    const found = fileURLToPath(resolved.url);
    const real = existsSync(found) ? realpathSync.native(found) : found;
    if (isInstalled(real)) return resolved;
    // A package's main may be a TypeScript file.
    const file = existsSync(compiledName(real)) ? compiledName(real) : real;
    return file === found ? resolved : { url: pathToFileURL(file).href };
  },
});
