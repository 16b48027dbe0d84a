// When a hub has a namespace removed. Real Redis and gRPC. SIMULATED: Pulumi, and the agents' answers about namespaces.
import assert from "node:assert/strict";
import { rm } from "node:fs/promises";
import { after, describe, it, type TestContext } from "node:test";
import { deleteObjects } from "../../hub/api/delete.ts";
import { followOrders, removeNamespaces } from "../../hub/jobs/remove-namespaces.ts";
import { customerNamespaces, namespaceOrders } from "../../hub/store/namespaces.ts";
import { DeleteRequest, type DeepPartial, type NamespaceRemoval } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const acme = customer("acme", ["eu"]);
const shop = (namespace = "${customer}", spec: object = {}) =>
  pinnedSet("shop", { destroyOnFinalize: true }, { naming: { namespace }, ...spec });
const DESTROY_ACME = { customers: ["acme"], mode: "destroy" };

const linesOf = (removals: NamespaceRemoval[]) =>
  removals.map(({ cluster, namespace, state, message }) => `${cluster}/${namespace} ${state}: ${message}`);

async function deployed(test: TestContext, manifests: object[], clusters: Record<string, string> = { eu1: "eu" }) {
  const fleet = await TestFleet.start(test, redis.url, clusters);
  await fleet.deploy(...manifests);
  return {
    fleet,
    /** Waits as `--wait` does, and gives the namespaces that were kept. */
    remove: async (request: DeepPartial<DeleteRequest>) => {
      const progress = await fleet.outcome((await fleet.api.delete(request)).scope);
      assert.equal(progress.state, "done", JSON.stringify(progress));
      return linesOf(progress.namespaces);
    },
    /** What the agents have been asked to remove, once the hub has had every chance to ask. */
    asked: async () => {
      await removeNamespaces(fleet.main.hub);
      return fleet.namespaces.takeAsked();
    },
    shows: (...lines: string[]) =>
      eventually(async () => assert.deepEqual(linesOf((await fleet.api.getStatus({})).namespaces), lines)),
    /** What the sweep does every 10 seconds, until the wait is over. */
    sweepUntilDone: () =>
      eventually(async () => {
        await fleet.main.hub.wakeAllSets();
        const progress = await fleet.api.getProgress({ deletion: true, filters: [{ customers: ["acme"] }] });
        assert.equal(progress.state, "done");
        return linesOf(progress.namespaces);
      }),
  };
}

