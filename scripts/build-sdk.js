// Builds sdk/dist. `npm pack ./sdk` runs it.
import { rmSync } from "node:fs";
import path from "node:path";
import { buildLibrary, installDependencies, root } from "./bootstrap.js";

const dist = path.join(root, "sdk", "dist");

installDependencies();
rmSync(dist, { recursive: true, force: true });
buildLibrary(dist);
