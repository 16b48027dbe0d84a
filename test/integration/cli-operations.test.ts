// The real CLI against a real hub and its agents. SIMULATED: Pulumi, and the agents' look-ups of sources.
import assert from "node:assert/strict";
import { devNull } from "node:os";
import path from "node:path";
import { after, it, type TestContext } from "node:test";
import { execa } from "execa";
import { entryPoint } from "../../lib/platform/installation.ts";
import { ensureTools } from "../../lib/tools/tools.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { runCli } from "../support/lab.ts";
import { folderWith, loadText, programYaml, stackYaml } from "../support/manifest-files.ts";
import { customer, pinnedSet, pulumiStack } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

async function startFleet(t: TestContext, files: Record<string, string> = {}) {
  const fleet = await TestFleet.start(t, redis.url, { eu1: "eu", us1: "us" });
  const [cwd, env] = [folderWith(t, files), { STACKFLEET_CONFIG: path.join(fleet.dir, "config.yaml") }];
  const exits = async (exitCode: number, command: string, input?: string) => {
    const result = await runCli(command.split(" "), { cwd, env, input });
    assert.equal(result.exitCode, exitCode, `${command}: ${result.stderr}`);
    return result;
  };
  const json = async (command: string, input?: string): Promise<unknown> =>
    JSON.parse((await exits(0, `${command} -o json`, input)).stdout);
  return { fleet, env, exits, json };
}

it("applies and deletes a file of the operator's, and keeps its other kinds from the hub", async (t) => {
  const secret = "apiVersion: v1\nkind: Secret\nmetadata: { name: token }\nstringData: { token: hunter2 }\n";
  const stack = stackYaml("name: app", "workspaceReclaimPolicy: Delete\n  destroyOnFinalize: true");
  const { fleet, exits, json } = await startFleet(t, {
    "app.yaml": [secret, stack, programYaml("name: hello")].join("---\n"),
  });
  assert.match((await exits(2, "apply -f app.yaml")).stderr, /^app.yaml:8:1: metadata: a Stack needs a cluster/m);

  const { stdout, stderr } = await exits(0, "apply -f app.yaml -n team --cluster eu1 --wait");
  assert.equal(stdout, "stack/team.app/eu1 created (revision 1)\nprogram/team.hello created");
  assert.match(
    stderr,
    /^warning: app.yaml:1:1: Secret "token" is skipped.*\nwarning: app.yaml:12:3: spec.workspaceRec/,
  );
  assert.deepEqual(fleet.world.takeRuns(), ["team.app/eu1"]);
  assert.doesNotMatch(await fleet.everythingInRedis(), /hunter2/);
  assert.deepEqual(await json("apply -f app.yaml -n team --cluster us1 --wait"), [
    { set: "team.app@us1", revision: 1 },
  ]);
  assert.match((await exits(0, "get stacks --set team.app@us1")).stdout, /^ID.*\nteam.app\/us1 +us1 +Ready.*$/);

  assert.match((await exits(2, "delete -f app.yaml -n team")).stderr, /on several clusters/);
  assert.deepEqual(await json("delete -f app.yaml -n team --cluster us1 --orphan --wait"), {
    destroyed: 0,
    orphaned: 1,
  });
  assert.deepEqual(await json("delete -f app.yaml -n team --wait"), { destroyed: 1, orphaned: 0 });
  assert.deepEqual([[...fleet.world.deployed.keys()], await fleet.stacks()], [["team.app/us1"], []]);
  assert.match((await exits(2, "delete program/team.hello")).stderr, /there is no program\/team.hello/);
});

it("reads the values of a Stack as the real kubectl does", async () => {
  const spellings =
    `yes yEs Y n Off TRUE tRue ~ 0644 089 0O17 -0644 0X1f -0b11 0xFFFFFFFFFFFFFFFFFF 0x 0o8 1_000 _1 1_ ._5
    1.10 1. -.5 1E+3 1e 1e999 +1 00 12:30 2026-01-01 2026-01-01T10:00:00Z 1.2.3 123e4567 '0644' "on"`.split(/\s+/);
  const input = stackYaml("name: app", `config:\n    values:${spellings.map((text) => `\n    - ${text}`).join("")}`);
  const { kubectl } = (await ensureTools(["kubectl"])).executables;
  const args = ["label", "--local", "-f", "-", "a=b", "-o", "jsonpath={.spec}"];
  const { stdout } = await execa(kubectl, args, { input, env: { KUBECONFIG: devNull } });
  assert.deepEqual((await loadText(input)).specs, [JSON.parse(stdout)]);
});

