import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { Claims } from "../../agent/schedule/claims.ts";
import { newRecord } from "../../agent/schedule/record.ts";
import type { FirstNames } from "../../hub/plan/first-names.ts";
import { renamedStack } from "../../hub/plan/renames.ts";
import { renderIntent } from "../../hub/plan/render.ts";
import { assignmentOf, type Stack } from "../../hub/plan/stack.ts";
import type { JsonObject } from "../../lib/model/json.ts";

const customer = { name: "inc", labels: {}, regions: ["eu"], homeRegion: "eu", config: {}, clusters: {} };

function intentOf(template: JsonObject, firstNames: FirstNames) {
  const spec = {
    per: "customer-region" as const,
    template: { projectRepo: "https://git.example.com/app.git", commit: "a".repeat(40), ...template },
    naming: { namespace: "${set}-${customer}", pattern: "${customer}-${name}" },
  };
  const cluster = { name: "eu1", labels: {} };
  const site = { id: "shop2/inc/eu", set: "shop2", customer, region: "eu", cluster, firstNames };
  const inputs = { secret: () => undefined, upstream: () => ({ id: "" }) };
  const rendering = renderIntent({ set: "shop", setBorn: 1, number: 1, spec, pins: {} }, site, inputs);
  assert.ok(!rendering.refusal, rendering.refusal?.message);
  return rendering.intent;
}

const first = { set: "shop", customer: "acme" };

function stackOf(id: string, more: Partial<Stack> = {}): Stack {
  const [set = "", name] = id.split("/");
  const released = { revision: 1, serial: 1, digest: "d", intent: intentOf({}, first), needs: more.needs };
  const identity = { uid: id, id, set, setBorn: 1, customer: name, region: "eu", born: 1, touchedIn: 1 };
  return { ...identity, lifecycle: "active", slots: {}, deployed: true, released, ...more };
}

describe("the intent of a renamed stack", () => {
  it("has the first names in whatever leads to its state, and the new ones in all else", () => {
    const ref = (name: string) => ({ type: "Secret", secret: { name, key: "key" } });
    const template = (stateOf: string, rest: string) => ({
      backend: `s3://state/${stateOf}`,
      secretsProvider: `awskms://alias/${stateOf}`,
      envRefs: { PULUMI_CONFIG_PASSPHRASE: ref(stateOf), TOKEN: ref(rest) },
      config: { owner: rest },
    });
    const names = "${set}-${customer}";
    const intent = intentOf({ stack: `org/${names}`, ...template(names, names) }, first);
    assert.deepEqual(intent.spec, { ...template("shop-acme", "shop2-inc"), repoDir: undefined });
    assert.deepEqual([intent.set, intent.customer, intent.pulumiStack], ["shop2", "inc", "org/shop-acme"]);
    assert.deepEqual(intent.naming, { namespace: "shop-acme", pattern: "inc-${name}" });
  });

  it("has its default Pulumi stack by the first id, and the namespace of the customer's older stacks", () => {
    assert.equal(intentOf({}, first).pulumiStack, "shop.acme.eu");
    const later = intentOf({}, { set: "shop", customer: "inc", inNamespace: "acme" });
    assert.deepEqual([later.pulumiStack, later.naming?.namespace], ["shop.inc.eu", "shop-acme"]);
  });
});

describe("renaming a stack", () => {
  const renames = { sets: { shop: "shop2", infra: "data" }, customers: { acme: "inc" } };
  const rename = (stack: Stack) => renamedStack(stack, renames, (set) => set === "base");

  it("renames what it needs too, and changes nothing the second time", () => {
    const stack = rename(stackOf("shop/acme/eu", { needs: ["infra/acme", "base/acme"] }));
    assert.deepEqual([stack.id, stack.set, stack.setBornAs, stack.customer], ["shop2/inc/eu", "shop2", "shop", "inc"]);
    for (const needs of [stack.needs, stack.released?.needs]) assert.deepEqual(needs, ["data/inc", "base/acme"]);
    assert.deepEqual(rename(stack), stack);
  });

  it("takes no cluster for a customer, and no name for a property of every object", () => {
    assert.equal(rename(stackOf("shop/acme", { customer: undefined, cluster: "acme" })).id, "shop2/acme");
    assert.equal(rename(stackOf("constructor/constructor")).id, "constructor/constructor");
  });

  it("gives its agent the new id, and asks for no run", () => {
    const [before, after] = [stackOf("shop/acme/eu"), rename(stackOf("shop/acme/eu"))].map(assignmentOf);
    assert.notEqual(after!.tag, before!.tag);
    assert.deepEqual(after, { ...before, id: "shop2/inc/eu", tag: after!.tag });
  });

  it("moves the agent's claim from the former id to the new one", () => {
    const recordOf = (id: string) => newRecord(assignmentOf(stackOf(id))!);
    const [claims, record] = [new Claims(), recordOf("shop/acme/eu")];
    claims.hold(record);
    record.assignment = { ...record.assignment, id: "shop/inc/eu" };
    claims.follow(record, "shop/acme/eu");
    assert.equal(claims.rivalOf(recordOf("shop/acme/eu"), undefined), undefined);
    assert.equal(claims.rivalOf(recordOf("shop/inc/eu"), undefined), record);
  });
});
