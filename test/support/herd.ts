// SIMULATED: agents that say Hello and no more, each with a certificate and a TLS connection of its own.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { ChannelCredentials, createChannel, createClient, waitForChannelReady } from "nice-grpc";
import { issueAgentCertificate, requestedKey } from "../../hub/auth/authority.ts";
import { clusters } from "../../hub/store/clusters.ts";
import { changeFleet } from "../../hub/store/fleet-changes.ts";
import { createCertificateRequest, generatePrivateKey } from "../../lib/platform/certificates.ts";
import { LinkDefinition } from "../../proto/gen/stackfleet/v1/link.ts";
import { CLIENT_OPTIONS, PROTOCOL_VERSION } from "../../proto/transport.ts";
import { TestFleet } from "./hub-fleet.ts";

/** Has them all come at once, and checks that all get in and none too soon. */
export async function admitHerd(test: TestContext, redis: string, size: number, admissionRate: number) {
  const fleet = await TestFleet.start(test, redis, {}, { admissionRate });
  const { store, keyring, addresses } = fleet.main.hub;
  const names = Array.from({ length: size }, (_, index) => `c${index}`);
  await changeFleet(store, ({ transaction, note }) => {
    for (const name of names) {
      transaction.write(clusters, name, undefined, {
        name,
        region: "eu",
        labels: {},
        cordoned: false,
        identity: { enrolment: 1 },
      });
      note("cluster", name);
    }
    return Promise.resolve();
  });
  const privateKey = generatePrivateKey();
  const publicKey = await requestedKey(await createCertificateRequest(privateKey));
  const links = [];
  for (const cluster of names) {
    const certificate = await issueAgentCertificate(
      keyring.ca,
      publicKey,
      { cluster, region: "eu", enrolment: 1 },
      3_600_000,
    );
    const credentials = ChannelCredentials.createSsl(
      ...[keyring.trustedCa, privateKey, certificate].map((pem) => Buffer.from(pem)),
    );
    const channel = createChannel(addresses.agent, credentials, {
      ...CLIENT_OPTIONS,
      "grpc.use_local_subchannel_pool": 1,
    });
    test.after(() => channel.close());
    // So that the handshakes do not slow the herd down.
    await waitForChannelReady(channel, new Date(Date.now() + 60_000));
    links.push(createClient(LinkDefinition, channel));
  }

  const over: PromiseWithResolvers<void> = Promise.withResolvers();
  async function* hello() {
    yield { body: { $case: "hello", value: { protocolVersion: PROTOCOL_VERSION } } } as const;
    await over.promise;
  }
  const startedAtMs = performance.now();
  let admitted = 0;
  const streams = links.map(async (link) => {
    for await (const { body } of link.connect(hello())) {
      if (body?.$case !== "welcome") continue;
      // A slow machine only makes this truer.
      assert.ok(
        ++admitted <= admissionRate * (1.1 + (performance.now() - startedAtMs) / 1000),
        `${admitted} came too soon`,
      );
      if (admitted === names.length) over.resolve();
    }
  });
  await Promise.all(streams);
  assert.equal(admitted, names.length);
}
