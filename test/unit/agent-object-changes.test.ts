// SIMULATED: the resources, which are written as Pulumi's state and events have them.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { objectionTo } from "../../agent/checks/objections.ts";
import { describeStep, planOf } from "../../agent/checks/plan.ts";
import { checkChangesGoAlong } from "../../agent/checks/stray-changes.ts";
import { claimsAndLoansOf } from "../../agent/ownership/claims.ts";
import { stakesIn } from "../../agent/ownership/stakes.ts";
import { outlineOf } from "../../agent/run/outline.ts";
import { isSpare, isUnread, planSettlement } from "../../agent/run/pending-plan.ts";
import type { ResourceFields, StateResource, Step } from "../../agent/run/resources.ts";
import { kubeconfigText } from "../../lib/kube/kubeconfig.ts";
import { OBJECT_APPLY_TYPE, OBJECT_PATCH_TYPE } from "../../lib/model/object-changes.ts";
import { here, object, openOwnership } from "../support/claims.ts";

const target = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web" };
const resource = (type: string, name: string, fields: Pick<StateResource, "inputs" | "outputs">) =>
  outlineOf({ urn: `urn:pulumi:s::p::${type}::${name}`, type, custom: true, ...fields });
const outputs = (created: boolean): { outputs: ResourceFields } => ({ outputs: { target, uid: "u", created } });
const patch = resource(OBJECT_PATCH_TYPE, "image", outputs(false));
const takeOver = resource(OBJECT_APPLY_TYPE, "taken", outputs(false));
const creation = resource(OBJECT_APPLY_TYPE, "made", outputs(true));
const plain = object("Deployment", "shop/web", "apps/v1");

const remove = (old: StateResource): Step => ({ op: "delete", urn: old.urn, type: old.type, old });
const create = (after: StateResource): Step => ({ op: "create", urn: after.urn, type: after.type, new: after });

function objection(...steps: Step[]) {
  const agent = { name: "c", cluster: { server: "https://cluster.example.com" }, user: {} };
  const plan = planOf(steps, [], { agent, ambient: kubeconfigText(agent), projectDir: "/nowhere" });
  const now = { source: "1", namespace: "shop" };
  return objectionTo(plan, { before: now, now, maxDeletes: 0, accepted: undefined, log: () => undefined });
}

describe("a patch, or an apply that took its object over", () => {
  it("claims nothing, also after a restart, and is still among what its stack writes", async (t) => {
    const { ownership, open } = await openOwnership(t);
    await ownership.ledger.set("baseline", claimsAndLoansOf([patch, takeOver], here), true);
    const { ledger } = await open();
    assert.deepEqual([ledger.claimsOf("baseline"), ownership.claimantsIn("shop")], [[], []]);
    assert.equal(ledger.ownerOf("shop", { ...target, place: here() }), undefined);
    assert.deepEqual(ledger.writtenBy("baseline"), [{ ...target, uid: "u", place: here(), isBorrowed: true }]);
    assert.deepEqual(stakesIn([patch, takeOver], here), []);
  });

  it("is restored, which no guard counts", () => {
    assert.equal(objection(remove(patch), remove(takeOver)), undefined);
    assert.equal(describeStep(remove(patch)), "restore stackfleet:index:ObjectPatch image, on Deployment shop/web");
  });
});

describe("an apply that created its object", () => {
  it("owns it", async (t) => {
    const { ownership, deploy } = await openOwnership(t);
    assert.equal((await deploy("baseline", [creation])).stakes.length, 1);
    assert.equal(ownership.ledger.ownerOf("shop", { ...target, place: here() }), "baseline");
  });

  it("counts as a delete", () => {
    assert.match(objection(remove(creation))!.message, /guard.maxDeletes is 0.*\n {2}delete Deployment shop\/web$/);
  });

  const { namespace, name, ...type } = target;
  const manifest = { ...type, metadata: { namespace, name } };
  for (const given of [manifest, JSON.stringify(manifest)]) {
    it(`needs an alias for a new name, with a manifest as ${typeof given}`, () => {
      const renamed = resource(OBJECT_APPLY_TYPE, "renamed", { inputs: { manifest: given } });
      assert.match(objection(create(renamed), remove(creation))!.message, /"renamed": aliases: \[\{ name: "made" \}\]/);
    });
  }
});

it("does not let a Kubernetes resource delete the object that an apply takes over from it", () => {
  assert.match(objection(create(takeOver), remove(plain))!.message, /would delete the live .*\n.*retainOnDelete/);
});

describe("a new patch on the default provider", () => {
  const agent = { name: "c", cluster: { server: "https://cluster.example.com" }, user: {} };
  const elsewhere = { kubeconfig: kubeconfigText({ ...agent, cluster: { server: "https://eu.example.com" } }) };
  const kubernetes = (name: string, inputs: ResourceFields) =>
    resource("pulumi:providers:kubernetes", name, { inputs });
  function check(others: StateResource[], name = "default_0_1_0", inputs: ResourceFields = {}) {
    const own = resource("pulumi:providers:stackfleet", name, { inputs });
    const steps = [...others, own, { ...patch, provider: `${own.urn}::id` }].map(create);
    const plan = planOf(steps, [], { agent, ambient: kubeconfigText(agent), projectDir: "/nowhere" });
    checkChangesGoAlong(plan, () => undefined);
  }

  it("stalls if the program's Kubernetes resources all go elsewhere, or may", () => {
    for (const inputs of [elsewhere, { kubeconfig: "[secret]" }])
      assert.throws(() => check([kubernetes("default", inputs)]), /would go to the default one/);
  });

  it("passes if some go along, if there are none, or if it names its cluster", () => {
    check([kubernetes("eu", elsewhere), kubernetes("default", {})]);
    check([]);
    check([kubernetes("eu", elsewhere)], "here");
    check([kubernetes("eu", elsewhere)], "default", { context: "c" });
  });
});

describe("the interrupted create of a patch", () => {
  const provider = { ...resource("pulumi:providers:stackfleet", "default", {}), id: "id" };
  function adopted(name: string, ...others: StateResource[]) {
    const inputs = { target: { ...target, namespace: undefined, name } };
    const pending = { urn: patch.urn, type: patch.type, provider: `${provider.urn}::id`, inputs };
    const deployment = {
      resources: [provider, ...others],
      pending_operations: [{ type: "creating", resource: pending }],
    };
    const { resources, unknown } = planSettlement(deployment, false);
    assert.deepEqual(unknown, []);
    return resources.filter(isUnread).map((it) => ({ id: it.id, isSpare: isSpare(it) }));
  }

  it("is looked up by its URN", () => assert.deepEqual(adopted("web"), [{ id: patch.urn, isSpare: false }]));

  it("is undone if it was a replacement on another object, and only then", () => {
    assert.deepEqual(adopted("api", patch), [{ id: patch.urn, isSpare: true }]);
    assert.deepEqual(adopted("web", patch), []);
  });
});
