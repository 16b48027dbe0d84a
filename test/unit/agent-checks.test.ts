import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { blamePattern, checkNames } from "../../agent/checks/invalid-names.ts";
import { objectionTo, renameBehindFailure, type Circumstances } from "../../agent/checks/objections.ts";
import { describeObject, objectsOf } from "../../agent/checks/objects.ts";
import { HERE, placesAmong } from "../../agent/checks/places.ts";
import { listing, planOf } from "../../agent/checks/plan.ts";
import { outlineOf } from "../../agent/run/outline.ts";
import type { ResourceFields, StateResource, Step } from "../../agent/run/resources.ts";
import { StackFailure } from "../../agent/schedule/runner.ts";
import { kubeconfigText } from "../../lib/kube/kubeconfig.ts";
import type { Intent } from "../../lib/model/intent.ts";

const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
const SECRET = { "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", ciphertext: "v1:x" };
const MAP = "kubernetes:core/v1:ConfigMap";

const configFor = (server: string, authority = "YQ==") => ({
  name: "in-cluster",
  cluster: { server, "certificate-authority-data": authority },
  user: {},
});
const agent = configFor("https://10.0.0.1");
const surroundings = { agent, ambient: kubeconfigText(agent), projectDir: "/nowhere" };

const resource = (type: string, name: string, inputs: ResourceFields, more: Partial<StateResource> = {}) => ({
  urn: `urn:pulumi:s::p::${type}::${name}`,
  type,
  custom: true,
  inputs,
  ...more,
});
const provider = (name: string, inputs: ResourceFields) => resource("pulumi:providers:kubernetes", name, inputs);
const under = (name: string) => ({ provider: `${provider(name, {}).urn}::id` });
const map = (name: string, objectName: string, more: Partial<StateResource> & { uid?: string } = {}) =>
  resource(
    MAP,
    name,
    { kind: "ConfigMap", metadata: { name: objectName, namespace: "ns" } },
    { ...under("default"), outputs: { metadata: { uid: more.uid } }, ...more },
  );
const step = (op: string, old: StateResource | null, after: StateResource | null): Step => {
  const { urn, type } = (after ?? old)!;
  return { op, urn, type, old, new: after };
};
const create = (after: StateResource) => step("create", null, after);
const remove = (old: StateResource) => step("delete", old, null);

const PROVIDERS = [
  provider("default", {}),
  provider("own", { kubeconfig: kubeconfigText(configFor("https://public.example.com")) }),
  provider("eu", { kubeconfig: kubeconfigText(configFor("https://eu.example.com", "Yg==")) }),
  provider("secret", { kubeconfig: SECRET }),
  provider("unknown", { kubeconfig: UNKNOWN }),
  provider("rendered", { renderYamlToDirectory: "out" }),
  provider("lost", { context: "absent" }),
];
const now = { source: "2", namespace: "ns", set: "shop", customer: "acme" };

function objection(steps: Step[], more: Partial<Circumstances> = {}) {
  const usual = { before: { ...now, source: "1" }, now, maxDeletes: undefined, accepted: undefined, log: () => {} };
  return objectionTo(planOf(steps, PROVIDERS, surroundings), { ...usual, ...more });
}

it("tells which cluster a provider leads to, or that it cannot", () => {
  const placeOf = placesAmong(PROVIDERS, surroundings);
  assert.deepEqual(
    PROVIDERS.map(({ urn }) => placeOf(map("a", "a", { provider: `${urn}::id` }))),
    [HERE, HERE, "https://eu.example.com", undefined, undefined, "folder out", undefined],
  );
});

it("finds the objects that a resource stands for", () => {
  const resourceNames = {
    "ConfigMap/v1": ["a", "elsewhere/b"],
    "ClusterRole.rbac.authorization.k8s.io/rbac.authorization.k8s.io/v1": ["c"],
  };
  const release = resource("kubernetes:helm.sh/v3:Release", "r", { name: "r", namespace: "ns" });
  const found = [
    { ...release, outputs: { resourceNames } },
    { ...release, outputs: { resourceNames: UNKNOWN } },
    resource(MAP, "secret name", { metadata: { name: SECRET, namespace: "ns" } }, { id: "ns/from-id" }),
    resource(MAP, "unknown name", { metadata: { name: UNKNOWN, namespace: "ns" } }),
    resource(MAP, "unknown namespace", { metadata: { name: "a", namespace: UNKNOWN } }),
    resource(`${MAP}Patch`, "patch", { kind: "ConfigMap", metadata: { name: "a" } }),
    map("read", "a", { external: true }),
  ].map((each) => objectsOf(each).map((object) => `${object.apiVersion} ${describeObject(object)}`));
  assert.deepEqual(found, [
    [
      "helm.sh/v3 Release ns/r",
      "v1 ConfigMap ns/a",
      "v1 ConfigMap elsewhere/b",
      "rbac.authorization.k8s.io/v1 ClusterRole c",
    ],
    ["helm.sh/v3 Release ns/r"],
    ["v1 ConfigMap ns/from-id"],
    [],
    [],
    [],
    [],
  ]);
});

