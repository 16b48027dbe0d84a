// Runs the tests: node scripts/test.js [--unit] [--test-name-pattern=...] [FILE|FOLDER...]
import { existsSync, readdirSync, statSync } from "node:fs";
import path from "node:path";
import { build, installTools, root, runWithNode } from "./bootstrap.js";

const args = process.argv.slice(2);
const isUnit = args.includes("--unit");
const flags = args.filter((arg) => arg.startsWith("-") && arg !== "--unit");
const named = args.filter((arg) => !arg.startsWith("-"));
const kinds = isUnit ? ["unit"] : ["unit", "integration", "e2e"];

function testsIn(place) {
  if (!existsSync(place)) {
    console.error(`${place} does not exist.`);
    process.exit(2);
  }
  if (!statSync(place).isDirectory()) return [place];
  const files = readdirSync(place, { recursive: true }).filter((file) => file.endsWith(".test.ts"));
  return files.sort().map((file) => path.join(place, file));
}

const files = (named.length > 0 ? named : kinds.map((kind) => path.join(root, "test", kind))).flatMap(testsIn);
// BullMQ can leave a reconnection's timer behind when its Redis stops, which would keep a finished file from ending.
const runner = ["--test", "--test-force-exit", "--test-reporter=spec"];

// Before any test, so that no test's deadline has to allow for a build of Pulumi.
if (!isUnit) {
  build();
  await installTools();
}
// The tests start the CLI and the daemons from source, hundreds of times.
process.env.NODE_COMPILE_CACHE ??= path.join(root, "node_modules", ".cache", "node");
// While one file waits, the other can work. More would only slow both down on two cores.
await runWithNode("node", [...runner, "--test-concurrency=2", ...flags, ...files]);
