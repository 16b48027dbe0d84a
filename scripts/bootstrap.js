// The steps that take a fresh clone to a working one. Each does nothing if its work is done. This file runs on Node 20,
// before there is a node_modules.
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";

export const root = path.dirname(import.meta.dirname);
const COMPILER = "node_modules/typescript/bin/tsc";

export function installDependencies() {
  if (areDependenciesCurrent()) return;
  console.error("Installing npm packages. This takes under a minute.");
  // The log level hides warnings about this Node's version, which is not the one that will load them.
  const quiet = ["--no-audit", "--no-fund", "--loglevel=error"];
  // An npm that runs this as a script hands its own flags down, as in `npm install --global .` and `npm pack --dry-run`.
  const here = ["--no-global", "--location=project", "--no-dry-run"];
  // No dependency needs its install script, and this package's `prepare` would lead back here.
  run("npm", ["ci", "--include=dev", "--ignore-scripts", ...here, ...quiet]);
}

/** Only strips the types, for which it need not read those of the dependencies. `npm run typecheck` checks them. */
export function build() {
  installDependencies();
  run(process.execPath, [COMPILER, "--noCheck", "--noResolve"]);
  run(process.execPath, ["scripts/build-bundles.js"]);
  run(process.execPath, ["scripts/build-dashboard.js"]);
  // The copy of @stackfleet/sdk that agents lend.
  const lent = path.join(root, "dist", "library");
  buildLibrary(path.join(lent, "dist"), ["--noCheck"]);
  cpSync(path.join(root, "sdk", "package.json"), path.join(lent, "package.json"));
}

export function buildLibrary(folder, flags = []) {
  run(process.execPath, [COMPILER, "-p", "sdk/tsconfig.build.json", "--outDir", folder, ...flags]);
  // The package's own file says "module", for the source.
  writeFileSync(path.join(folder, "package.json"), '{ "type": "commonjs" }\n');
  // A program with no TypeScript of its own gets Pulumi's, 3.8, which reads neither `{ type A }` nor "./a.ts".
  for (const name of readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".d.ts"))) {
    const file = path.join(folder, name);
    const plain = (line) => line.replaceAll(/(?<=[{,] )type /g, "").replace(/\.ts";$/, '.js";');
    writeFileSync(file, readFileSync(file, "utf8").replaceAll(/^(import|export) .* from ".*";$/gm, plain));
  }
}

export async function installTools() {
  const { ensureTools, toolNames } = await importSource("lib/tools/tools.ts");
  await ensureTools(toolNames).catch(fail);
  // Git looks for it on PATH.
  await useTools(["ssh"]);
}

/** Puts these tools on the PATH of all that this process starts. */
export async function useTools(names) {
  const { catalog } = await importSource("lib/tools/catalog.ts");
  const unknown = names.find((name) => !Object.hasOwn(catalog, name));
  if (unknown) fail(new Error(`There is no tool "${unknown}". The tools are ${Object.keys(catalog).join(", ")}.`));
  const { ensureTools, pathWith } = await importSource("lib/tools/tools.ts");
  process.env.PATH = pathWith((await ensureTools(names).catch(fail)).folders);
}

/** Continues as `command`, with a new-enough Node and the dependencies' programs on its PATH. */
export async function runWithNode(command, args) {
  const { findNewNode, handOver } = await importSource("lib/tools/new-node.ts");
  const { env } = await findNewNode().catch(fail);
  env.PATH = [path.join(root, "node_modules", ".bin"), env.PATH].join(path.delimiter);
  await handOver(command, args, { env }).catch(fail);
}

async function importSource(file) {
  installDependencies();
  const { tsImport } = await import("tsx/esm/api");
  return tsImport(`../${file}`, import.meta.url);
}

/** Compares the lock file with npm's record of what it installed, which it writes last. */
function areDependenciesCurrent() {
  const record = path.join(root, "node_modules", ".package-lock.json");
  if (!existsSync(record)) return false;
  const packagesOf = (file) => JSON.parse(readFileSync(file, "utf8")).packages;
  const installed = packagesOf(record);
  return Object.entries(packagesOf(path.join(root, "package-lock.json"))).every(
    ([folder, { version, optional }]) =>
      folder === "" || (installed[folder] ? installed[folder].version === version : optional),
  );
}

/** Its output goes to standard error, so that only the command that was asked for writes to standard output. */
function run(command, args) {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: ["ignore", 2, 2] });
  if (status !== 0) fail(error ?? new Error(`"${[command, ...args].join(" ")}" failed.`));
}

function fail(error) {
  console.error(error.message);
  process.exit(1);
}