it("gives no namespace to an object of a kind that has none, whatever its chart says", () => {
  const metadata = { name: "a", namespace: "ns" };
  const found = [
    resource("kubernetes:rbac.authorization.k8s.io/v1:ClusterRole", "r", { metadata }),
    resource(
      "kubernetes:cert-manager.io/v1:ClusterIssuer",
      "r",
      { metadata },
      { outputs: { metadata: { name: "a", uid: "1" } } },
    ),
    resource("kubernetes:postgresql.cnpg.io/v1:Cluster", "r", { metadata }),
  ].flatMap((each) => objectsOf(each).map(describeObject));
  assert.deepEqual(found, ["ClusterRole a", "ClusterIssuer a", "Cluster ns/a"]);
});

it("keeps of a resource what names its objects, and drops their content", () => {
  const data = { large: "x".repeat(1000) };
  const whole = [
    resource(MAP, "a", { kind: "ConfigMap", metadata: { name: "a", namespace: "ns", labels: data }, data }),
    resource(
      "kubernetes:helm.sh/v3:Release",
      "r",
      { name: "r", namespace: "ns", values: data },
      { outputs: { resourceNames: { "ConfigMap/v1": ["part"] }, manifest: data } },
    ),
  ];
  assert.deepEqual(whole.map(outlineOf).flatMap(objectsOf).map(describeObject), [
    "ConfigMap ns/a",
    "Release ns/r",
    "ConfigMap ns/part",
  ]);
  assert.doesNotMatch(JSON.stringify(whole.map(outlineOf)), /large/);
});

it("sees a rename behind a failed preview in what the preview did not reach", () => {
  const state = [...PROVIDERS, map("a", "x"), map("unreached", "y")];
  const judge = (steps: Step[]) => renameBehindFailure(planOf(steps, state, surroundings), state, () => {});
  assert.match(judge([create(map("b", "x"))])!.message, /live ConfigMap ns\/x,.*\n.*"b": aliases: \[\{ name: "a" \}\]/);
  assert.equal(judge([create(map("b", "z"))]), undefined);
  assert.equal(judge([step("same", map("a", "x"), map("b", "x"))]), undefined);
});

describe("an object that is deleted under one URN and declared under another", () => {
  const bucket = (name: string, inputs: ResourceFields) => resource("aws:s3/bucket:Bucket", name, inputs);
  const cases: [string, Step[], "certain" | "doubtful" | "harmless"][] = [
    ["in one cluster", [create(map("b", "x")), remove(map("a", "x"))], "certain"],
    ["by two providers of one cluster", [create(map("b", "x", under("own"))), remove(map("a", "x"))], "certain"],
    ["in two clusters", [create(map("b", "x", under("eu"))), remove(map("a", "x"))], "harmless"],
    ["in a cluster that is not known", [create(map("b", "x", under("unknown"))), remove(map("a", "x"))], "doubtful"],
    [
      "with one UID behind a secret kubeconfig",
      [create(map("b", "x", { ...under("secret"), uid: "1" })), remove(map("a", "x", { uid: "1" }))],
      "certain",
    ],
    [
      "with two UIDs behind a secret kubeconfig",
      [create(map("b", "x", { ...under("secret"), uid: "2" })), remove(map("a", "x", { uid: "1" }))],
      "harmless",
    ],
    [
      "whose dry run took another name",
      [
        create(map("b", "x", { outputs: { metadata: { name: "x7k2p", uid: "2" } } })),
        remove(map("a", "x", { uid: "1" })),
      ],
      "certain",
    ],
    ["but retained", [create(map("b", "x")), remove(map("a", "x", { retainOnDelete: true }))], "harmless"],
    ["under another name", [create(map("b", "y")), remove(map("a", "x"))], "harmless"],
    ["that was there before", [step("same", map("b", "x"), map("b", "x")), remove(map("a", "x"))], "certain"],
    ["in a replacement", [create(map("b", "x")), step("replace", map("a", "x"), map("a", "y"))], "certain"],
    ["which is its own replacement", [step("replace", map("a", "x"), map("a", "x"))], "harmless"],
    ["in a cloud", [create(bucket("b", { bucket: "x" })), remove(bucket("a", { bucket: "x" }))], "doubtful"],
    ["in a cloud, with no name", [create(bucket("b", { acl: "x" })), remove(bucket("a", { acl: "x" }))], "harmless"],
  ];
  for (const [name, steps, expected] of cases) {
    it(`${name} is ${expected}`, () => {
      const found = objection(steps);
      assert.equal(found?.reason, expected === "harmless" ? undefined : "AliasMissing");
      const afterConsent = objection(steps, { accepted: found?.objection ?? "any" });
      assert.equal(afterConsent?.reason, expected === "certain" ? "AliasMissing" : undefined);
    });
  }

  it("is to be retained where no alias fits", () => {
    const release = resource("kubernetes:helm.sh/v3:Release", "r", { name: "r", namespace: "ns" }, under("default"));
    const steps = [
      create(map("b", "x")),
      remove({ ...release, outputs: { resourceNames: { "ConfigMap/v1": ["x"] } } }),
    ];
    assert.match(objection(steps)!.message, /live ConfigMap ns\/x,.*\n.*Release "r": no alias fits.*retainOnDelete/);
  });
});

