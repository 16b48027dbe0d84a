import assert from "node:assert/strict";
import { describe, it, type TestContext } from "node:test";
import { isMarked, withMarks } from "../../agent/ownership/marks.ts";
import { dropsIn, judgeDestroy, judgeUpdate, type Verdict } from "../../agent/ownership/sparing.ts";
import { stakesIn } from "../../agent/ownership/stakes.ts";
import type { StateResource } from "../../agent/run/resources.ts";
import type { Goal } from "../../lib/model/intent.ts";
import { here, object, openOwnership, release } from "../support/claims.ts";

const MAP = object("ConfigMap", "default/settings");
const NAMESPACE = object("Namespace", "team");
const INSIDE = object("Secret", "team/token");
const DEFINITION = object("CustomResourceDefinition", "widgets.example.com", "apiextensions.k8s.io/v1", {
  spec: { names: { kind: "Widget" } },
});
const RELEASE = release("chart", { "ConfigMap/v1": ["settings", "more"] });

function outcomeOf({ failure, spared }: Verdict): string {
  return failure ? failure.reason : spared.size > 0 ? "spared" : "goes ahead";
}

describe("a destroy", () => {
  const cases: [string, StateResource, StateResource, Goal, string][] = [
    ["an object that is its own", MAP, INSIDE, "up", "goes ahead"],
    ["a shared object", MAP, MAP, "up", "spared"],
    ["an object that a later destroy will remove", MAP, MAP, "destroy", "spared"],
    ["an object that its program retains", { ...MAP, retainOnDelete: true }, MAP, "up", "goes ahead"],
    ["a namespace in use", NAMESPACE, INSIDE, "up", "spared"],
    ["a namespace that is being emptied", NAMESPACE, INSIDE, "destroy", "AwaitingPredecessor"],
    ["a definition in use", DEFINITION, object("Widget", "w", "example.com/v1"), "up", "spared"],
    ["a definition of another kind", DEFINITION, object("Gadget", "g", "example.com/v1"), "up", "goes ahead"],
    ["a release with a shared object", RELEASE, MAP, "up", "NameConflict"],
    ["a release whose object is being given up", RELEASE, MAP, "destroy", "AwaitingPredecessor"],
    ["a shared release", RELEASE, RELEASE, "up", "spared"],
    ["a release with a namespace in use", release("r", { "Namespace/v1": ["team"] }), INSIDE, "up", "NameConflict"],
  ];
  for (const [name, own, others, goal, expected] of cases) {
    it(`of ${name}: ${expected}`, async (t) => {
      const { ownership, deploy } = await openOwnership(t);
      const stack = await deploy("a", [own], "destroy");
      await deploy("b", [others], goal);
      assert.equal(outcomeOf(judgeDestroy(ownership, stack, stack.stakes)), expected);
    });
  }

  it("spares a namespace if the other stack's cluster is unknown, and not if it is another", async (t) => {
    const { ownership, deploy } = await openOwnership(t);
    const stack = await deploy("a", [NAMESPACE], "destroy");
    await deploy("b", [INSIDE], "up", () => undefined);
    assert.equal(outcomeOf(judgeDestroy(ownership, stack, stack.stakes)), "spared");
    await deploy("b", [INSIDE], "up", () => "https://eu");
    assert.equal(outcomeOf(judgeDestroy(ownership, stack, stack.stakes)), "goes ahead");
  });

  it("does not wait for a stack that waits for it", async (t) => {
    const { ownership, deploy } = await openOwnership(t);
    const a = await deploy("a", [NAMESPACE, object("Secret", "other/token")], "destroy");
    const b = await deploy("b", [object("Namespace", "other"), INSIDE], "destroy");
    assert.equal(outcomeOf(judgeDestroy(ownership, a, a.stakes)), "AwaitingPredecessor");
    assert.equal(outcomeOf(judgeDestroy(ownership, b, b.stakes)), "spared");
  });
});

describe("an update of a stack that shares an object", () => {
  async function judge(t: TestContext, old: StateResource, op: string | undefined, after?: StateResource) {
    const { ownership, deploy } = await openOwnership(t);
    const stack = await deploy("a", [old]);
    await deploy("b", [MAP]);
    const steps = op === undefined ? [] : [{ op, urn: old.urn, type: old.type, old, new: after }];
    const drops = dropsIn({ steps, placeBefore: here, placeAfter: here }, stack.stakes);
    return outcomeOf(judgeUpdate(ownership, stack, drops));
  }
  const operator = release("operator", { "Namespace/v1": ["default"] });
  const cases: [string, StateResource, string | undefined, StateResource | undefined, string][] = [
    ["keeps it", MAP, "update", MAP, "goes ahead"],
    ["drops it", MAP, "delete", undefined, "spared"],
    ["does not show it in the preview", MAP, undefined, undefined, "spared"],
    ["renames it", MAP, "replace", { ...MAP, id: "default/other" }, "spared"],
    ["recreates it under its name", MAP, "replace", MAP, "NameConflict"],
    ["leaves its release as it is", RELEASE, "same", RELEASE, "goes ahead"],
    ["upgrades its release, which may drop it", RELEASE, "update", RELEASE, "NameConflict"],
    ["upgrades a release that has only its namespace", operator, "update", operator, "goes ahead"],
    ["drops its release", RELEASE, "delete", undefined, "NameConflict"],
  ];
  for (const [name, old, op, after, expected] of cases) {
    it(`and ${name}: ${expected}`, async (t) => assert.equal(await judge(t, old, op, after), expected));
  }
});

describe("the marks in a state", () => {
  it("come off once nothing is shared, while a program's own retainOnDelete stays", () => {
    const own = { ...NAMESPACE, retainOnDelete: true };
    const marked = withMarks([MAP, own], () => true);
    assert.deepEqual(
      marked.map((resource) => [resource.retainOnDelete, isMarked(resource)]),
      [
        [true, true],
        [true, false],
      ],
    );
    assert.deepEqual(
      stakesIn(marked, here).map(({ claims }) => claims[0]?.name),
      ["settings"],
    );
    assert.equal(JSON.stringify(withMarks(marked, () => false)), JSON.stringify([MAP, own]));
  });
});
