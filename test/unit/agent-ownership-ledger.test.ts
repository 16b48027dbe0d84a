import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import { describe, it } from "node:test";
import { planOf } from "../../agent/checks/plan.ts";
import { claimsOf, isSameObject, type Claim } from "../../agent/ownership/claims.ts";
import { aboutToGo, contested, ownedByOthers, writesOf } from "../../agent/ownership/conflicts.ts";
import { claimsAfter, claimsIn } from "../../agent/ownership/state-claims.ts";
import type { StateResource, Step } from "../../agent/run/resources.ts";
import type { StateSummary } from "../../agent/run/state.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { ScriptedAgent } from "../support/agent-runner.ts";
import { here, object, openOwnership, release } from "../support/claims.ts";

const SETTINGS = object("ConfigMap", "default/settings");
const WANTED = claimsOf([SETTINGS], here);
const SURROUNDINGS = { agent: { name: "none", cluster: {}, user: {} }, ambient: "", projectDir: "/" };

const namesOf = (claims: Claim[] | undefined) => claims?.map(({ name }) => name).sort();
const map = (name: string): StateResource => object("ConfigMap", `default/${name}`);
const step = (op: string, old?: StateResource, after?: StateResource): Step => {
  const { urn, type } = after ?? old!;
  return { op, urn, type, old, new: after };
};
const stateOf = (resources: StateResource[], pending: StateResource[] = []): StateSummary => {
  return { content: "resources", resources, pending, isUnsettled: false, packages: new Set() };
};

describe("claims", () => {
  it("meet by place, or else by uid", () => {
    const claim = { apiVersion: "apps/v1", kind: "Deployment", namespace: "a", name: "web" };
    const cases: [Partial<Claim>, Partial<Claim>, boolean][] = [
      [{ place: "here" }, { place: "here", apiVersion: "apps/v1beta2" }, true],
      [{ place: "here" }, { place: "here", namespace: "b" }, false],
      [{ place: "here", uid: "1" }, { place: "https://eu", uid: "2" }, false],
      [{ place: "https://a", uid: "1" }, { place: "https://b", uid: "1" }, true],
      [{ place: "here", uid: "1" }, { uid: "1" }, true],
      [{ uid: "1" }, { uid: "2" }, false],
      [{}, {}, false],
    ];
    for (const [a, b, expected] of cases) {
      assert.equal(isSameObject({ ...claim, ...a }, { ...claim, ...b }), expected, JSON.stringify([a, b]));
    }
  });

  it("come from neither a patch nor a read, but from a release's objects and an interrupted create", () => {
    const patch = { ...map("patched"), type: "kubernetes:core/v1:ConfigMapPatch" };
    const resources = [patch, { ...map("read"), external: true }, release("chart", { "ConfigMap/v1": ["part"] })];
    const creating = { ...object("ConfigMap", "", "v1", { metadata: { name: "half", namespace: "a" } }) };
    assert.deepEqual(namesOf(claimsIn(stateOf(resources, [creating]), SURROUNDINGS)), ["chart", "half", "part"]);
  });

  it("on a namespace that two stacks held already are not contested, while all others are", () => {
    const shared = claimsOf([object("Namespace", "old"), object("Namespace", "new"), SETTINGS], here);
    const held = claimsOf([object("Namespace", "old"), SETTINGS], here);
    assert.deepEqual(namesOf(contested(shared, held)), ["new", "settings"]);
  });

  it("follow an update's steps, and leave what a targeted one does not mention", () => {
    const [replaced, aliased] = [map("replaced"), map("aliased")];
    const successor = { ...replaced, id: "default/successor" };
    const state = stateOf([map("untargeted"), map("deleted"), map("vanished"), replaced, aliased]);
    const steps = [
      step("refresh", map("vanished")),
      step("create", undefined, map("created")),
      step("same", undefined, object("ConfigMap", "", "v1", { metadata: { name: "left-out", namespace: "a" } })),
      step("same", aliased, { ...aliased, urn: `${aliased.urn}-renamed` }),
      step("replace", replaced, successor),
      step("delete-replaced", replaced),
      step("delete", map("deleted")),
    ];
    assert.deepEqual(namesOf(claimsAfter(steps, state, SURROUNDINGS)), [
      "aliased",
      "created",
      "successor",
      "untargeted",
    ]);
    assert.deepEqual(namesOf(writesOf(planOf(steps, state.resources, SURROUNDINGS))), ["created", "successor"]);
    assert.equal(claimsAfter([step("create", undefined, map("[secret]"))], state, SURROUNDINGS), undefined);
  });
});