describe("a guard", () => {
  const steps = [
    remove(map("a", "a")),
    ...["create-replacement", "replace", "delete-replaced"].map((op) => step(op, map("b", "b"), map("b", "c"))),
    remove(provider("eu", {})),
    remove(resource("shop:index:Group", "g", {}, { custom: false })),
    remove(map("kept", "kept", { retainOnDelete: true })),
  ];

  it("counts deletes and replacements once each, and no provider, component or retained resource", () => {
    assert.equal(objection(steps, { maxDeletes: 2 }), undefined);
    assert.match(
      objection(steps, { maxDeletes: 1 })!.message,
      /2 resources, .* is 1\. .*\n {2}delete ConfigMap ns\/a\n {2}replace ConfigMap ns\/b$/,
    );
  });

  it("takes a consent only for the changes that were shown", () => {
    const accepted = objection(steps, { maxDeletes: 0 })!.objection;
    assert.equal(objection(steps.toReversed(), { maxDeletes: 0, accepted }), undefined);
    assert.equal(objection([...steps, remove(map("d", "d"))], { maxDeletes: 0, accepted })?.reason, "TooManyDeletes");
  });
});

it("sees a changed namespace in the plan when it has no memory of the last update", () => {
  const former = resource(MAP, "a", { metadata: { name: "a", namespace: "old" } });
  const found = objection([step("replace", former, map("a", "a"))], { before: undefined });
  assert.match(`${found?.reason} ${found?.message}`, /^NamespaceChanged .*from old to ns/);
  assert.equal(objection([step("replace", map("a", "a"), map("a", "b"))], { before: undefined }), undefined);
});

it("puts a list that is too long for a status into the log", () => {
  const lines = Array.from({ length: 30 }, (_, index) => `line ${index}`);
  let logged = "";
  assert.match(
    listing("All:", lines, (text) => (logged += text)),
    /line 24\n {2}and 5 more, which the run's log lists$/,
  );
  assert.match(logged, /line 29\n$/);
});

describe("a naming pattern", () => {
  const intent = { naming: { pattern: "${name}-acme-${hex(4)}" } } as Intent;
  const annotations = { "pulumi.com/autonamed": "true" };
  const named = (type: string, name: string) => [create(resource(type, "r", { metadata: { name, annotations } }))];

  it("must give names that are valid for their kind", () => {
    assert.throws(
      () => checkNames(named("kubernetes:core/v1:Service", "a.b"), intent),
      /Service's name has at most 63/,
    );
    assert.throws(() => checkNames(named(MAP, "A"), intent), { reason: "NameInvalid", kind: "permanent" });
    checkNames(named(MAP, "a.b"), intent);
    checkNames(named("kubernetes:rbac.authorization.k8s.io/v1:Role", "A:b"), intent);
  });

  it("is blamed only for a name that it could have made", () => {
    const refusal = (name: string) =>
      new StackFailure("own", "UpdateFailed", `metadata.name: Invalid value: "${name}": no`);
    const reasons = ["A-acme-12ab", "Fixed"].map((name) => blamePattern(refusal(name), intent).reason);
    assert.deepEqual(reasons, ["NameInvalid", "UpdateFailed"]);
  });
});
