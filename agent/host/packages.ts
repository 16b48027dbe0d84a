import { globSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import type TypeScript from "typescript";
import { isJsonObject, type JsonObject } from "../../lib/model/json.ts";
import { packageRoot } from "../../lib/platform/installation.ts";
import { findUp, isInstalled, readManifest } from "./entry.ts";

/** A provider plugin that an installed package asks for. */
export interface RequiredPackage {
  name: string;
  version: string;
  server: string;
  parameterization?: { name: string; version: string; value: string };
}

/** Follows the program's dependencies, and reads the `pulumi` entry of each one's package.json. */
export function findRequiredPackages(programDir: string): RequiredPackage[] {
  const programPackage = findUp(programDir, "package.json");
  // A Set's iterator also visits what is added meanwhile.
  const folders = new Set(programPackage === undefined ? [] : [programPackage]);
  const required = new Map<string, RequiredPackage>();
  for (const folder of folders) {
    const manifest = readManifest(folder);
    const found = requirementOf(manifest);
    if (found) required.set(JSON.stringify(found), found);
    const { dependencies, peerDependencies, devDependencies } = manifest;
    const lists = [dependencies, peerDependencies, folder === programPackage && devDependencies].filter(isJsonObject);
    // The SDK brings no provider, and some hundred packages that would be read before every run.
    for (const name of lists.flatMap(Object.keys).filter((name) => name !== "@pulumi/pulumi")) {
      const installed = findInstalled(folder, name);
      // By its real path if it is the source's own: two of those may depend on each other.
      if (installed !== undefined) folders.add(ownPackageAt(installed) ?? installed);
    }
  }
  return [...required.values()];
}

/** Whether the program depends on a package of its own source. */
export function usesOwnPackage(programDir: string): boolean {
  const { dependencies, devDependencies, workspaces } = readManifest(findUp(programDir, "package.json") ?? programDir);
  const names = [dependencies, devDependencies].filter(isJsonObject).flatMap(Object.keys);
  const folders = names.map((name) => findInstalled(programDir, name));
  return (
    workspaces !== undefined || folders.some((folder) => folder !== undefined && ownPackageAt(folder) !== undefined)
  );
}

function ownPackageAt(installed: string): string | undefined {
  const real = realpathSync.native(installed);
  return isInstalled(real) ? undefined : real;
}

/** The folder of the agent's own @pulumi/pulumi. */
export function agentSdk(): string {
  const sdk = findInstalled(packageRoot, "@pulumi/pulumi");
  if (sdk === undefined) throw new Error("stackfleet's own copy of @pulumi/pulumi is missing.");
  return sdk;
}

/** The folder of the package `name`, as code in `start` finds it. No link in the path is resolved. */
export function findInstalled(start: string, name: string): string | undefined {
  const relative = path.join("node_modules", name);
  const holder = findUp(start, relative);
  return holder === undefined ? undefined : path.join(holder, relative);
}

/** Pulumi's choice: the program's TypeScript, or else the one inside its SDK. */
export function loadCompiler(programDir: string): typeof TypeScript {
  const sdk = findInstalled(programDir, "@pulumi/pulumi");
  const [bundled] =
    sdk === undefined ? [] : globSync(path.join("vendor", "typescript@*", "typescript.js"), { cwd: sdk });
  const compiler = findInstalled(programDir, "typescript") ?? (sdk && bundled && path.join(sdk, bundled));
  if (!compiler) throw new Error("Neither typescript nor @pulumi/pulumi is among package.json's dependencies.");
  return createRequire(import.meta.url)(compiler) as typeof TypeScript;
}

function requirementOf({ name, version, pulumi }: JsonObject): RequiredPackage | undefined {
  if (!isJsonObject(pulumi) || pulumi.resource !== true) return undefined;
  const { parameterization: parameters } = pulumi;
  return {
    name: text(pulumi.name) || text(name).replace(/^@[^/]+\//, ""),
    version: text(pulumi.version) || text(version),
    server: text(pulumi.server),
    parameterization: isJsonObject(parameters)
      ? { name: text(parameters.name), version: text(parameters.version), value: text(parameters.value) }
      : undefined,
  };
}

function text(value: unknown): string {
  return typeof value === "string" ? value : "";
}
