// Who an agent is to its hub. Real Redis and TLS. SIMULATED: Pulumi, and the UIDs of Kubernetes clusters.
import assert from "node:assert/strict";
import { createPublicKey, X509Certificate } from "node:crypto";
import { cp } from "node:fs/promises";
import path from "node:path";
import { after, describe, it } from "node:test";
import { renew } from "../../agent/link/enrol.ts";
import { readIdentity } from "../../agent/link/identity.ts";
import { issueAgentCertificate, readAgentCertificate, requestedKey } from "../../hub/auth/authority.ts";
import { noteCertificate } from "../../hub/auth/standing.ts";
import { clusters, connections, twins } from "../../hub/store/clusters.ts";
import { readRecovery } from "../../hub/store/recovery.ts";
import { createAuthority, createCertificateRequest, generatePrivateKey } from "../../lib/platform/certificates.ts";
import { reservePort } from "../../lib/platform/ports.ts";
import { deflate } from "../../proto/blob-transfer.ts";
import { BlobsDefinition } from "../../proto/gen/stackfleet/v1/blobs.ts";
import { GuidanceDefinition } from "../../proto/gen/stackfleet/v1/enrolment.ts";
import { TrustDefinition } from "../../proto/gen/stackfleet/v1/trust.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { runCli } from "../support/lab.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";
import { startProxy } from "../support/silent-proxy.ts";

const redis = await startRedis();
after(() => redis.stop());

async function clusterOf(fleet: TestFleet, name: string) {
  return (await fleet.api.listClusters({ names: [name] })).clusters[0];
}

const folderOf = (fleet: TestFleet, name: string) => path.join(fleet.dir, "agents", name);
const identityOf = async (fleet: TestFleet, name: string) => (await readIdentity(folderOf(fleet, name)))!;
const connectionOf = async (fleet: TestFleet) => (await fleet.main.hub.store.get(connections, "eu1"))!.value;
const renewed = (identity: Parameters<typeof renew>[0]) => renew(identity, AbortSignal.timeout(60_000));
const cli = (fleet: TestFleet, command: string) =>
  runCli(command.split(" "), { env: { STACKFLEET_CONFIG: path.join(fleet.dir, "config.yaml") } });

async function identityCheck(fleet: TestFleet) {
  return (await fleet.api.diagnose({})).checks.find(({ name }) => name === "identity")?.message ?? "";
}

/** Starts another agent with a copy of eu1's identity. */
async function startCopy(fleet: TestFleet, name: string) {
  await cp(path.join(folderOf(fleet, "eu1"), "identity.json"), path.join(folderOf(fleet, name), "identity.json"));
  return fleet.startAgent(name, { clusterUid: "uid of eu1" });
}

describe("a Redis that has lost writes", { concurrency: true }, () => {
  it("learns a cluster from its certificate, in recovery", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    assert.equal(await readRecovery(fleet.main.hub.store), undefined);
    await fleet.main.stop();
    fleet.main = await fleet.startHub({ redisPrefix: `${fleet.main.hub.store.fullKey("")}wiped` });
    await eventually(async () => assert.equal((await clusterOf(fleet, "eu1"))?.connected, true));
    assert.equal((await clusterOf(fleet, "eu1"))?.region, "eu");
    assert.match((await readRecovery(fleet.main.hub.store))!.cause, /Cluster eu1 came with an enrolment/);
  });

  it("takes an enrolment that is newer than its own, and keeps the cluster's labels", async (test) => {
    const fleet = await TestFleet.start(test, redis.url);
    await fleet.join("eu1", "eu", { labels: { tier: "gold" } });
    await fleet.stopAgent("eu1");
    const { store } = fleet.main.hub;
    const record = (await store.get(clusters, "eu1"))!;
    const older = { ...record.value, identity: { enrolment: record.value.identity.enrolment - 1 } };
    await store.transact((transaction) => transaction.write(clusters, "eu1", record, older));

    const { link } = await fleet.startAgent("eu1");
    await eventually(() => assert.ok(link.connected));
    assert.deepEqual((await store.get(clusters, "eu1"))?.value, record.value);
    assert.ok(await readRecovery(store));
  });
});

