import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { straysAmong } from "../../agent/checks/adopted-objects.ts";
import { objectionToAdoption } from "../../agent/checks/adoption.ts";
import { HELM_RELEASE_TYPE } from "../../agent/checks/objects.ts";
import { HERE } from "../../agent/checks/places.ts";
import { rivalry } from "../../agent/checks/rival-stacks.ts";
import type { StateResource } from "../../agent/run/resources.ts";
import { StackFailure } from "../../agent/schedule/runner.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { OBJECT_PATCH_TYPE } from "../../lib/model/object-changes.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { ScriptedAgent } from "../support/agent-runner.ts";

/** Its `provider` stands for its place. */
function object(name: string, provider = HERE, kind = "ConfigMap"): StateResource {
  const type = `kubernetes:core/v1:${kind}`;
  const outputs = { metadata: { name, namespace: "acme", uid: `uid of ${name}` } };
  return { urn: `urn:pulumi:prod::shop::${type}::${name}`, type, custom: true, provider, outputs };
}

describe("the objects of a state that is to be adopted", () => {
  const THERE = "https://eu.example.com";
  const SECRET = "a secret kubeconfig";
  const release: StateResource = {
    urn: "urn:pulumi:prod::shop::release::db",
    type: HELM_RELEASE_TYPE,
    custom: true,
    provider: HERE,
    outputs: { name: "db", namespace: "acme", resourceNames: { "ConfigMap/v1": ["other", "acme/gone"] } },
  };
  const patchOf = (name: string): StateResource => {
    const outputs = { target: { apiVersion: "v1", kind: "ConfigMap", namespace: "acme", name }, uid: `uid of ${name}` };
    return { ...object(name), type: OBJECT_PATCH_TYPE, outputs };
  };
  const live: Record<string, string> = { "acme/same": "uid of same", "acme/other": "another" };
  const cases: [title: string, resources: StateResource[], strays: string[], maySpanClusters?: true][] = [
    ["pass if they have their UIDs", [object("same")], []],
    ["must exist", [object("same"), object("gone")], ["ConfigMap acme/gone does not exist"]],
    ["are not their namesakes", [object("other")], ["ConfigMap acme/other has the UID another, not uid of other"]],
    ["may lack a Job, if others show the cluster", [object("same"), object("gone", HERE, "Job")], []],
    ["may not lack a Job alone", [object("gone", HERE, "Job")], ["Job acme/gone does not exist"]],
    ["are looked up by name in a Helm release", [release], ["ConfigMap acme/gone does not exist"]],
    ["must be here for one region", [object("other", THERE)], [`ConfigMap acme/other is in the cluster at ${THERE}`]],
    ["may be here by another address", [object("same", THERE)], []],
    ["may be elsewhere in a stack that spans regions", [object("same"), object("gone", THERE)], [], true],
    ["must be here where such a stack says so", [object("gone")], ["ConfigMap acme/gone does not exist"], true],
    ["may be here by a secret kubeconfig", [object("same", SECRET), object("gone", SECRET, "Job")], []],
    ["must be here by a secret kubeconfig too", [object("gone", SECRET)], ["ConfigMap acme/gone does not exist"]],
    [
      "are each checked at an address that leads here",
      [object("same", THERE), { ...release, provider: THERE }],
      ["ConfigMap acme/gone does not exist"],
    ],
    ["may span regions by secret kubeconfigs", [object("same", SECRET), object("other", SECRET)], [], true],
    ["may span regions as Helm releases alone", [{ ...release, provider: SECRET }], [], true],
    [
      "may not all be elsewhere in a stack that spans regions",
      [object("other", SECRET), object("gone", THERE)],
      [
        "ConfigMap acme/other has the UID another, not uid of other",
        `ConfigMap acme/gone is in the cluster at ${THERE}`,
      ],
      true,
    ],
    ["are a patch's target if there is no other", [patchOf("gone")], ["ConfigMap acme/gone does not exist"]],
    ["are no patch's target if there is another", [patchOf("gone"), object("same")], []],
    ["are none if only rendered or read", [object("gone", "folder out"), { ...object("gone"), external: true }], []],
    ["may be none at all", [{ urn: "bucket", type: "aws:s3/bucket:Bucket", custom: true, provider: HERE }], []],
  ];
  for (const [title, resources, expected, maySpanClusters = false] of cases) {
    it(title, async () => {
      const strays = await straysAmong(resources, ({ provider }) => (provider === SECRET ? undefined : provider), {
        liveUidOf: ({ namespace = "", name }) => Promise.resolve(live[`${namespace}/${name}`]),
        maySpanClusters,
      });
      assert.deepEqual(
        strays.map(({ text }) => text),
        expected,
      );
    });
  }
});

