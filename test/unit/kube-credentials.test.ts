// The API server is simulated, by one that answers with what it was sent.
import assert from "node:assert/strict";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { after, it } from "node:test";
import type { TLSSocket } from "node:tls";
import { KubeClient } from "../../lib/kube/client.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { createAuthority, fingerprintOf, generatePrivateKey, keyPairOf } from "../../lib/platform/certificates.ts";
import { validity, x509 } from "../../lib/platform/certificates.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";

const key = generatePrivateKey();
const serving = await x509.X509CertificateGenerator.createSelfSigned({
  ...validity(3_600_000),
  name: "CN=server",
  keys: keyPairOf(key),
  extensions: [new x509.SubjectAlternativeNameExtension([{ type: "ip", value: "127.0.0.1" }])],
});
const [cert, own] = [serving.toString("pem"), await createAuthority()];
const server = createServer(
  { key, cert, requestCert: true, rejectUnauthorized: false },
  ({ headers, socket }, reply) => {
    const peer = (socket as TLSSocket).getPeerX509Certificate();
    const { authorization, "impersonate-user": as } = headers;
    reply.end(JSON.stringify({ authorization, as, peer: peer && fingerprintOf(peer.raw) }));
  },
).listen(0, "127.0.0.1");
await once(server, "listening");
const dir = await makeTemporaryFolder("credentials");
after(() => {
  server.close().closeAllConnections();
  rmSync(dir, { recursive: true });
});

const data = (text: string) => Buffer.from(text).toString("base64");
function file(name: string, text: string) {
  writeFileSync(path.join(dir, name), text);
  return path.join(dir, name);
}
function clientOf(user: JsonObject, cluster: JsonObject = { "certificate-authority-data": data(cert) }) {
  const address = `https://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const kube = new KubeClient({ name: "test", cluster: { server: address, ...cluster }, user });
  return () => kube.request("GET", "/");
}

// A field that is not plain leaves all to the library.
for (const [way, more] of Object.entries<JsonObject>({ plain: {}, "the library's": { as: "ann" } })) {
  it(`${way} credentials: tokens, certificates, their rotation, and a CA that does not fit`, async () => {
    assert.deepEqual(await clientOf({ ...more, token: "a" })(), { ...more, authorization: "Bearer a" });

    const inPod = clientOf({ ...more, tokenFile: file("token", "b\n") }, { "certificate-authority": file("ca", cert) });
    assert.deepEqual(await inPod(), { ...more, authorization: "Bearer b" });
    file("token", "c");
    assert.deepEqual(await inPod(), { ...more, authorization: "Bearer c" });

    const known = { ...more, peer: fingerprintOf(own.certificate) };
    const inline = { "client-certificate-data": data(own.certificate), "client-key-data": data(own.privateKey) };
    const files = { "client-certificate": file("cert", own.certificate), "client-key": file("key", own.privateKey) };
    for (const user of [inline, files]) assert.deepEqual(await clientOf({ ...more, ...user })(), known);

    for (const cluster of [{}, { "certificate-authority-data": data(own.certificate) }] as JsonObject[])
      await assert.rejects(clientOf({ ...more, token: "a" }, cluster)(), { status: 0, message: /certificate/ });
  });
}

it("a plugin gives the token", async () => {
  const args = [JSON.stringify({ status: { token: "d" } })];
  const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "echo", args };
  assert.deepEqual(await clientOf({ exec })(), { authorization: "Bearer d" });
});

it("plain credentials keep their connection, until a certificate is replaced", async () => {
  let connections = 0;
  server.on("secureConnection", () => connections++);
  const ask = clientOf(
    {
      "client-certificate": file("cert", own.certificate),
      "client-key": file("key", own.privateKey),
    },
    { "certificate-authority-data": data(cert), "disable-compression": true },
  );
  for (let count = 0; count < 3; count++) await ask();
  assert.equal(connections, 1);
  file("cert", cert);
  file("key", key);
  assert.deepEqual(await ask(), { peer: fingerprintOf(cert) });
});