it("waits for a source that only takes time, and fails on one that is missing", async (t) => {
  const { fleet, exits } = await startFleet(t);
  const missing = await exits(1, "apply -f - --cluster eu1 --wait", stackYaml("name: app"));
  assert.match(missing.stderr, /no Program default.hello/);

  await fleet.stopAgent("eu1");
  const sourceRef = { apiVersion: "source.toolkit.fluxcd.io/v1", kind: "GitRepository", name: "app" };
  const input = JSON.stringify([
    pulumiStack("flux", { fluxSource: { sourceRef } }),
    pulumiStack("git", { projectRepo: "https://git.example.com/app.git", branch: "main", gitAuthSecret: "git" }),
  ]);
  const { stderr } = await exits(3, "apply -f - --cluster eu1 --timeout 0", input);
  assert.match(stderr, /Timed out.* not pinned yet.\n.*default.flux.*is connected.\n.*default.git.*is connected/);

  const waiting = exits(0, "apply -f - --cluster eu1 --wait", input.replace('"stack":"flux"', '"stack":"next"'));
  await eventually(async () => assert.match(JSON.stringify(await fleet.api.listSets({})), /next/));
  await fleet.startAgent("eu1");
  await eventually(async () => {
    // In place of the poll that would come within a minute.
    await Promise.all(["set default.flux@eu1", "git.example.com/app"].map((target) => fleet.main.hub.pollNow(target)));
    assert.equal(fleet.world.deployed.size, 2);
  });
  assert.match((await waiting).stderr, /2 of 2 stacks ready$/);
});

it("reconciles, cancels and shows the runs of a stack", async (t) => {
  const { fleet, exits, json } = await startFleet(t);
  await fleet.deploy(customer("acme", ["eu", "us"]), pinnedSet("shop"));
  const id = "shop/acme/eu";
  await Promise.all([exits(1, `cancel ${id}`), exits(2, "reconcile"), exits(2, "reconcile shop/acme/ap")]);

  fleet.world.takeRuns();
  const finish = fleet.world.hold(id);
  assert.deepEqual(await json(`reconcile ${id}`), { stacks: 1 });
  await fleet.shows([`${id} eu1 Running`], { ids: [id] });
  assert.match((await exits(3, "wait --timeout 0")).stderr, /^shop\/acme\/eu is Running \(up, begun \w+ ago\)$/m);
  assert.deepEqual(await json(`cancel ${id}`), { id, cancelled: true });
  await fleet.shows([`${id} eu1 Stalled Cancelled`], { ids: [id] });
  finish();
  assert.equal((await exits(0, "reconcile --phase Stalled --wait")).stdout, "1 stack to run");
  assert.deepEqual(fleet.world.takeRuns(), [id, id]);

  const [runs, table, state] = await Promise.all([
    json(`history ${id}`) as Promise<{ result: string; reason: string | null }[]>,
    exits(0, `history ${id}`),
    exits(0, `state export ${id}`),
  ]);
  assert.deepEqual(
    runs.map(({ result, reason }) => `${result} ${reason}`),
    ["succeeded null", "failed Cancelled", "succeeded null"],
  );
  assert.match(table.stdout, /^RUN +STARTED.*\n.* up +succeeded.*\n.* up +failed.*Cancelled\n.*$/);
  assert.equal(state.stdout, '{"simulated":"shop.acme.eu"}');
});

it("shows a lock, and removes it only on a yes", async (t) => {
  const { fleet, env, exits, json } = await startFleet(t);
  await fleet.deploy(customer("acme", ["eu"]), pinnedSet("shop"));
  const id = "shop/acme/eu";
  const unlock = t.mock.method(fleet.agents.get("eu1")!.scheduler, "unlock");
  const removals = () => unlock.mock.calls.filter(({ arguments: [, confirmed] }) => confirmed !== undefined).length;

  assert.match(
    (await exits(2, `unlock ${id}`)).stderr,
    /is locked: a simulated lock\n.*\nerror: The lock stays.*--yes/,
  );
  // The two properties that make the CLI ask, on pipes.
  const terminal = "data:text/javascript,process.stdin.isTTY=process.stderr.isTTY=true";
  const answer = (input: string) =>
    execa(process.execPath, ["--import", terminal, entryPoint("cli/main"), "unlock", id], {
      env: { ...env, STACKFLEET_CONTEXT: "" },
      input,
      reject: false,
    });
  assert.deepEqual([(await answer("\n")).exitCode, removals()], [1, 0]);
  assert.deepEqual([(await answer("y\n")).exitCode, removals()], [0, 1]);
  assert.deepEqual(await json(`unlock ${id} --yes`), { id, unlocked: true, lock: "a simulated lock" });

  unlock.mock.mockImplementation((_uid, confirmed) => Promise.resolve(confirmed ? "a newer lock" : "a lock"));
  assert.match((await exits(1, `unlock ${id} --yes`)).stderr, /still locked.*\na newer lock$/);
  unlock.mock.mockImplementation(() => Promise.resolve(""));
  assert.equal((await exits(0, `unlock ${id}`)).stdout, `${id} is not locked.`);
});

