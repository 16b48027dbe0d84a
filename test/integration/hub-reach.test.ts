// How agents and the CLI find a hub, and keep one. Real Redis, TLS and TCP. SIMULATED: Pulumi.
import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import { after, describe, it } from "node:test";
import { connectivityState } from "@grpc/grpc-js";
import { ChannelCredentials } from "nice-grpc";
import { stringify } from "yaml";
import { readIdentity } from "../../agent/link/identity.ts";
import { connections } from "../../hub/store/clusters.ts";
import { formatJoinToken, parseJoinToken } from "../../lib/model/join-token.ts";
import { readHubContext } from "../../lib/platform/client-config.ts";
import { createKeySet, readKeyFile, rewriteKeyFile } from "../../lib/platform/key-file.ts";
import { reservePort } from "../../lib/platform/ports.ts";
import { GuidanceDefinition } from "../../proto/gen/stackfleet/v1/enrolment.ts";
import { HubChannel } from "../../proto/hub-channel.ts";
import { startPassthrough } from "../support/balancer.ts";
import { admitHerd } from "../support/herd.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { runCli } from "../support/lab.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";
import { startProxy } from "../support/silent-proxy.ts";

const redis = await startRedis();
after(() => redis.stop());

const local = (...ports: number[]) => ports.map((port) => `127.0.0.1:${port}`).join();
const reservePorts = async () => ({ apiPort: await reservePort(), agentPort: await reservePort() });