describe("the ledger", () => {
  it("gives an object to its first claimant, through later runs and a restart", async (t) => {
    const { deploy, open } = await openOwnership(t);
    await deploy("z", [SETTINGS]);
    await deploy("a", [SETTINGS]);
    await deploy("z", [map("more"), SETTINGS]);
    const { ledger } = await open();
    assert.deepEqual([ledger.ownerOf("z", WANTED[0]!), ledger.ownerOf("a", WANTED[0]!)], [undefined, "z"]);
  });

  it("names the claimants of a namespace of this cluster", async (t) => {
    const { ownership, deploy } = await openOwnership(t);
    await deploy("inside", [object("Secret", "team/a"), object("Secret", "team/b")]);
    await deploy("itself", [object("Namespace", "team")]);
    await deploy("doubtful", [object("Secret", "team/c")], "up", () => undefined);
    await deploy("abroad", [object("Secret", "team/a")], "up", () => "https://eu");
    await deploy("beside", [SETTINGS]);
    assert.deepEqual(ownership.claimantsIn("team"), ["shop/doubtful", "shop/inside", "shop/itself"]);
  });

  it("drops at a start the claims of stacks that the agent no longer holds, and what it cannot read", async (t) => {
    const { folder, deploy, open } = await openOwnership(t);
    const [kept, damaged] = [await deploy("kept", [SETTINGS]), await deploy("damaged", [SETTINGS])];
    await deploy("gone", [SETTINGS]);
    await writeFile(path.join(folder, "ownership", "damaged.json"), "{");
    const reopened = await open();
    reopened.resume([kept.member, damaged.member]);
    assert.deepEqual(reopened.ledger.holders(), ["kept"]);
  });

  it("reads the state of a stack that has no entry or whose run died, and of no other", async (t) => {
    const read: string[] = [];
    const { ownership, enter, deploy } = await openOwnership(t, ({ pulumiStack }) => {
      read.push(pulumiStack);
      return pulumiStack === "broken" ? Promise.reject(new Error("no backend")) : Promise.resolve(WANTED);
    });
    await deploy("known", [map("known")]);
    for (const uid of ["lost", "broken", "died", "running"]) enter(uid);
    enter("previewed", "up", { preview: true });
    for (const uid of ["died", "running"]) await ownership.ledger.set(uid, [], false);
    ownership.running.set("running", []);
    const unknown = await Promise.all([ownership.survey(), ownership.survey()]);
    assert.deepEqual(unknown, [["shop/broken"], ["shop/broken"]]);
    assert.deepEqual(read.sort(), ["broken", "died", "lost"]);
    assert.deepEqual(ownership.claimantsIn("default"), ["shop/died", "shop/known", "shop/lost"]);
  });

  it("stops reading when its run is cancelled, and leaves the rest to the next", async (t) => {
    const cancel = new AbortController();
    const { ownership, enter } = await openOwnership(t, (_intent, _binding, signal) => {
      cancel.abort(new Error("cancelled"));
      return signal.aborted ? Promise.reject(new Error("aborted")) : Promise.resolve(WANTED);
    });
    enter("lost");
    await assert.rejects(ownership.survey(cancel.signal), /cancelled/);
    assert.deepEqual(await ownership.survey(), []);
    assert.deepEqual(ownership.claimantsIn("default"), ["shop/lost"]);
  });
});

describe("a stack that is held up", () => {
  it("is stopped again for the same request only", async (t) => {
    const { ownership, enter, deploy } = await openOwnership(t);
    await deploy("a", [SETTINGS]);
    const task = enter("b");
    const expected = {
      reason: "NameConflict",
      message: /^shop\/b would write.*\n {2}ConfigMap default\/settings is owned by shop\/a\n/,
    };
    assert.throws(() => ownership.stopAt(task, ownedByOthers(ownership, task, WANTED, "foreseen")), expected);
    assert.throws(() => ownership.recheck(task), expected);
    assert.doesNotThrow(() => ownership.recheck({ ...task, serial: 2 }));
  });

  it("waits while another stack deletes the namespace that it would write to", async (t) => {
    const { ownership, enter } = await openOwnership(t);
    enter("a");
    const obstacle = aboutToGo(ownership, enter("b"), WANTED);
    ownership.running.set("a", claimsOf([object("Namespace", "default")], here));
    assert.match(obstacle()?.message ?? "", /^shop\/b needs Namespace default, which shop\/a is deleting/);
    ownership.running.delete("a");
    assert.equal(obstacle(), undefined);
  });

  for (const goal of ["destroy", "orphan"] as const) {
    it(`goes on at once after the owner's ${goal}`, async (t) => {
      const { ownership } = await openOwnership(t);
      const agent = await ScriptedAgent.start(t, { firstRetryMs: 600_000, ownership });
      const [owner, second] = [new AssignedStack(agent, "acme"), new AssignedStack(agent, "globex")];
      await owner.deploy();
      await ownership.ledger.set(owner.uid, WANTED, true);
      agent.check = (task) => ownership.stopAt(task, ownedByOthers(ownership, task, WANTED, "foreseen"));
      await second.bind();
      await second.reaches("Stalled", "NameConflict");
      await owner.aim(goal);
      await second.reaches("Ready");
      assert.deepEqual(ownership.claimantsIn("default"), []);
    });
  }

  it("loses its claims when another agent has taken it over", async (t) => {
    const { ownership } = await openOwnership(t);
    const agent = await ScriptedAgent.start(t, { ownership });
    const stack = new AssignedStack(agent, "acme");
    await stack.deploy();
    await ownership.ledger.set(stack.uid, WANTED, true);
    assert.deepEqual(ownership.claimantsIn("default"), ["shop/acme"]);
    agent.stacks.setLeading(false);
    await agent.stacks.dropHubStacks();
    assert.deepEqual(ownership.claimantsIn("default"), []);
  });
});