it("sets a fleet secret from a file or a pipe, and deletes it once nothing uses it", async (t) => {
  const { fleet, exits, json } = await startFleet(t, { "key.txt": "one\n" });
  const [created, spaced] = await Promise.all([
    exits(0, "secret set key --from-file key.txt"),
    exits(0, "secret set spaced --from-file - --wait", "one \n"),
  ]);
  assert.deepEqual([created.stdout, created.stderr], ["secret/key created", ""]);
  assert.match(spaced.stderr, /^warning: .*spaces.*part of the secret/);
  const secretsRef = { key: { type: "FleetSecret", fleetSecret: { name: "key" } } };
  await fleet.deploy(customer("acme", ["eu"]), pinnedSet("shop", { secretsRef }));
  await Promise.all([exits(2, "secret set key --from-file -", ""), exits(2, "secret delete key")]);
  assert.deepEqual(await json("secret set key --from-file - --wait", "two"), { name: "key", action: "changed" });
  assert.deepEqual(
    fleet.world.runs.map(({ spec }) => spec.secretsRef?.key?.literal?.value),
    ["one", "two"],
  );
  await fleet.deploy(pinnedSet("shop"));
  assert.deepEqual(await json("secret delete key"), { name: "key", action: "deleted" });
});

it("plans, applies a commit with no rollout, and asks before it removes many stacks", async (t) => {
  const customers = Array.from({ length: 6 }, (_, index) => customer(`c${index}`, ["eu", "us"]));
  const shop = (spec = {}) => pinnedSet("shop", { config: { web: 2 }, secrets: { key: "canary-2" } }, spec);
  const { fleet, env, exits } = await startFleet(t, { "shop.json": JSON.stringify(shop()) });
  await fleet.deploy(...customers, pinnedSet("shop", { config: { web: 1 }, secrets: { key: "canary-1" } }));
  const wave = (region: string) => [
    `  Wave ${region}`,
    `    change 6 stacks (revision 2): shop/c0/${region}, shop/c1/${region}, shop/c2/${region} and 3 more`,
    "      ~ config.web: 1 -> 2",
    "      ~ secrets.key: a secret changes",
  ];
  assert.deepEqual((await exits(6, "plan -f shop.json --region eu --exit-code")).stdout.split("\n"), [
    ...["set/shop changed (revision 2)", "", "Set shop", ...wave("eu"), ...wave("us"), "", "Preview"],
    "  6 stacks: update ConfigMap web-${customer}-*",
    "    in shop/c0/eu, shop/c1/eu, shop/c2/eu and 3 more",
    ...["", "Plan: 0 to add, 12 to change, 0 to retire."],
  ]);

  assert.match((await exits(0, "plan -f shop.json --region ue")).stderr, /^warning: Nothing was previewed/);
  const unread = execa(process.execPath, [entryPoint("cli/main"), "plan", "-f", "-", "--customer", "c0"], {
    env: { ...env, STACKFLEET_CONTEXT: "" },
    input: JSON.stringify(pinnedSet("shop", { config: { fail: true } })),
    reject: false,
  });
  unread.stdout.destroy();
  assert.equal((await unread).exitCode, 1, "a preview has failed, though nobody reads the plan");

  const commit = "b".repeat(40);
  const { stderr } = await exits(0, `apply -f shop.json --commit shop=${commit} --no-rollout`);
  assert.equal(stderr, 'set/shop: Revision 2 waits for "stackfleet rollout start shop".');
  assert.equal((await fleet.api.listSets({})).sets[0]?.commit, commit);
  const again = await exits(0, `plan -f shop.json --commit shop=${commit} --exit-code -o json`);
  assert.deepEqual((JSON.parse(again.stdout) as { summary: unknown }).summary, {
    add: 0,
    change: 0,
    retire: 0,
    hold: 0,
  });

  const nowhere = JSON.stringify(shop({ regions: ["ap"] }));
  assert.match((await exits(2, "apply -f -", nowhere)).stderr, /retire 12 stacks .* Nothing was changed. Add --yes/);
  await exits(0, "apply -f - --yes", nowhere);

  // The two properties that make the CLI ask, on pipes. Two more stacks are retired while the person thinks.
  const terminal = "data:text/javascript,process.stdin.isTTY=process.stderr.isTTY=true";
  const pruning = execa(process.execPath, ["--import", terminal, entryPoint("cli/main"), "prune", "--destroy"], {
    env: { ...env, STACKFLEET_CONTEXT: "" },
    reject: false,
    cancelSignal: t.signal,
  });
  let asked = "";
  pruning.stderr.on("data", (text: Buffer) => (asked += text.toString()));
  const question = (pattern: RegExp) => eventually(() => assert.match(asked, pattern));
  await question(/^Destroy the Retired stacks/);
  pruning.stdin.write("y\n");
  await question(/destroy 12 stacks .* Go on\? \[y\/N\] $/);
  await fleet.deploy(pinnedSet("mail", {}, { customers: ["c0"] }));
  await fleet.apply(pinnedSet("mail", {}, { regions: ["ap"] }));
  pruning.stdin.write("y\n");
  await question(/destroy 14 stacks .* more than the 12 confirmed/);
  pruning.stdin.end("n\n");
  assert.equal((await pruning).exitCode, 1);
  assert.equal((await fleet.stacks({ phases: ["Retired"] })).length, 14);
});
