// From a state and a live object to findings.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { HERE } from "../../agent/checks/places.ts";
import { takeBaseline } from "../../agent/drift/baseline.ts";
import { differences } from "../../agent/drift/expectation.ts";
import { parsePattern } from "../../agent/drift/ignore-changes.ts";
import { Patches } from "../../agent/drift/patches.ts";
import { differencesIn } from "../../agent/drift/refresh-preview.ts";
import type { StateResource, Step } from "../../agent/run/resources.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { OBJECT_PATCH_TYPE } from "../../lib/model/object-changes.ts";

const head = { apiVersion: "example.com/v1", kind: "Widget" };
const target = { ...head, namespace: "shop", name: "w" };
const urn = "urn:pulumi:dev::app::kubernetes:example.com/v1:Widget::w";
const FIELDS = {
  "f:size": {},
  "f:args": {},
  "f:ports": { 'k:{"port":80,"protocol":"TCP"}': { "f:port": {}, "f:name": {} } },
};

function widget(spec: JsonObject, managers: Record<string, JsonObject> = {}, metadata: JsonObject = {}) {
  const managedFields = Object.entries(managers).map(([manager, fields]) => ({
    manager,
    fieldsV1: { "f:spec": fields },
  }));
  return { ...head, metadata: { namespace: "shop", name: "w", managedFields, ...metadata }, spec };
}

const given = { size: "0.5", args: ["a", "b"], ports: [{ port: 80, name: "http" }], labels: {} };
const stored = { size: "500m", args: ["a", "b"], ports: [{ port: 80, name: "http", protocol: "TCP" }], replicas: 1 };
const owner: StateResource = {
  urn,
  type: "kubernetes:example.com/v1:Widget",
  custom: true,
  inputs: widget(given),
  outputs: widget(stored, { "pulumi-kubernetes": FIELDS }),
};
const patch: StateResource = {
  urn: "patch",
  type: OBJECT_PATCH_TYPE,
  custom: true,
  outputs: { target, created: false, fields: [{ path: ["spec", "size"], value: "2" }, { path: ["spec", "args"] }] },
};

function baselineOf(resources: StateResource[], { place = HERE, secrets = [] as string[] } = {}) {
  return takeBaseline({
    runId: "run",
    state: { resources, placeOf: () => place, isSecret: (text) => secrets.includes(text) },
    cluster: { read: () => Promise.resolve(undefined) },
    clusterUid: "uid",
    earlier: undefined,
    signal: new AbortController().signal,
  });
}

async function found(resource: StateResource, live: JsonObject | undefined, patches = new Patches()) {
  const { objects, salt } = await baselineOf([resource]);
  return differences(objects[0]!, live, { salt, patched: patches.fieldsOf(target) }).map(({ field, change, manager }) =>
    [field, change, manager].filter(Boolean).join(" "),
  );
}