describe("a certificate", { concurrency: true }, () => {
  it("is renewed, for a new key, under a run that goes on (invariant 3)", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" }, { certificateLifetime: 4000 });
    const first = await identityOf(fleet, "eu1");
    const release = fleet.world.hold("shop/acme/eu");
    const scope = await fleet.apply(customer("acme", ["eu"]), pinnedSet("shop"));
    await eventually(() => assert.equal(fleet.world.runs.length, 1));
    await eventually(() => assert.ok(new X509Certificate(first.certificate).validToDate < new Date()));
    release();
    await fleet.done(scope);
    assert.deepEqual(fleet.world.takeRuns(), ["shop/acme/eu"]);
    const latest = await identityOf(fleet, "eu1");
    assert.ok(!createPublicKey(latest.privateKey).equals(createPublicKey(first.privateKey)));
    await eventually(async () =>
      assert.ok(new Date((await clusterOf(fleet, "eu1"))!.certificateExpiresAt) > new Date()),
    );
  });

  it("ends its stream when it expires, and is renewed once the hub can be reached (invariant 9)", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, {}, { certificateLifetime: 4000 });
    const proxy = await startProxy(test, fleet.main.hub.addresses.api);
    const { token } = await fleet.api.createJoinToken({ cluster: "eu1", region: "eu" });
    const { link } = await fleet.startAgent("eu1", { joinToken: token, apiAddress: proxy.address });
    await eventually(() => assert.ok(link.connected));
    proxy.silence();
    await eventually(async () => {
      const { connected, certificateExpiresAt } = (await clusterOf(fleet, "eu1"))!;
      assert.ok(!connected && new Date(certificateExpiresAt) <= new Date());
    });
    await fleet.stopAgent("eu1");
    const scope = await fleet.apply(customer("acme", ["eu"]), pinnedSet("shop"));
    await fleet.startAgent("eu1");
    await fleet.done(scope);
  });

  it("is renewed only for its key and of this CA and, long after its expiry, only if it is the newest", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    await fleet.stopAgent("eu1");
    const { keyring, store } = fleet.main.hub;
    const identity = await identityOf(fleet, "eu1");
    await assert.rejects(renewed({ ...identity, privateKey: generatePrivateKey() }), /not signed with the key/);
    await assert.rejects(renewed({ ...identity, certificate: "none" }), /not signed with the key/);

    const name = readAgentCertificate(keyring, new X509Certificate(identity.certificate));
    const key = await requestedKey(await createCertificateRequest(identity.privateKey));
    const foreign = await issueAgentCertificate(await createAuthority(), key, name, 60_000);
    await assert.rejects(renewed({ ...identity, certificate: foreign }), /of a CA that the hub trusts/);

    const certificate = await issueAgentCertificate(keyring.ca, key, name, -31 * 86_400_000);
    const successor = new X509Certificate((await renewed({ ...identity, certificate })).certificate);
    assert.ok(successor.validToDate > new Date());
    await noteCertificate(store, readAgentCertificate(keyring, successor));
    await assert.rejects(renewed({ ...identity, certificate }), /The certificate expired on/);
  });

  it("is void once revoked, as are unused join tokens, and its stream on another hub ends", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    await fleet.deploy(customer("acme", ["eu"]), pinnedSet("shop"));
    const unused = await fleet.api.createJoinToken({ cluster: "eu1", region: "eu" });
    await fleet.startHub({ apiPort: 0, agentPort: 0 });
    assert.match((await cli(fleet, "cluster revoke eu1")).stdout, /cluster\/eu1 revoked/);
    assert.partialDeepStrictEqual(await clusterOf(fleet, "eu1"), { connected: false, revoked: true, stacks: 1 });
    await eventually(() => assert.ok(!fleet.agents.get("eu1")!.link.connected));
    assert.match(await identityCheck(fleet), /has been revoked/);

    const { link } = fleet.agents.get("eu1")!;
    await assert.rejects(link.download("0".repeat(64), AbortSignal.timeout(60_000)), /has been revoked/);
    await assert.rejects(renewed(await identityOf(fleet, "eu1")), /has been revoked/);
    await assert.rejects(fleet.startAgent("late", { joinToken: unused.token }), /made before cluster eu1 was revoked/);
    await assert.rejects(fleet.main.client(TrustDefinition).revokeCluster({ name: "eu2" }), /NOT_FOUND/);

    const { token } = await fleet.api.createJoinToken({ cluster: "eu1", region: "eu" });
    await fleet.startAgent("successor", { joinToken: token, clusterUid: "uid of eu1" });
    await eventually(async () =>
      assert.partialDeepStrictEqual(await clusterOf(fleet, "eu1"), { connected: true, revoked: false }),
    );
    assert.equal(await readRecovery(fleet.main.hub.store), undefined);
  });
});