describe("a Stack object beside an adoption of acme/prod, of the project shop in s3://state", () => {
  const binding = { clusterUid: "uid", backend: "s3://state", project: "shop", stack: "acme/prod" };
  const source = { kind: "git", url: "https://example.com/shop.git", commit: "a" } as const;
  const git = { stack: "prod", projectRepo: "git@example.com:shop" };
  const cases: [title: string, spec: JsonObject, project: string | undefined, backends: string[], outcome: string][] = [
    ["names it with other options", git, "shop", ["s3://state/?region=us"], "rival"],
    ["names it by one of its two backends", git, "shop", ["gs://other", "s3://state"], "rival"],
    ["names it in full", { stack: "acme/shop/prod" }, undefined, ["s3://state"], "rival"],
    ["may name it with no backend", git, "shop", [], "backend"],
    ["may name it with no project", { ...git, repoDir: "/deploy/" }, undefined, ["s3://state"], "project"],
    ["has another stack", { stack: "staging" }, "shop", [], "other"],
    ["has another organization", { stack: "globex/prod" }, "shop", [], "other"],
    ["has another project", git, "blog", [], "other"],
    ["has another Program", { stack: "prod", programRef: { name: "blog" } }, undefined, [], "other"],
    ["has another folder of the repository", { ...git, repoDir: "blog" }, undefined, [], "other"],
    ["has another backend", git, "shop", ["s3://state?prefix=other"], "other"],
  ];
  for (const [title, spec, name, backends, outcome] of cases) {
    it(title, () => {
      const stack = { metadata: { namespace: "a", name: "b" }, spec, status: { projectInfo: { name } } };
      const rival = rivalry(stack, backends, binding, { source, spec: { repoDir: "deploy" } });
      assert.equal(rival ? (rival.unknown?.split(" ")[0] ?? "rival") : "other", outcome);
    });
  }
});

it("an adoption's preview may update resources, and add components and providers", () => {
  const step = (op: string, resource: StateResource) => ({ op, urn: resource.urn, type: resource.type, new: resource });
  const harmless = [
    step("update", object("a")),
    step("create", { urn: "group", type: "my:index:Group" }),
    step("create", { urn: "provider", type: "pulumi:providers:kubernetes", custom: true }),
  ];
  assert.equal(objectionToAdoption({ steps: harmless }, assert.fail), undefined);
  const bucket = { urn: "urn:pulumi:prod::shop::aws:s3:Bucket::logs", type: "aws:s3:Bucket", custom: true };
  const message = objectionToAdoption({ steps: [...harmless, step("create", bucket)] }, assert.fail);
  assert.match(message!, /these:\n {2}create aws:s3:Bucket logs\nGive the stack the source and the config/);
});

describe("a binding that the hub withdraws (on a simulated runner)", () => {
  it("frees the state of a refused adoption for another", async (t) => {
    const agent = await ScriptedAgent.start(t, { firstRetryMs: 60_000 });
    agent.check = ({ intent }) => {
      if (intent.customer === "acme") throw new StackFailure("repairable", "AdoptionRefused", "refused");
    };
    const intent = { pulumiStack: "globex-prod", adopts: true } as const;
    const [acme, globex] = [new AssignedStack(agent, "acme", intent), new AssignedStack(agent, "globex", intent)];
    await acme.bind();
    await acme.reaches("Stalled", "AdoptionRefused");
    await globex.send();
    await globex.reaches("Stalled", "StateConflict");

    acme.assignment.binding = undefined;
    await acme.change({ pulumiStack: "acme-prod" });
    assert.equal((await acme.reaches("Waiting", "AwaitingHub")).binding?.stack, "acme-prod");
    assert.equal((await globex.deploy()).binding?.stack, "globex-prod");
  });

  it("stays in force once the state has been adopted", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const acme = new AssignedStack(agent, "acme", { adopts: true });
    await acme.deploy();
    await acme.send({ binding: undefined });
    const rival = new AssignedStack(agent, "rival", { pulumiStack: "acme" });
    await rival.send();
    await rival.reaches("Stalled", "StateConflict");
  });
});
