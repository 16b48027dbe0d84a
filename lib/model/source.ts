import { FleetError } from "./errors.ts";
import { nearest } from "./suggest.ts";
import { isJsonObject, mergePatch, type Json, type JsonObject } from "./json.ts";
import { SOURCE_FIELDS, type FilledTemplate, type GitAccess, type RunSpec, RUN_FIELDS } from "./template.ts";

export type FluxRef = NonNullable<FilledTemplate["fluxSource"]>["sourceRef"];

/** A source as a manifest names it. */
export type Source =
  /** `follows` is true for a `branch`, which is looked up again and again. */
  | { kind: "git"; url: string; ref: string; follows: boolean; access?: GitAccess }
  /** On the machine that runs `apply`. */
  | { kind: "folder"; dir: string }
  | { kind: "flux"; ref: FluxRef; dir?: string }
  | { kind: "program"; name: string }
  /** On the agent's machine. */
  | { kind: "local"; dir: string };

/** A source that can no longer change, but for a local folder, which is read at each run. */
export type PinnedSource =
  | { kind: "git"; url: string; commit: string }
  /** A blob that holds an uncompressed tar file. */
  | { kind: "archive"; digest: string }
  | { kind: "flux"; ref: FluxRef; revision: string }
  /** A blob that holds the text of a Pulumi.yaml. */
  | { kind: "program"; digest: string }
  | { kind: "local"; dir: string };

/** The commit, revision or digest of each of a set's sources, by `sourceKey`. */
export type Pins = Record<string, string>;

export const COMMIT_HASH = /^([0-9a-f]{40}|[0-9a-f]{64})$/i;

export function namesSource(template: JsonObject): boolean {
  return SOURCE_FIELDS.some((field) => field in template) || localOf(template) !== undefined;
}

/**
 * The source of `template` with `override` laid over it, or a sentence that says why there is none. Of several, the
 * first of Git, Flux, a Program and a local folder counts, as in the operator.
 */
export function sourceOf(template: JsonObject, override: JsonObject = {}): Source | string {
  const merged = mergePatch(sourcePart(template), sourcePart(override));
  const { projectRepo, branch, commit, gitAuth, gitAuthSecret, sourceDir, fluxSource, programRef } =
    merged as FilledTemplate;
  const ref = branch ?? commit;
  if (sourceDir !== undefined) {
    if ((projectRepo ?? ref ?? fluxSource ?? programRef) === undefined) return { kind: "folder", dir: sourceDir };
    return "sourceDir cannot go with another source, or a branch or commit. Remove one (in an override, set it to null).";
  }
  if (projectRepo !== undefined) {
    if (ref === undefined) return "projectRepo needs a branch or a commit.";
    if (branch !== undefined && commit !== undefined) {
      return "branch and commit cannot go together. Remove one (in an override, set it to null).";
    }
    const access = (gitAuth ?? gitAuthSecret) === undefined ? {} : { access: { gitAuth, gitAuthSecret } };
    return { kind: "git", url: projectRepo, ref, follows: branch !== undefined, ...access };
  }
  if (ref !== undefined) return "a branch or a commit needs a projectRepo.";
  if (fluxSource) return { kind: "flux", ref: fluxSource.sourceRef, dir: fluxSource.dir };
  if (programRef) return { kind: "program", name: programRef.name };
  const local = localOf(merged);
  if (isJsonObject(local) && typeof local.dir === "string") return { kind: "local", dir: local.dir };
  return "no source. Give projectRepo with a branch or a commit, sourceDir, fluxSource or programRef.";
}

/** A set may have many overrides and a large template, so no more of them is merged than a source needs. */
export function sourcePart(layer: JsonObject): JsonObject {
  const fields = [...SOURCE_FIELDS, "workspaceTemplate"];
  return Object.fromEntries(fields.flatMap((field) => (layer[field] === undefined ? [] : [[field, layer[field]]])));
}

function localOf({ workspaceTemplate }: JsonObject): Json | undefined {
  return isJsonObject(workspaceTemplate) && isJsonObject(workspaceTemplate.spec)
    ? workspaceTemplate.spec.local
    : undefined;
}

