// Builds sdk/dist. `npm pack ./sdk` runs it.
import { spawnSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { installDependencies, root } from "./bootstrap.js";

const dist = path.join(root, "sdk", "dist");

installDependencies();
rmSync(dist, { recursive: true, force: true });
const args = [path.join(root, "node_modules/typescript/bin/tsc"), "-p", path.join(root, "sdk/tsconfig.build.json")];
const { status } = spawnSync(process.execPath, args, { stdio: "inherit" });
if (status !== 0) process.exit(status ?? 1);
// The package's own file says "module", for the source.
writeFileSync(path.join(dist, "package.json"), '{ "type": "commonjs" }\n');