describe("the way to the hubs", { concurrency: true }, () => {
  it("leads an agent to whichever is up, when it joins and when its hub stops", async (test) => {
    const [first, second] = [await reservePorts(), await reservePorts()];
    const fleet = await TestFleet.start(test, redis.url, {}, first);
    const addresses = {
      apiAddress: local(first.apiPort, second.apiPort),
      agentAddress: local(first.agentPort, second.agentPort),
    };
    const other = await fleet.startHub({ ...second, agentAddress: addresses.agentAddress });
    const { token: own } = await other.api.createJoinToken({ cluster: "eu1", region: "eu" });
    const token = formatJoinToken({ ...parseJoinToken(own), address: addresses.apiAddress });
    await fleet.main.stop();
    fleet.main = other;
    await fleet.startAgent("eu1", { joinToken: token });
    await fleet.deploy(customer("acme", ["eu"]), pinnedSet("shop"));

    const release = fleet.world.hold("shop/acme/eu");
    const scope = await fleet.apply(pinnedSet("shop", { config: { image: "2" } }));
    await fleet.shows(["shop/acme/eu eu1 Running"]);
    fleet.main = await fleet.startHub({ agentAddress: addresses.agentAddress });
    await other.stop();
    release();
    await fleet.done(scope);
    assert.deepEqual(fleet.world.takeRuns(), ["shop/acme/eu", "shop/acme/eu"], "invariant 3");
  });

  it("leads through an ingress that passes TLS through, and goes by the name that is dialled", async (test) => {
    const ports = await reservePorts();
    const apiAddress = await startPassthrough(test, "localhost", ports.apiPort);
    const agentAddress = await startPassthrough(test, "localhost", ports.agentPort);
    const fleet = await TestFleet.start(test, redis.url, {}, { ...ports, apiAddress, agentAddress });
    const env = { STACKFLEET_CONFIG: path.join(fleet.dir, "config.yaml") };
    const { stdout } = await runCli(["cluster", "token", "eu1", "--region", "eu", "-o", "json"], { env });
    await fleet.startAgent("eu1", { joinToken: (JSON.parse(stdout) as { token: string }).token });
    await eventually(async () =>
      assert.match((await runCli(["get", "clusters"], { env })).stdout, /eu1 +eu +Connected/),
    );
  });

  it("leads the CLI past a hub that is down and one that is silent", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const context = await readHubContext(path.join(fleet.dir, "config.yaml"));
    const silent = await startProxy(test, context.address);
    silent.silence();
    const env = { STACKFLEET_CONFIG: path.join(fleet.dir, "several.yaml") };
    const address = [local(await reservePort()), silent.address, context.address];
    await writeFile(env.STACKFLEET_CONFIG, stringify({ contexts: [{ ...context, address }] }));
    const { exitCode, stdout, stderr } = await runCli(["get", "clusters"], { env });
    assert.equal(exitCode, 0, stderr);
    assert.match(stdout, /eu1 +eu +Connected/);
  });

  it("stays open for a call under way when later calls have moved on", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" }, { keyCheckMs: 500 });
    const { keyring, addresses } = fleet.main.hub;
    const { ca, privateKey, certificate } = (await readIdentity(fleet.agents.get("eu1")!.dataDir))!;
    const credentials = ChannelCredentials.createSsl(...[ca, privateKey, certificate].map((pem) => Buffer.from(pem)));
    // It is the next ping that ends the calls of a channel that has been closed.
    const channel = new HubChannel(() => ({
      addresses: [addresses.agent],
      credentials,
      options: { "grpc.keepalive_time_ms": 20 },
    }));
    const over = new AbortController();
    const follow = () => channel.client(GuidanceDefinition).follow({}, { signal: over.signal })[Symbol.asyncIterator]();
    const earlier = follow();
    await earlier.next();
    channel.moveOn();
    await follow().next();

    const content = await readKeyFile(keyring.file);
    await rewriteKeyFile(keyring.file, { ...content, keys: [...content.keys, await createKeySet()] });
    assert.partialDeepStrictEqual(await earlier.next(), { value: { issuer: keyring.ca.certificate } });
    over.abort();
    channel.close();
  });

  it("is not dialled again behind the caller's back, once a call has failed there", async () => {
    const [addresses, credentials] = [[local(await reservePort())], ChannelCredentials.createSsl()];
    const channel = new HubChannel(() => ({ addresses, credentials }));
    for (let tries = 0; tries < 2; tries++) {
      await assert.rejects(Array.fromAsync(channel.client(GuidanceDefinition).follow({})), /ECONNREFUSED/);
      assert.equal(channel.getConnectivityState(false), connectivityState.SHUTDOWN);
    }
  });

  it("is told to connected agents when it changes, and can be given to one that has missed that", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
    await fleet.stopAgent("us1");
    const moved = await reservePorts();
    const agentAddress = local(moved.agentPort);
    await fleet.main.stop();
    const last = await fleet.startHub({ agentAddress });
    await eventually(async () =>
      assert.match((await readIdentity(fleet.agents.get("eu1")!.dataDir))!.agentAddress, new RegExp(agentAddress)),
    );
    await last.stop();

    fleet.main = await fleet.startHub(moved);
    await fleet.startAgent("us1", { agentAddress });
    await fleet.deploy(customer("acme", ["eu", "us"]), pinnedSet("shop"));
  });

  it("is given up on both sides when it goes silent, and all converges on its return (invariants 2 and 9)", async (test) => {
    const linkTimeout = 2000;
    const fleet = await TestFleet.start(test, redis.url, {}, { linkTimeout });
    const proxy = await startProxy(test, fleet.main.hub.addresses.agent);
    const { token } = await fleet.api.createJoinToken({ cluster: "eu1", region: "eu" });
    const { link } = await fleet.startAgent("eu1", { joinToken: token, agentAddress: proxy.address, linkTimeout });
    await fleet.deploy(customer("acme", ["eu"]), pinnedSet("shop"), pinnedSet("blog", { destroyOnFinalize: true }));
    const release = fleet.world.hold("shop/acme/eu");
    const change = await fleet.apply(pinnedSet("shop", { config: { image: "2" } }));
    await eventually(() => assert.equal(fleet.world.runs.length, 3));

    proxy.silence();
    // Closed, and not just aged into silence, which needs no ping.
    const { store } = fleet.main.hub;
    await eventually(async () => assert.equal((await store.get(connections, "eu1"))?.value.isOpen, false));
    await eventually(() => assert.ok(!link.connected));
    release();
    await eventually(() => assert.deepEqual(fleet.world.deployed.get("shop/acme/eu"), { image: "2" }));
    const removal = await fleet.api.delete({ sets: ["blog"] });
    await eventually(async () => assert.match((await fleet.stacks({ sets: ["blog"] }))[0]!.phase, /Deleting|Unknown/));
    assert.ok(fleet.world.deployed.has("blog/acme/eu"));

    proxy.resume();
    await Promise.all([fleet.done(change), fleet.done(removal.scope)]);
    assert.deepEqual(fleet.world.takeRuns().slice(2), ["shop/acme/eu", "destroy blog/acme/eu"]);
    await fleet.shows(["shop/acme/eu eu1 Ready"]);
  });
});

// test/bench/herd.ts does the same with a thousand, whose certificates take too long to make here.
it("admits agents that come at once at a bounded rate, and all of them (SIMULATED agents)", async (test) => {
  await admitHerd(test, redis.url, 100, 20);
});