/** Every source that a stack of the set can have, the template's first. */
export function sourcesOf(spec: { template: JsonObject; overrides?: { template: JsonObject }[] }): Source[] {
  const overrides = (spec.overrides ?? []).map(({ template }) => template).filter(namesSource);
  const sources = [{}, ...overrides].map((override) => sourceOf(spec.template, override));
  const valid = sources.filter((source) => typeof source !== "string");
  const keys = new Set<string>();
  return valid.filter((source) => keys.size < keys.add(sourceKey(source)).size);
}

export function sourceKey(source: Source): string {
  switch (source.kind) {
    case "git":
      return `${source.follows ? "branch" : "commit"} ${source.ref} ${source.url}`;
    case "flux":
      return `flux ${source.ref.kind} ${source.ref.name}`;
    case "program":
      return `program ${source.name}`;
    case "folder":
    case "local":
      return `${source.kind} ${source.dir}`;
  }
}

/** `pin` is the source's commit, revision or digest. A local folder has none. */
export function pinSource(source: Source, pin: string): PinnedSource {
  switch (source.kind) {
    case "git":
      return { kind: "git", url: source.url, commit: pin };
    case "folder":
      return { kind: "archive", digest: pin };
    case "flux":
      return { kind: "flux", ref: source.ref, revision: pin };
    case "program":
      return { kind: "program", digest: pin };
    case "local":
      return source;
  }
}

/** What people know a source's version by, where it has such a thing. */
export function commitOf(source: PinnedSource): string | undefined {
  return source.kind === "git" ? source.commit : source.kind === "flux" ? source.revision : undefined;
}

/** The blob on the hub that a source needs, if any. */
export function blobOf(source: PinnedSource): string | undefined {
  return source.kind === "archive" || source.kind === "program" ? source.digest : undefined;
}

/** The part of a template that a run needs, with what its source says about credentials and the folder. */
export function runSpecOf(template: FilledTemplate, source: Source): RunSpec {
  const spec: Record<string, unknown> = {};
  for (const field in template) if (RUN_FIELDS.has(field)) spec[field] = template[field as keyof FilledTemplate];
  return Object.assign(spec, source.kind === "git" ? source.access : {}, { repoDir: folderOf(template, source) });
}

/** Where in its source the program is. */
export function folderOf({ repoDir }: FilledTemplate, source: Source): string | undefined {
  return source.kind === "flux" ? source.dir : source.kind === "git" || source.kind === "folder" ? repoDir : undefined;
}

/** The commit that a Git source names, among a repository's refs by full name. */
export function findCommit({ url, ref }: Source & { kind: "git" }, refs: ReadonlyMap<string, string>): string {
  const commit = refs.get(ref) ?? refs.get(`refs/heads/${ref}`) ?? refs.get(`refs/tags/${ref}`);
  if (commit !== undefined) return commit;
  const similar = nearest(
    ref,
    [...refs.keys()].map((name) => name.replace(/^refs\/(heads|tags)\//, "")),
  );
  const fix = /^[0-9a-f]{6,}$/i.test(ref)
    ? 'Give a commit by its full hash, in "commit".'
    : "Push it, or correct the name.";
  throw new FleetError(
    "not-found",
    `${url} has no branch or tag "${ref}". ${similar ? `Did you mean "${similar}"?` : fix}`,
  );
}

/** The pin of a source that needs no look-up. */
export function evidentPin(source: Source): string | undefined {
  if (source.kind === "local") return "";
  return source.kind === "git" && !source.follows && COMMIT_HASH.test(source.ref)
    ? source.ref.toLowerCase()
    : undefined;
}

/** Whether a source's pin can change with no edit to a manifest. */
export function isMoving(source: Source): boolean {
  return source.kind === "flux" || (source.kind === "git" && source.follows);
}

export function describeSource(source: PinnedSource): string {
  if (source.kind === "local") return source.dir;
  if (source.kind === "archive" || source.kind === "program") return `${source.kind} ${source.digest}`;
  return `${source.kind === "git" ? source.url : `${source.ref.kind} ${source.ref.name}`} at ${commitOf(source) ?? ""}`;
}
