import { mergePatch, type JsonObject } from "./json.ts";
import { SOURCE_FIELDS } from "./template.ts";

/** A source as a manifest names it. `follows` is true for a `branch`, which is looked up again and again. */
export type Source = { kind: "git"; url: string; ref: string; follows: boolean } | { kind: "folder"; dir: string };

/** A source that can no longer change. An archive is a blob that holds an uncompressed tar file. */
export type PinnedSource = { kind: "git"; url: string; commit: string } | { kind: "archive"; digest: string };

/** The commit or the archive's digest of each of a set's sources, by `sourceKey`. */
export type Pins = Record<string, string>;

export const COMMIT_HASH = /^([0-9a-f]{40}|[0-9a-f]{64})$/i;

export function namesSource(template: JsonObject): boolean {
  return SOURCE_FIELDS.some((field) => field in template);
}

/** The source of `template` with `override` laid over it, or a sentence that says why there is none. */
export function sourceOf(template: JsonObject, override: JsonObject = {}): Source | string {
  const { projectRepo, branch, commit, sourceDir } = mergePatch(template, override);
  const ref = branch ?? commit;
  if (typeof sourceDir === "string") {
    if ((projectRepo ?? ref) === undefined) return { kind: "folder", dir: sourceDir };
    return "sourceDir cannot go with projectRepo, branch or commit. Remove one source (in an override, set it to null).";
  }
  if (typeof projectRepo !== "string") return "no source. Give sourceDir, or projectRepo with a branch or a commit.";
  if (typeof ref !== "string") return "projectRepo needs a branch or a commit.";
  if (branch !== undefined && commit !== undefined) {
    return "branch and commit cannot go together. Remove one (in an override, set it to null).";
  }
  return { kind: "git", url: projectRepo, ref, follows: branch !== undefined };
}

/** Every source that a stack of the set can have, the template's first. */
export function sourcesOf(spec: { template: JsonObject; overrides?: { template: JsonObject }[] }): Source[] {
  const overrides = (spec.overrides ?? []).map(({ template }) => template).filter(namesSource);
  const sources = [{}, ...overrides].map((override) => sourceOf(spec.template, override));
  const valid = sources.filter((source) => typeof source !== "string");
  return [...new Map(valid.map((source) => [sourceKey(source), source])).values()];
}

export function sourceKey(source: Source): string {
  if (source.kind === "folder") return `folder ${source.dir}`;
  return `${source.follows ? "branch" : "commit"} ${source.ref} ${source.url}`;
}

export function pinSource(source: Source, pins: Pins): PinnedSource {
  const pin = pins[sourceKey(source)];
  if (pin === undefined) throw new Error(`The revision has no pin for ${sourceKey(source)}.`);
  return source.kind === "folder" ? { kind: "archive", digest: pin } : { kind: "git", url: source.url, commit: pin };
}