describe("a customer's namespaces", { concurrency: 3 }, () => {
  it("go with --destroy, on each cluster after all of its stacks there, and leave no record", async (test) => {
    const manifests = [customer("acme", ["eu", "us"]), customer("globex", ["eu"]), shop(), pinnedSet("db")];
    const { fleet, asked } = await deployed(test, manifests, { eu1: "eu", us1: "us" });
    await fleet.deploy(shop("${customer}-new"));
    const finishDestroy = fleet.world.hold("db/acme/eu");

    const { namespaces, scope } = await fleet.api.delete(DESTROY_ACME);
    assert.equal(namespaces, 4);
    await eventually(async () => {
      const left = (await fleet.stacks({ customers: ["acme"] })).map(({ id }) => id);
      assert.deepEqual(left, ["db/acme/eu"]);
      assert.deepEqual(linesOf((await fleet.api.getProgress(scope!)).namespaces), [
        "eu1/acme Deleting: It is removed after the customer's stacks.",
        "eu1/acme-new Deleting: It is removed after the customer's stacks.",
      ]);
    });
    assert.deepEqual(await asked(), ["us1/acme", "us1/acme-new"]);

    finishDestroy();
    await fleet.done(scope);
    assert.deepEqual(await asked(), ["eu1/acme", "eu1/acme-new"]);
    const { store } = fleet.main.hub;
    assert.deepEqual([await store.keys(customerNamespaces), await store.keys(namespaceOrders)], [[], []]);
    await assert.rejects(fleet.api.delete(DESTROY_ACME), /there is no customer\/acme/);
  });

  it("outlast a prune, a set's delete and destroyOnFinalize, and still go afterwards (invariant 1)", async (test) => {
    const { fleet, remove, asked } = await deployed(test, [customer("acme", ["eu", "us"]), shop()], {
      eu1: "eu",
      us1: "us",
    });
    await fleet.deploy(acme);
    await fleet.done((await fleet.api.prune({ mode: "destroy" })).scope);
    await remove({ sets: ["shop"], mode: "destroy" });
    await fleet.deploy(shop());
    await remove({ customers: ["acme"] });
    assert.deepEqual([await fleet.stacks(), await asked()], [[], []]);

    assert.deepEqual(await remove(DESTROY_ACME), []);
    assert.deepEqual(await asked(), ["eu1/acme", "us1/acme"]);
  });

  it("stay visible through an absent agent, a restart and a refusal, until they are gone (invariant 2)", async (test) => {
    const { fleet, remove, shows, sweepUntilDone } = await deployed(test, [acme, shop()]);
    await remove({ sets: ["shop"] });
    await fleet.stopAgent("eu1");
    const { scope } = await fleet.api.delete(DESTROY_ACME);
    await shows("eu1/acme Deleting: The agent of cluster eu1 is not connected.");
    assert.deepEqual((await fleet.api.getStatus({ regions: ["us"] })).namespaces, []);
    await fleet.restartHub();
    assert.equal((await fleet.api.getProgress(scope!)).state, "waiting");

    fleet.namespaces.answers.set("eu1/acme", { state: "Stalled", message: "Forbidden." });
    await fleet.startAgent("eu1");
    await eventually(async () => {
      await fleet.main.hub.wakeAllSets();
      assert.equal((await fleet.api.getProgress(scope!)).state, "failed");
    });
    await shows("eu1/acme Stalled: Forbidden.");

    fleet.namespaces.answers.clear();
    assert.deepEqual(await sweepUntilDone(), []);
    await shows();
  });

  it("are given up by repeating the delete with --orphan, and not by repeating it with no flag", async (test) => {
    const { fleet, remove, asked, shows } = await deployed(test, [acme, shop()]);
    await remove({ sets: ["shop"] });
    await fleet.stopAgent("eu1");
    await fleet.api.delete(DESTROY_ACME);
    await fleet.api.delete({ customers: ["acme"] });
    await shows("eu1/acme Deleting: The agent of cluster eu1 is not connected.");

    assert.deepEqual(await remove({ customers: ["acme"], mode: "orphan" }), []);
    await shows();
    const { link } = await fleet.startAgent("eu1");
    await eventually(() => assert.ok(link.connected));
    assert.deepEqual(await asked(), []);
  });

  it("are not left to an agent that has lost its stacks, and so knows of nobody's objects", async (test) => {
    const { fleet, remove, shows } = await deployed(test, [acme, shop(), pinnedSet("base", {}, { per: "cluster" })]);
    await remove({ sets: ["shop"] });
    await fleet.stopAgent("eu1");
    await rm(`${fleet.agents.get("eu1")!.dataDir}/records`, { recursive: true });
    await fleet.api.delete(DESTROY_ACME);
    const { link } = await fleet.startAgent("eu1");
    await eventually(() => assert.ok(link.connected));
    await fleet.main.hub.wakeAllSets();
    await shows("eu1/acme Deleting: The agent of cluster eu1 is still being sent its stacks.");
  });

  it("stay if the customer is created again before they go", async (test) => {
    const { fleet, remove, asked } = await deployed(test, [acme, shop()]);
    const finishDestroy = fleet.world.hold("shop/acme/eu");
    await fleet.api.delete(DESTROY_ACME);
    const scope = await fleet.apply(acme);
    finishDestroy();
    await fleet.done(scope);
    await remove({ customers: ["acme"] });
    assert.deepEqual(await asked(), []);
  });

  it("go with the last of the customers that share them", async (test) => {
    const all = ["acme", "globex", "hooli", "initech"].map((name) => customer(name, ["eu"]));
    const { remove, asked } = await deployed(test, [...all, shop("shared")]);
    assert.match((await remove(DESTROY_ACME)).join(), /^eu1\/shared Kept: Stack shop\/\w+\/eu uses it.$/);
    await remove({ sets: ["shop"] });
    assert.deepEqual(await remove({ customers: ["globex"], mode: "destroy" }), [
      "eu1/shared Kept: It is also that of customer hooli.",
    ]);
    assert.deepEqual(await asked(), []);

    assert.deepEqual(await remove({ customers: ["hooli", "initech"], mode: "destroy" }), []);
    assert.deepEqual(await asked(), ["eu1/shared"]);
  });

  it("wait for another stack in them that is being destroyed", async (test) => {
    const base = pinnedSet("base", {}, { per: "cluster", naming: { namespace: "acme" } });
    const { fleet, asked, shows } = await deployed(test, [acme, shop(), base]);
    const finishDestroy = fleet.world.hold("base/eu1");
    const { scope } = await fleet.api.delete({ ...DESTROY_ACME, sets: ["base"] });
    await shows("eu1/acme Deleting: It is removed once base/eu1 is destroyed.");
    finishDestroy();
    await fleet.done(scope);
    assert.deepEqual(await asked(), ["eu1/acme"]);
  });

  it("are not judged before every set has heard of the delete", async (test) => {
    const base = pinnedSet("base", {}, { per: "cluster", naming: { namespace: "acme" } });
    const { fleet, remove, asked } = await deployed(test, [acme, shop(), base]);
    await remove({ sets: ["shop"] });
    // SIMULATED: the sets' jobs are slower than that of the namespaces.
    const { hub } = fleet.main;
    const request = DeleteRequest.fromPartial({ ...DESTROY_ACME, sets: ["base"] });
    const { scope } = await deleteObjects({ ...hub, wakeAllSets: () => Promise.resolve() }, request, test.signal);
    await followOrders(hub);
    await hub.wakeAllSets();
    assert.deepEqual(linesOf((await fleet.outcome(scope)).namespaces), []);
    assert.deepEqual(await asked(), ["eu1/acme"]);
  });

  it("are waited for while an agent has not heard that their stack was orphaned", async (test) => {
    const { fleet, remove, shows, sweepUntilDone } = await deployed(test, [acme, shop()]);
    await fleet.stopAgent("eu1");
    await remove({ sets: ["shop"], mode: "orphan" });
    await fleet.api.delete(DESTROY_ACME);
    await shows("eu1/acme Deleting: The agent of cluster eu1 has not let go of shop/acme/eu yet.");
    assert.deepEqual(await remove({ customers: ["acme"], mode: "orphan" }), []);
    await shows();

    await fleet.api.delete(DESTROY_ACME);
    await fleet.startAgent("eu1");
    assert.deepEqual(await sweepUntilDone(), [
      "eu1/acme Kept: It holds the objects of shop/acme/eu, which was orphaned.",
    ]);
  });

  it("are not struck by an order for an earlier customer of the name that a rename gives them", async (test) => {
    const { fleet, remove, asked } = await deployed(test, [acme, shop()]);
    await remove({ sets: ["shop"] });
    // SIMULATED: an order with nothing to do, whose job is overtaken by the rename once it has found no customer.
    await fleet.main.hub.store.transact((transaction) => transaction.overwrite(namespaceOrders, "inc", 1));
    const rename = () => fleet.apply(customer("inc", ["eu"], { aliases: ["acme"] }));
    await followOrders(await fleet.hubOvertaken("find", rename));
    await rename();
    assert.deepEqual(await asked(), []);
    assert.deepEqual(await remove({ customers: ["inc"], mode: "destroy" }), []);
    assert.deepEqual(await asked(), ["eu1/acme"]);
  });

  it("are waited for under the deleted name, also once that is another's alias", async (test) => {
    const { fleet, remove } = await deployed(test, [acme, shop()]);
    await remove({ sets: ["shop"] });
    await remove({ customers: ["acme"] });
    await fleet.deploy(customer("bolt", ["eu"]));
    await fleet.deploy(customer("inc", ["eu"], { aliases: ["acme", "bolt"] }));
    fleet.namespaces.answers.set("eu1/acme", { state: "Kept", message: "It has no label." });
    assert.deepEqual(await remove(DESTROY_ACME), ["eu1/acme Kept: It has no label."]);
  });

  it("stay while they hold an orphan's objects, until its state is taken over and destroyed", async (test) => {
    const { fleet, remove, asked } = await deployed(test, [acme, shop()]);
    await remove({ sets: ["shop"], mode: "orphan" });
    const kept = ["eu1/acme Kept: It holds the objects of shop/acme/eu, which was orphaned."];
    assert.deepEqual(await remove(DESTROY_ACME), kept);

    // The same id on another state takes nothing over.
    await fleet.deploy(acme, pinnedSet("shop", { stack: "fresh" }, { naming: { namespace: "acme" } }));
    assert.deepEqual(await remove({ ...DESTROY_ACME, sets: ["shop"] }), kept);
    assert.deepEqual(await asked(), []);

    await fleet.deploy(acme, shop());
    assert.deepEqual(await remove(DESTROY_ACME), []);
    assert.deepEqual(await asked(), ["eu1/acme"]);
  });
});
