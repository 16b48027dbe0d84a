import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { quote } from "../../lib/platform/quote.ts";
import { withRequest, type LabRequest } from "../../lab/request.ts";
import { newLab } from "../../lab/state.ts";
import { inheritedVariables } from "../../lab/variables.ts";

const request = (fields: Partial<LabRequest>): LabRequest => ({ clusters: [], labels: [], kubeconfigs: [], ...fields });
const empty = newLab("/lab").state;
const first = request({ clusters: [["us1", "us-east-1"]], labels: [["us1", "tier", "gold"]] });
const existing = withRequest(empty, first);

test("a lab is resumed by the same request, or by none", () => {
  assert.deepEqual(existing.clusters, { us1: { region: "us-east-1", labels: { tier: "gold" } } });
  assert.deepEqual(withRequest(existing, first), existing);
  assert.deepEqual(withRequest(existing, request({})), existing);
});

test("a new cluster joins those that exist", () => {
  const { clusters } = withRequest(existing, request({ clusters: [["constructor", "eu-west-1"]] }));
  assert.deepEqual(Object.keys(clusters), ["us1", "constructor"]);
});

for (const [what, state, fields, message] of [
  ["no cluster", empty, {}, /needs a cluster/],
  ["a name twice", empty, { clusters: [...first.clusters, ...first.clusters] }, /names us1 twice/],
  ["a label for no cluster", empty, { ...first, labels: [["eu1", "a", "b"]] }, /--label names eu1/],
  ["another region", existing, { clusters: [["us1", "eu-west-1"]] }, /us1 exists, in region us-east-1/],
  ["another label", existing, { ...first, labels: [["us1", "tier", "tin"]] }, /without the label tier=tin/],
  ["another Redis", existing, { redisUrl: "redis://127.0.0.1:1" }, /another Redis/],
] satisfies [string, unknown, Partial<LabRequest>, RegExp][]) {
  test(`a request with ${what} is refused`, () => {
    assert.throws(() => withRequest(state, request(fields)), { code: "invalid", message });
  });
}

test("a shell reads quoted text back as it was", () => {
  for (const text of ["/plain/path", "", "two words", `it's "$HOME" \`id\` \\ *`, "~", "line\nbreak"]) {
    assert.equal(execFileSync("sh", ["-c", `printf %s ${quote(text)}`], { encoding: "utf8" }), text);
  }
});

test("a lab's processes inherit nothing that points at another fleet", () => {
  const elsewhere = ["STACKFLEET_REDIS", "STACKFLEET_JOIN_TOKEN", "KUBECONFIG", "PULUMI_BACKEND_URL"];
  const kept = { HOME: "/home/a", STACKFLEET_TOOLS_DIR: "/tools" };
  const env = { ...kept, ...Object.fromEntries(elsewhere.map((name) => [name, "real"])), NO_PROXY: "example.com" };
  const unproxied = "example.com,127.0.0.1";
  assert.deepEqual(inheritedVariables(env), { ...kept, NO_PROXY: unproxied, no_proxy: unproxied });
});