describe("a call that is open when its agent is revoked", { concurrency: true }, () => {
  const revoke = (fleet: TestFleet) => fleet.main.client(TrustDefinition).revokeCluster({ name: "eu1" });

  for (const [what, rest] of [
    ["goes on", Buffer.from("the rest")],
    ["only ends", Buffer.alloc(0)],
  ] as const) {
    it(`stores nothing, if its upload then ${what}`, async (test) => {
      const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
      const { store } = fleet.main.hub;
      const uploads = () => store.ask((client) => client.keys(store.fullKey("chunks:*")));
      async function* chunks() {
        yield* deflate(Buffer.from("the start"));
        await eventually(async () => assert.equal((await uploads()).length, 1));
        await revoke(fleet);
        yield* deflate(rest);
      }
      await assert.rejects(fleet.agents.get("eu1")!.link.client(BlobsDefinition).put(chunks()), /has been revoked/);
      assert.deepEqual(await uploads(), []);
    });
  }

  it("ends, if it only listens, and the calls that are looked up with it go on", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { us1: "us", eu1: "eu" }, { standingCheckMs: 100 });
    const guidance = fleet.agents.get("eu1")!.link.client(GuidanceDefinition);
    const directions = guidance.follow({}, { signal: AbortSignal.timeout(20_000) })[Symbol.asyncIterator]();
    await directions.next();
    await revoke(fleet);
    await assert.rejects(directions.next(), /has been revoked/);
    await fleet.deploy(customer("globex", ["us"]), pinnedSet("shop"));
    assert.equal((await fleet.main.hub.store.get(connections, "us1"))?.value.number, 1);
  });
});

describe("two agents with one identity", { concurrency: true }, () => {
  it("leave the first connected and the second fenced, which shows, until the first has gone", async (test) => {
    const httpPort = await reservePort();
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" }, { httpPort });
    const { number } = await connectionOf(fleet);
    const { link } = await startCopy(fleet, "copy");
    await eventually(async () => assert.match((await clusterOf(fleet, "eu1"))?.twin ?? "", /^127.0.0.1:/));
    assert.equal(link.holdOn("uid of eu1"), "twin");
    assert.match(await identityCheck(fleet), /A second agent has its identity/);
    assert.match(
      await (await fetch(`http://127.0.0.1:${httpPort}/metrics`)).text(),
      /agent_twin\{cluster="eu1",region="eu"\} 1/,
    );
    await fleet.deploy(customer("acme", ["eu"]), pinnedSet("shop"));
    assert.deepEqual(
      [fleet.world.takeRuns(), (await connectionOf(fleet)).number],
      [["shop/acme/eu"], number],
      "invariant 3",
    );

    await fleet.agents.get("eu1")!.stop();
    await eventually(() => assert.ok(link.connected));
    assert.deepEqual([link.holdOn("uid of eu1"), (await clusterOf(fleet, "eu1"))?.twin], [undefined, undefined]);
  });

  it("are not seen in an agent that restarts before the hub has missed it", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    await fleet.stopAgent("eu1");
    await fleet.pretendConnected("eu1");
    const { link } = await fleet.startAgent("eu1");
    await eventually(() => assert.ok(link.connected));
    assert.equal(await fleet.main.hub.store.get(twins, "eu1"), undefined);
  });

  it("are not seen in a standby that takes the Lease from an agent which is still connected", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const former = fleet.agents.get("eu1")!.link;
    former.setHasLease(false);
    await eventually(async () => assert.ok((await connectionOf(fleet)).lacksLease));
    const { link } = await startCopy(fleet, "standby");
    await eventually(() => assert.deepEqual([link.connected, former.connected], [true, false]));
    await fleet.deploy(customer("acme", ["eu"]), pinnedSet("shop"));
    assert.deepEqual([[...fleet.agents.get("eu1")!.scheduler.uids()], former.holdOn("uid of eu1")], [[], undefined]);
    assert.equal(await fleet.main.hub.store.get(twins, "eu1"), undefined);
  });
});

describe("a cluster with another UID", { concurrency: true }, () => {
  it("is held from its enrolment on, also with a new disk, and is bound as the first once confirmed", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const confirm = () => fleet.main.client(TrustDefinition).confirmCluster({ name: "eu1" });
    await assert.rejects(confirm(), /is connected as it was/);
    await fleet.stopAgent("eu1");
    await assert.rejects(confirm(), /has not been seen with another UID/);

    const { token } = await fleet.api.createJoinToken({ cluster: "eu1", region: "eu" });
    const { link } = await fleet.startAgent("rebuilt", { joinToken: token, clusterUid: "new uid" });
    assert.deepEqual([link.holdOn("new uid"), link.boundUid], ["rebuilt", "uid of eu1"]);
    await eventually(async () => assert.match(await identityCheck(fleet), /with the UID new uid.*cluster confirm eu1/));
    assert.deepEqual(await confirm(), { uid: "new uid", stacks: 0 });
    await eventually(() => assert.ok(link.connected));
    assert.deepEqual(
      [link.holdOn("new uid"), link.boundUid, await identityCheck(fleet)],
      [undefined, "uid of eu1", ""],
    );
  });

  it("is noticed by a hub whose Redis has been wiped", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    await fleet.stopAgent("eu1");
    await fleet.main.stop();
    fleet.main = await fleet.startHub({ redisPrefix: `${fleet.main.hub.store.fullKey("")}wiped` });
    await fleet.startAgent("eu1", { clusterUid: "new uid" });
    await eventually(async () =>
      assert.partialDeepStrictEqual(await clusterOf(fleet, "eu1"), { connected: false, rebuiltUid: "new uid" }),
    );
  });
});
