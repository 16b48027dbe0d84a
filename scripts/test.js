// Runs the tests: node scripts/test.js [--unit] [--test-name-pattern=...] [FILE|FOLDER...]
import { existsSync, readdirSync, statSync } from "node:fs";
import path from "node:path";
import { build, installTools, root, runWithNode } from "./bootstrap.js";

/** These start first and the unit tests last, so that no core is idle while one long file ends. */
const LONGEST = [
  "fleet",
  "package",
  "sdk-regions",
  "agent-kubernetes",
  "hub-install",
  "agent-install",
  "install-pulumi",
  "operator-stacks",
  "rollout-simulation",
];

const args = process.argv.slice(2);
const isUnit = args.includes("--unit");
const flags = args.filter((arg) => arg.startsWith("-") && arg !== "--unit");
const named = args.filter((arg) => !arg.startsWith("-"));
const kinds = isUnit ? ["unit"] : ["e2e", "integration", "unit"];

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
const isLong = (file) => LONGEST.includes(path.basename(file, ".test.ts"));
files.sort((a, b) => isLong(b) - isLong(a));

// Before any test, so that no test's deadline has to allow for a build of Pulumi.
if (!isUnit) {
  build();
  // So that they start what users run, which also takes far less time than the source: see lib/platform/installation.ts.
  process.env.STACKFLEET_TEST_BUILD = root;
  await installTools();
}
// Each test file loads much of the source, and many give their children a new home.
process.env.NODE_COMPILE_CACHE ??= path.join(root, "node_modules", ".cache", "node");
// Pulumi, its providers and the control planes are Go programs, which otherwise spend much of a short life collecting garbage.
process.env.GOGC ??= "400";
await runWithNode("node", [path.join(root, "scripts", "run-tests.js"), ...flags, ...files]);
