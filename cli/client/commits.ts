// `--commit SET=SHA`: the set is sent as if its manifest named that commit.
import { FleetError } from "../../lib/model/errors.ts";
import { mergePatch, type JsonObject } from "../../lib/model/json.ts";
import type { Manifest } from "../../lib/model/manifests.ts";
import { objectId } from "../../lib/model/pulumi-objects.ts";
import { COMMIT_HASH, namesSource, sourceOf } from "../../lib/model/source.ts";
import { suggestion } from "../../lib/model/suggest.ts";
import type { CommitFlag } from "../flags.ts";
import type { LoadedManifest } from "../manifests/load.ts";
import { printWarning } from "../output/terminal.ts";

export function withCommits(manifests: LoadedManifest[], commits: CommitFlag[] = []): LoadedManifest[] {
  const given = new Map<LoadedManifest, string>();
  for (const { set, commit } of commits) {
    if (!COMMIT_HASH.test(commit))
      throw mistake(set, `"${commit}" is not a commit's full hash. "git rev-parse ${commit}" prints that.`);
    const meant = manifests.filter(({ manifest }) => namesOf(manifest).includes(set));
    if (meant.length === 0) {
      const known = manifests.flatMap(({ manifest }) => namesOf(manifest));
      throw mistake(
        set,
        `the files hold no such set. ${known.length > 0 ? suggestion(set, known) : "Add it with -f."}`,
      );
    }
    for (const loaded of meant) {
      if ((given.get(loaded) ?? commit) !== commit) throw mistake(set, "it is given two commits. Remove one.");
      given.set(loaded, commit);
    }
  }
  return manifests.map((loaded) => {
    const commit = given.get(loaded);
    return commit === undefined ? loaded : { ...loaded, manifest: atCommit(loaded.manifest, commit) };
  });
}

function namesOf(manifest: Manifest): string[] {
  if (manifest.kind === "StackSet") return [manifest.metadata.name];
  return manifest.kind === "Stack" ? [objectId(manifest.metadata)] : [];
}

function atCommit(manifest: Manifest, commit: string): Manifest {
  const [set = ""] = namesOf(manifest);
  const pinned = <T extends object>(template: T): T => {
    const source = sourceOf(template as JsonObject);
    if (typeof source === "string" || source.kind !== "git")
      throw mistake(set, "its source is not Git. Give it a projectRepo, or leave --commit out.");
    return mergePatch(template as JsonObject, { branch: null, commit }) as T;
  };
  if (manifest.kind === "Stack") return { ...manifest, spec: pinned(manifest.spec) };
  if (manifest.kind !== "StackSet") return manifest;

  const { template } = manifest.spec;
  const pinnedTemplate = pinned(template);
  const overrides = manifest.spec.overrides?.map((override, index) => {
    if (!hasOwnSource(template, override.template)) return override;
    printWarning(`--commit ${set}: the stacks of spec.overrides[${index}] keep the source that it names.`);
    const { branch = null, commit: itsCommit = null } = mergePatch(template, override.template);
    return { ...override, template: { ...override.template, branch, commit: itsCommit } };
  });
  return { ...manifest, spec: { ...manifest.spec, template: pinnedTemplate, overrides } };
}

/** One that only brings other credentials has not. */
function hasOwnSource(template: JsonObject, override: JsonObject): boolean {
  const { projectRepo } = mergePatch(template, override);
  return (
    namesSource(override) && (projectRepo !== template.projectRepo || "branch" in override || "commit" in override)
  );
}

function mistake(set: string, message: string): FleetError {
  return new FleetError("invalid", `--commit ${set}: ${message}`);
}
