import assert from "node:assert/strict";
import { it } from "node:test";
import { withCommits } from "../../cli/client/commits.ts";
import type { LoadedManifest } from "../../cli/manifests/load.ts";
import { parseManifest, type SetManifest } from "../../lib/model/manifests.ts";
import { sourceKey, sourceOf } from "../../lib/model/source.ts";
import { pulumiStack, stackSet } from "../support/manifests.ts";

const commit = "b".repeat(40);
const git = { projectRepo: "https://git.example.com/shop.git", branch: "main" };
const at = (manifest: object, set: string, ...commits: string[]) =>
  withCommits(
    [{ manifest: parseManifest(manifest).value } as LoadedManifest],
    commits.map((each) => ({ set, commit: each })),
  )[0]!.manifest;

it("--commit replaces the branch, but not the source that an override names", (t) => {
  t.mock.method(process.stderr, "write", () => true);
  const layers = [
    { gitAuthSecret: "other" },
    { branch: "canary" },
    { projectRepo: "https://git.example.com/fork.git" },
    { sourceDir: "here", projectRepo: null, branch: null },
  ];
  const sent = at(
    stackSet("shop", git, { overrides: layers.map((template) => ({ match: {}, template })) }),
    "shop",
    commit,
  );
  assert.equal(parseManifest(sent).problems, undefined);
  const { template, overrides } = (sent as SetManifest).spec;
  assert.deepEqual(
    [{}, ...overrides!.map((each) => each.template)].map((layer) => sourceKey(sourceOf(template, layer) as never)),
    [
      `commit ${commit} ${git.projectRepo}`,
      `commit ${commit} ${git.projectRepo}`,
      `branch canary ${git.projectRepo}`,
      "branch main https://git.example.com/fork.git",
      "folder here",
    ],
  );
});

it("--commit takes a Stack by its namespace and name", () => {
  const sent = at(pulumiStack("app", git, { namespace: "team" }), "team.app", commit);
  assert.deepEqual(sent.kind === "Stack" && [sent.spec.branch, sent.spec.commit], [undefined, commit]);
});

it("--commit says what is wrong with it", () => {
  const shop = stackSet("shop", git);
  assert.throws(() => at(shop, "shp", commit), /--commit shp: the files hold no such set.*shop/);
  assert.throws(() => at(shop, "shop", "b1b2b3b"), /"b1b2b3b" is not a commit's full hash/);
  assert.throws(() => at(shop, "shop", commit, "c".repeat(40)), /two commits/);
  assert.throws(() => at(stackSet("shop", { sourceDir: "." }), "shop", commit), /not Git/);
});
