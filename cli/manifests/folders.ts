// The folders that a set's `sourceDir` fields name.
import { existsSync } from "node:fs";
import path from "node:path";
import { isJsonObject, type JsonObject } from "../../lib/model/json.ts";
import type { Path } from "../../lib/model/problem.ts";
import type { InputDocument } from "./documents.ts";
import { childOf, jsonOf } from "./tree.ts";

export interface SourceFolder {
  /** The field's text, and where the field is. */
  dir: string;
  field: Path;
  /** Absolute. */
  folder: string;
  /** Each `repoDir` that a stack of the set can have; the empty one stands for none. */
  repoDirs: string[];
}

/** Reads documents that may be malformed, so that a missing folder is reported along with the rest. */
export function sourceFoldersOf({ tree, folder }: InputDocument): SourceFolder[] {
  const specTree = childOf(tree, "spec");
  const spec = specTree && jsonOf(specTree);
  if (!isJsonObject(spec) || !isJsonObject(spec.template)) return [];
  const layers: [Path, JsonObject][] = [[["spec", "template"], { repoDir: null, ...spec.template }]];
  for (const [index, override] of (Array.isArray(spec.overrides) ? spec.overrides : []).entries()) {
    if (!isJsonObject(override) || !isJsonObject(override.template)) continue;
    layers.push([["spec", "overrides", index, "template"], override.template]);
  }
  const repoDirs = layers
    .map(([, { repoDir }]) => (repoDir === null ? "" : repoDir))
    .filter((repoDir) => typeof repoDir === "string");
  return layers.flatMap(([at, { sourceDir: dir }]) =>
    typeof dir === "string" && dir !== ""
      ? [{ dir, field: [...at, "sourceDir"], folder: path.resolve(folder, dir.replaceAll("\\", "/")), repoDirs }]
      : [],
  );
}

export function holdsProject(folder: string): boolean {
  return ["Pulumi.yaml", "Pulumi.yml", "Pulumi.json"].some((name) => existsSync(path.join(folder, name)));
}

/** True for the folder itself too. */
export function isWithin(folder: string, file: string): boolean {
  return path.relative(folder, file).split(path.sep)[0] !== "..";
}