describe("an object's drift", () => {
  const [port] = stored.ports;
  const cases: [string, JsonObject, string[]][] = [
    ["what the server has normalized or defaulted", {}, []],
    ["fields that the program does not set, or sets to nothing", { replicas: 9, labels: { a: "b" } }, []],
    ["another's item ahead of ours", { ports: [{ port: 9, protocol: "TCP" }, port!] }, []],
    ["a value", { size: "1" }, ["spec.size changed dana"]],
    ["a list with no keys", { args: ["b", "a"] }, ["spec.args changed dana"]],
    [
      "a field of an item",
      { ports: [{ ...port, name: "web" }] },
      ["spec.ports[port=80,protocol=TCP].name changed dana"],
    ],
    ["an item that is gone", { ports: [] }, ["spec.ports[port=80,protocol=TCP] removed"]],
  ];
  for (const [name, change, expected] of cases) {
    it(`is ${expected.length > 0 ? "" : "not "}in ${name}`, async () => {
      assert.deepEqual(await found(owner, widget({ ...stored, ...change }, { dana: FIELDS })), expected);
    });
  }

  it("is its deletion, begun or done, unless Kubernetes was asked to delete it", async () => {
    assert.deepEqual(await found(owner, undefined), ["deleted"]);
    assert.deepEqual(await found(owner, widget(stored, {}, { deletionTimestamp: "now" })), ["deleted"]);
    assert.deepEqual(await found({ ...owner, outputs: widget({ ttlSecondsAfterFinished: 0 }) }, undefined), []);
  });

  it("includes what was changed while the update waited for the object", async () => {
    const outputs = widget({ ...stored, size: "9" }, { dana: { "f:size": {} } });
    assert.deepEqual(await found({ ...owner, inputs: widget({ size: "1" }), outputs }, outputs), [
      "spec.size changed dana",
    ]);
  });

  it("is not in what a webhook has made of the write", async () => {
    const outputs = widget({ ...stored, size: "2", ports: [] }, { "pulumi-kubernetes": FIELDS });
    assert.deepEqual(await found({ ...owner, outputs }, outputs), []);
  });

  it("leaves out ignoreChanges, also within a list", async () => {
    const ignoring = { ...owner, ignoreChanges: ["spec.ports[*].name", "spec.args[1]", 'spec["size"]'] };
    const live = { size: "1", args: ["a", "c"], ports: [{ ...port, name: "web" }] };
    assert.deepEqual(await found(ignoring, widget(live)), []);
    assert.deepEqual(await found(ignoring, widget({ ...live, args: ["x", "b"] })), ["spec.args changed"]);
    assert.deepEqual(parsePattern('metadata.labels["a.b/\\"c"][0].*'), ["metadata", "labels", 'a.b/"c', "0", "*"]);
  });

  it("is the patch's, and not the owner's, in a field that a stack patches", async () => {
    const { args, ...rest } = stored;
    const live = widget({ ...rest, size: "2" }, { "stackfleet-1234": { "f:size": {} } });
    assert.deepEqual(await found(owner, live), ["spec.args removed"]);
    const patches = new Patches();
    patches.set("other", (await baselineOf([patch])).objects);
    assert.deepEqual([await found(owner, live, patches), await found(patch, live, patches)], [[], []]);

    const undone = widget({ ...stored, size: "3" }, { dana: FIELDS });
    assert.deepEqual(await found(owner, undone, patches), []);
    assert.deepEqual(await found(patch, undone, patches), ["spec.size changed dana", "spec.args changed dana"]);
  });
});

describe("a baseline", () => {
  it("has no values, no secret key of an item, and other digests for each stack", async () => {
    const spec = { size: "canary-value", users: [{ name: "canary-key" }] };
    const fields = { "f:size": {}, "f:users": { 'k:{"name":"canary-key"}': { "f:name": {} } } };
    const resource = { ...owner, inputs: widget(spec), outputs: widget(spec, { "pulumi-kubernetes": fields }) };
    const take = () => baselineOf([resource], { secrets: ["canary-key"] });
    const [one, other] = [await take(), await take()];
    assert.equal(one.objects[0]!.fields.length, 2);
    assert.doesNotMatch(JSON.stringify(one), /canary/);
    assert.notDeepEqual(one.objects, other.objects);
  });

  it("counts what no watch covers", async () => {
    const bucket = { urn: "bucket", type: "aws:s3/bucket:Bucket", custom: true };
    const resources = [owner, patch, bucket, { ...bucket, external: true }, { urn: "group", type: "my:Group" }];
    const { objects, elsewhere, others, patchedElsewhere } = await baselineOf(resources, { place: "https://other" });
    assert.deepEqual([objects, elsewhere, others, patchedElsewhere], [[], 2, 1, { [urn]: ["spec.size", "spec.args"] }]);
  });
});

it("a scheduled check counts only what the refresh adds to a plain preview", () => {
  const type = "aws:s3/bucket:Bucket";
  const step = (name: string, op: string, diffs?: string[]): Step => {
    const urn = `urn:pulumi:dev::app::${type}::${name}`;
    return { urn, type, op, diffs, new: { urn, type, custom: true } };
  };
  const steps = [step("a", "update", ["tags", "stamp"]), step("b", "create"), step("c", "refresh"), step("d", "same")];
  assert.deepEqual(
    differencesIn(steps, [step("a", "update", ["stamp"])], (text) => text).map(({ object, field, change }) => [
      object,
      field,
      change,
    ]),
    [
      [`${type} a`, "tags", "changed"],
      [`${type} b`, undefined, "deleted"],
    ],
  );
});
