import { statSync } from "node:fs";
import path from "node:path";
import type { Readable } from "node:stream";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import type { Manifest } from "../../lib/model/manifests.ts";
import { hasPlaceholder } from "../../lib/model/placeholders.ts";
import type { Problem } from "../../lib/model/problem.ts";
import { packFolder } from "./archive.ts";
import type { InputDocument } from "./documents.ts";
import { holdsProject, isWithin, sourceFoldersOf, type SourceFolder } from "./folders.ts";
import { readInputs } from "./inputs.ts";
import { ambiguousNumbers, interpret } from "./interpret.ts";
import { formatPosition, type Mistake } from "./mistake.ts";
import { childOf } from "./tree.ts";

export interface LoadedManifest {
  manifest: Manifest;
  document: InputDocument;
  /** The tar file of each `sourceDir`, by the field's text. Sets that share a folder share the buffer. */
  archives: Map<string, Buffer>;
}

export interface Loaded {
  /** Those that are valid, and the first of their name. */
  manifests: LoadedManifest[];
  mistakes: Mistake[];
  warnings: Mistake[];
}

export interface LoadOptions {
  stdin: Readable;
  packSources: boolean;
}

/** Reads and checks all that can be checked without the hub. It goes on after a mistake, to find the others. */
export async function loadManifests(names: readonly string[], { stdin, packSources }: LoadOptions): Promise<Loaded> {
  const { documents, mistakes } = await readInputs(names, stdin);
  const loaded: Loaded = { manifests: [], mistakes, warnings: [] };
  const [firstByName, packed] = [new Map<string, InputDocument>(), new Map<string, Buffer>()];
  for (const document of documents) {
    const { value: manifest, problems = [] } = interpret(document.tree);
    const duplicates = claimName(document, firstByName);
    const archives = new Map<string, Buffer>();
    for (const source of packSources ? sourceFoldersOf(document) : []) {
      try {
        if (!hasPlaceholder(source.dir)) archives.set(source.dir, packSource(source, document, packed));
      } catch (error) {
        const message = error instanceof FleetError ? error.message : `cannot be read: ${messageOf(error)}.`;
        problems.push({ path: source.field, message });
      }
    }
    if (manifest && duplicates.length === 0) loaded.manifests.push({ manifest, document, archives });
    for (const problem of [...problems, ...duplicates]) mistakes.push(locate(document, problem));
    for (const problem of ambiguousNumbers(document.tree)) loaded.warnings.push(locate(document, problem));
  }
  if (documents.length === 0 && mistakes.length === 0) {
    const message = "no manifests. Expected a Customer or a StackSet; in a folder, in *.yaml, *.yml or *.json files.";
    for (const name of names) mistakes.push({ file: name === "-" ? "<stdin>" : name, message });
  }
  return loaded;
}

export function locate(document: InputDocument, { path, message }: Problem): Mistake {
  return { ...document.positionOf(path), path, message };
}

function claimName(document: InputDocument, firstByName: Map<string, InputDocument>): Problem[] {
  const [kind, name] = [childOf(document.tree, "kind"), childOf(childOf(document.tree, "metadata"), "name")];
  if (kind?.kind !== "scalar" || name?.kind !== "scalar") return [];
  const [label, path] = [`${kind.text} "${name.text}"`, ["metadata", "name"]];
  const first = firstByName.get(label);
  if (!first) firstByName.set(label, document);
  const other = first && formatPosition(first.positionOf(path));
  return other
    ? [{ path, message: `duplicate name: ${label} is also defined at ${other}. Rename or remove one.` }]
    : [];
}

function packSource({ folder, repoDirs }: SourceFolder, document: InputDocument, packed: Map<string, Buffer>): Buffer {
  const stats = statSync(folder, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) {
    const fault = stats ? "is not a folder" : "does not exist";
    throw new FleetError("invalid", `${folder} ${fault}. Name the program's folder, relative to ${document.folder}.`);
  }
  // Which repoDir goes with which folder depends on the stack, so one that fits is enough here.
  if (!repoDirs.some((repoDir) => hasPlaceholder(repoDir) || holdsProject(path.join(folder, repoDir)))) {
    const wanted = path.join(folder, repoDirs[0] ?? "");
    throw new FleetError("invalid", `${wanted} has no Pulumi.yaml. Point sourceDir, or repoDir in it, at the program.`);
  }
  const withoutManifests = isWithin(folder, document.folder);
  const key = `${String(withoutManifests)} ${folder}`;
  const archive = packed.get(key) ?? packFolder(folder, withoutManifests);
  packed.set(key, archive);
  return archive;
}
