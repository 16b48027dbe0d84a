import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { HERE } from "../../agent/checks/places.ts";
import type { Plan } from "../../agent/checks/plan.ts";
import { isManagedByProgram } from "../../agent/namespaces/ensure.ts";
import { findHindrance, type Occupants } from "../../agent/namespaces/hindrances.ts";
import { Orphans } from "../../agent/namespaces/orphans.ts";
import type { StateResource } from "../../agent/run/resources.ts";
import type { Member } from "../../agent/schedule/runner.ts";
import type { Assignment, Goal, Intent } from "../../lib/model/intent.ts";
import type { Report } from "../../lib/model/report.ts";
import { folderWith } from "../support/manifest-files.ts";

function assignment(id: string, goal: Goal, intent: Partial<Intent> = {}): Assignment {
  const whole: Intent = { pulumiStack: id, source: { kind: "archive", digest: "" }, spec: {}, ...intent };
  return { uid: id, id, tag: "", goal, serial: 1, digest: "", intent: whole, deployed: true };
}

describe("a namespace that the program has", () => {
  const type = "kubernetes:core/v1:Namespace";
  const namespace = (name: string, rest: Partial<StateResource> = {}): StateResource => ({
    ...{ urn: `urn:pulumi:s::p::${type}::ns`, type, custom: true, inputs: { metadata: { name } } },
    ...rest,
  });
  const planOf = (op: string, resource: StateResource, place = HERE): Plan => ({
    steps: [{ op, urn: resource.urn, type, [op === "delete" ? "old" : "new"]: resource }],
    placeBefore: () => place,
    placeAfter: () => place,
  });

  it("is left to it if it creates or holds that very one", () => {
    assert.equal(isManagedByProgram("acme", [], planOf("create", namespace("acme"))), true);
    assert.equal(isManagedByProgram("acme", [namespace("acme")], undefined), true);
    assert.equal(isManagedByProgram("acme", [], planOf("create", namespace("other"))), false);
    assert.equal(isManagedByProgram("acme", [], planOf("create", namespace("acme"), "https://elsewhere")), false);
    assert.equal(isManagedByProgram("acme", [], planOf("read", namespace("acme", { external: true }))), false);
  });

  it("is not deleted by taking it out of the program, unless it is retained", () => {
    assert.throws(() => isManagedByProgram("acme", [], planOf("delete", namespace("acme"))), /retainOnDelete/);
    assert.equal(isManagedByProgram("acme", [], planOf("delete", namespace("acme", { retainOnDelete: true }))), false);
  });
});

describe("what keeps a namespace on the agent", () => {
  const named = { naming: { namespace: "acme" } };
  interface Case {
    stacks?: Assignment[];
    ended?: true;
    claimants?: string[];
    unreadable?: string[];
    own?: string[];
    isStandby?: true;
  }
  const cases: [string, Case, RegExp][] = [
    ["nothing, for a stack elsewhere", { stacks: [assignment("a", "up")] }, /^$/],
    ["nothing, for a stack that is gone", { stacks: [assignment("a", "destroy", named)], ended: true }, /^$/],
    ["being the agent's own", { own: ["acme"] }, /^Kept: .*agent's own/],
    ["a stack that names it", { stacks: [assignment("a", "up", named)] }, /^Kept: Stack a /],
    ["a stack's references", { stacks: [assignment("a", "up", { namespace: "acme" })] }, /^Kept: Stack a /],
    ["a stack's objects", { stacks: [assignment("a", "up")], claimants: ["a"] }, /^Kept: Stack a /],
    ["a destroy, for now", { stacks: [assignment("a", "destroy")], claimants: ["a"] }, /^Deleting: .* a is destroyed/],
    ["a state that cannot be read, for now", { unreadable: ["a"] }, /^Deleting: The state of a /],
    ["another agent's Lease, for now", { isStandby: true }, /^Deleting: .*Lease/],
  ];
  for (const [name, { stacks = [], ended, claimants = [], unreadable = [], own = [], isStandby }, expected] of cases) {
    it(name, async () => {
      const occupants: Occupants = {
        own,
        stacks: {
          uids: () => stacks.map(({ uid }) => uid),
          assignment: (wanted) => stacks.find(({ uid }) => uid === wanted),
          report: () => ({ phase: ended ? "Deleted" : "Ready" }) as Report,
        },
        ownership: { survey: () => Promise.resolve(unreadable), claimantsIn: () => claimants },
        orphans: { oneIn: () => undefined },
        isLeading: () => !isStandby,
      };
      const found = await findHindrance(occupants, "acme");
      assert.match(found ? `${found.state}: ${found.message}` : "", expected);
    });
  }
});

it("remembers an orphan's objects over a restart, until a stack on the same state is destroyed", async (test) => {
  const dir = folderWith(test, {});
  const member = (goal: Goal, stack: string, destroy?: "emptied"): Member => ({
    assignment: assignment("db/acme/eu", goal),
    binding: { clusterUid: "uid", backend: "s3://state", project: "db", stack },
    history: { touched: true, deployed: true, destroy },
  });
  const claim = (namespace: string, place = HERE) => ({
    apiVersion: "v1",
    kind: "Secret",
    name: "a",
    namespace,
    place,
  });
  const first = await Orphans.open(dir);
  await first.note(member("orphan", "one"), [claim("acme"), claim("remote", "https://elsewhere")]);
  await first.note(member("up", "handed-over"), [claim("live")]);

  const orphans = await Orphans.open(dir);
  await orphans.note(member("destroy", "another", "emptied"), []);
  await orphans.note(member("destroy", "one"), []);
  assert.deepEqual(
    ["acme", "remote", "live"].map((name) => orphans.oneIn(name)),
    ["db/acme/eu", undefined, undefined],
  );
  await orphans.note(member("destroy", "one", "emptied"), []);
  assert.equal((await Orphans.open(dir)).oneIn("acme"), undefined);
});
