import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { finishAdoptions, isAdopted, isSpare, isUnread, planSettlement } from "../../agent/run/pending-plan.ts";
import type { StateResource } from "../../agent/run/resources.ts";

const urnOf = (type: string, name: string) => `urn:pulumi:dev::app::${type}::${name}`;
const provider = { urn: urnOf("pulumi:providers:kubernetes", "default"), type: "pulumi:providers:kubernetes", id: "1" };

function object(name: string, metadata: object, type = "kubernetes:core/v1:ConfigMap"): StateResource {
  return { urn: urnOf(type, name), type, provider: `${provider.urn}::1`, inputs: { kind: "ConfigMap", metadata } };
}

function settle(resource: StateResource, { others = [] as StateResource[], areOwn = true, type = "creating" } = {}) {
  const before = [provider, ...others];
  const { resources, unknown } = planSettlement(
    { resources: before, pending_operations: [{ type, resource }] },
    areOwn,
  );
  assert.deepEqual(resources.slice(0, before.length), before);
  return { added: resources.slice(before.length), unknown };
}

describe("an interrupted operation", () => {
  const named = object("a", { name: "a", namespace: "team" });

  it("that created a named object adopts it, with the dependencies that are still there", () => {
    const dependencies = [provider.urn, urnOf("aws:s3:Bucket", "gone")];
    const [adopted] = settle({
      ...named,
      dependencies,
      propertyDependencies: { data: dependencies, kind: null },
    }).added;
    assert.deepEqual([adopted!.urn, adopted!.id, adopted!.dependencies], [named.urn, "team/a", [provider.urn]]);
    assert.deepEqual(adopted!.propertyDependencies, { data: [provider.urn], kind: [] });
    assert.deepEqual(
      [isUnread, isAdopted, isSpare].map((is) => is(adopted!)),
      [true, true, false],
    );
  });

  for (const [what, old] of [
    ["before the old object was deleted", object("a", { name: "older" })],
    ["after it", { ...named, pendingReplacement: true }],
  ] as const) {
    it(`that created a replacement ${what} sets that aside to be deleted`, () => {
      const [spare] = settle({ ...named, protect: true }, { others: [old] }).added;
      assert.deepEqual([isSpare(spare!), spare!.id, spare!.protect], [true, "team/a", false]);
    });
  }

  for (const [what, resource] of [
    ["a cloud resource", object("a", { name: "a" }, "aws:ec2/instance:Instance")],
    ["a Helm release", { ...object("a", {}, "kubernetes:helm.sh/v3:Release"), inputs: {} }],
    ["an object that the server names", object("a", { generateName: "a-" })],
    ["an object with a secret name", object("a", { name: { ciphertext: "v1:abc" } })],
    ["an object whose provider is gone", { ...named, provider: `${provider.urn}::2` }],
    ["an object whose parent is gone", { ...named, parent: urnOf("my:index:Part", "gone") }],
  ] as const) {
    it(`that created ${what} needs a person`, () => {
      assert.deepEqual(settle(resource), { added: [], unknown: [resource.urn] });
    });
  }

  for (const [what, resource, options] of [
    ["was an update", named, { type: "updating" }],
    ["created a provider", { ...provider, urn: urnOf("pulumi:providers:aws", "eu"), type: "pulumi:providers:aws" }, {}],
    ["patched an object", object("a", { name: "a" }, "kubernetes:core/v1:ConfigMapPatch"), {}],
    [
      "created what the state has under another URN",
      object("a", { name: "a" }),
      { others: [object("b", { name: "a", namespace: "default" })] },
    ],
    ["came with the state, and whose name may be another stack's by now", named, { areOwn: false }],
  ] as [string, StateResource, Parameters<typeof settle>[1]][]) {
    it(`that ${what} is just dropped`, () => {
      assert.deepEqual(settle(resource, options), { added: [], unknown: [] });
    });
  }

  it("that came with the state is adopted if Pulumi made up the name", () => {
    const resource = object("a", { name: "a-1f2e", annotations: { "pulumi.com/autonamed": "true" } });
    assert.equal(settle(resource, { areOwn: false }).added[0]!.id, "a-1f2e");
  });
});

describe("an adopted object", () => {
  function finish(...managedFields: object[]) {
    const [adopted] = settle(object("a", { name: "a" })).added;
    const metadata = { name: "a", namespace: "default", managedFields };
    return finishAdoptions([provider, { ...adopted!, outputs: { ...adopted!.outputs, metadata } }]).slice(1);
  }
  const applied = (manager: string, ...fields: string[]) => ({ manager, operation: "Apply", fieldsV1: fields });

  it("gets the field manager that created it, and is applied again", () => {
    const [settled] = finish(applied("pulumi-kubernetes-2", "a"), applied("pulumi-kubernetes-1", "b", "c"));
    assert.deepEqual(
      [settled!.outputs!.__fieldManager, settled!.id, settled!.initErrors!.length],
      ["pulumi-kubernetes-1", "default/a", 1],
    );
    assert.ok(!isUnread(settled!));
  });

  it("is let go if Pulumi has never applied it, so that no destroy deletes it", () => {
    assert.deepEqual(finish(applied("kubectl", "a")), []);
  });
});
