// Drift from the agent's monitor, over the link and through Redis, to the CLI. SIMULATED: Pulumi and the cluster.
import assert from "node:assert/strict";
import path from "node:path";
import { after, it } from "node:test";
import { TestFleet } from "../support/hub-fleet.ts";
import { runCli } from "../support/lab.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { assertDerivedDataIsExact } from "../support/recount.ts";
import { startRedis } from "../support/services.ts";
import { SimulatedObjects } from "../support/simulated-objects.ts";

const redis = await startRedis();
after(() => redis.stop());

it("shows drift, and repairs it at the applied revision while a newer one is held back", async (test) => {
  const fleet = await TestFleet.start(test, redis.url);
  const objects = (fleet.objects = new SimulatedObjects());
  await fleet.join("eu1", "eu");
  const shop = (image: number, spec: object = {}) => pinnedSet("shop", { config: { image } }, spec);
  const drifted = async () => (await fleet.stacks({ drifted: true })).map(({ id }) => id);
  const cli = async (...args: string[]) => {
    const result = await runCli(args, { env: { STACKFLEET_CONFIG: path.join(fleet.dir, "config.yaml") } });
    assert.equal(result.exitCode, 0, result.stderr);
    return result.stdout;
  };
  await fleet.deploy(customer("acme", ["eu"]), customer("globex", ["eu"]), shop(1));
  fleet.world.takeRuns();

  objects.paint("shop.acme.eu", "red");
  await eventually(async () => assert.deepEqual(await drifted(), ["shop/acme/eu"]));
  await assertDerivedDataIsExact(fleet.main.hub.store);
  const [json, table, status] = await Promise.all([
    cli("get", "stacks", "-o", "json"),
    cli("get", "stacks", "--drifted"),
    cli("status"),
  ]);
  const listed = (JSON.parse(json) as { phase: string; drifted: boolean }[]).map((one) => [one.phase, one.drifted]);
  assert.deepEqual(listed.flat(), ["Ready", true, "Ready", false]);
  assert.match(table, /^.* DRIFT .*\nshop\/acme\/eu .* drifted .*$/);
  assert.match(
    status,
    /shop\/acme\/eu +drifted +ConfigMap shop\/shop.acme.eu: data.colour was changed by kubectl-edit/,
  );
  assert.equal((await fleet.api.getStatus({})).drifted, 1);
  assert.equal((await fleet.api.getStatus({ customers: ["globex"] })).drifted, 0);

  await fleet.deploy(shop(1, { drift: { mode: "off" } }));
  await eventually(async () => assert.deepEqual([await drifted(), objects.followed], [[], []]));
  await fleet.deploy(shop(1, { drift: { mode: "report" } }));
  await eventually(async () => assert.deepEqual(await drifted(), ["shop/acme/eu"]));
  assert.deepEqual(fleet.world.takeRuns(), []);

  const release = fleet.world.hold("shop/acme/eu");
  await fleet.apply(shop(2, { drift: { mode: "repair" }, rollout: { trigger: "manual" } }));
  await eventually(async () => assert.equal((await fleet.stacks())[0]!.drift?.repair, "running"));
  objects.paint("shop.acme.eu", "blue");
  release();
  await fleet.shows(["shop/acme/eu eu1 Ready", "shop/globex/eu eu1 Ready"]);
  assert.deepEqual(await drifted(), []);
  assert.deepEqual(
    fleet.world.runs.map(({ id, config }) => [id, config.image]),
    [["shop/acme/eu", 1]],
  );
});

it("reports a retired stack's drift, and does not repair it", async (test) => {
  const fleet = await TestFleet.start(test, redis.url);
  const objects = (fleet.objects = new SimulatedObjects());
  await fleet.join("eu1", "eu");
  const shop = (customers: string[]) => pinnedSet("shop", {}, { customers, drift: { mode: "repair" } });
  await fleet.deploy(customer("acme", ["eu"]), customer("globex", ["eu"]), shop(["acme", "globex"]));
  await fleet.deploy(shop(["globex"]));
  fleet.world.takeRuns();

  fleet.world.hold("shop/globex/eu");
  for (const name of ["shop.acme.eu", "shop.globex.eu"]) objects.paint(name, "red");
  await eventually(async () => {
    const shown = (await fleet.stacks()).map(({ phase, drift }) => [phase, drift?.count, drift?.repair]);
    assert.deepEqual(shown.flat(), ["Retired", 1, undefined, "Running", 1, "running"]);
  });
  await assertDerivedDataIsExact(fleet.main.hub.store);
  assert.ok(fleet.world.runs.every(({ id }) => id === "shop/globex/eu"));
});
