// Sources that a real API server names. Flux's source controller is simulated: the test writes each status, and serves
// each artifact.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { gzipSync } from "node:zlib";
import { KubeClient, resourcePath } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import type { FluxRef } from "../../lib/model/source.ts";
import type { GitAccess } from "../../lib/model/template.ts";
import { CleanUp } from "../../lib/platform/clean-up.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { GitServer } from "../support/git-server.ts";
import { makeSshKey } from "../support/git.ts";
import { eventually } from "../support/poll.ts";
import { startCluster } from "../support/services.ts";
import { filesIn, openSources, tarOf, type TarEntry, type TestSources } from "../support/sources.ts";

const GROUP = "source.toolkit.fluxcd.io";
const apiVersion = `${GROUP}/v1`;
const PLURALS: Record<string, string> = {
  GitRepository: "gitrepositories",
  OCIRepository: "ocirepositories",
  Bucket: "buckets",
};

const cleanUp = new CleanUp();
/** What each path answers, request by request. The last answer stays. */
const answers = new Map<string, (Buffer | number)[]>();
const downloads: string[] = [];
let kube: KubeClient, sources: TestSources, folder: string, origin: string;

before(async () => {
  const cluster = await startCluster();
  cleanUp.defer(cluster.stop);
  kube = new KubeClient(await loadKubeconfig(cluster.kubeconfig));
  await kube.request("POST", "/api/v1/namespaces", { body: { metadata: { name: "other" } } });
  for (const [kind, plural] of Object.entries(PLURALS)) {
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const versions = [{ name: "v1", served: true, storage: true, schema, subresources: { status: {} } }];
    const spec = { group: GROUP, scope: "Namespaced", names: { kind, plural }, versions };
    const body = { metadata: { name: `${plural}.${GROUP}` }, spec };
    await kube.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", { body });
  }
  await eventually(async () => {
    assert.equal((await kube.request<{ resources: [] }>("GET", `/apis/${apiVersion}`)).resources.length, 6);
  });

  const server = createServer(({ url = "" }, response) => {
    downloads.push(url);
    const queue = answers.get(url) ?? [];
    const answer = (queue.length > 1 ? queue.shift() : queue[0]) ?? 404;
    if (typeof answer === "number") response.writeHead(answer).end();
    else response.end(answer);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  folder = await makeTemporaryFolder("flux");
  cleanUp.defer(stopper(folder, () => once(server.close(), "close")));
  sources = await openSources(path.join(folder, "cache"), { kube });
});
after(() => cleanUp.run());

const pathOf = ({ kind, name }: FluxRef, namespace = "default") =>
  resourcePath(apiVersion, PLURALS[kind]!, namespace, name);
const setStatus = (ref: FluxRef, status: object) =>
  kube.request("PATCH", `${pathOf(ref)}/status`, { body: { status } });
const pin = (ref: FluxRef, namespace?: string) => sources.pin({ kind: "flux", ref }, namespace);
const fetch = (ref: FluxRef, revision: string, namespace?: string) =>
  sources.fetch({ kind: "flux", ref, revision }, {}, namespace);
const countOf = (url: string) => downloads.filter((other) => other === url).length;

async function create(name: string, kind = "GitRepository"): Promise<FluxRef> {
  const body = { apiVersion, kind, metadata: { name } };
  await kube.request("POST", resourcePath(apiVersion, PLURALS[kind]!, "default"), { body });
  return { apiVersion, kind, name };
}

/** Does what the source controller does with a new revision. */
async function publish(ref: FluxRef, revision: string, entries: TarEntry[], algorithm = "sha256") {
  const archive = gzipSync(tarOf(entries), { level: 1 });
  const hex = createHash(algorithm).update(archive).digest("hex");
  const url = `/${ref.name}/${hex}.tar.gz?signature=canary`;
  answers.set(url, [archive]);
  await setStatus(ref, { artifact: { url: origin + url, revision, digest: `${algorithm}:${hex}` } });
  return { url, archive, hex };
}

describe("a Flux source, with a simulated source controller", { concurrency: true }, () => {
  const file = (content: string | Buffer): TarEntry[] => [{ path: "app/file", content }];

  it("is of any kind, and is downloaded once per artifact", async () => {
    for (const [index, kind] of Object.keys(PLURALS).entries()) {
      const ref = await create("kinds", kind);
      const { url } = await publish(ref, `main@sha1:${index}`, file(kind), ["sha256", "sha384", "sha512"][index]);
      const revision = await pin(ref);
      const trees = [await fetch(ref, revision), await fetch(ref, revision)];
      assert.deepEqual([revision, filesIn(trees[1]!), countOf(url)], [`main@sha1:${index}`, { "app/file": kind }, 1]);
    }
  });

  it("says why it offers nothing", async () => {
    const ref = await create("unready");
    await assert.rejects(pin({ ...ref, kind: "GitRepo" }), /cluster has no kind GitRepo in .*Install Flux/);
    await assert.rejects(pin({ ...ref, apiVersion: `${GROUP}/v9` }), /cluster has no kind GitRepository in .*v9/);
    await assert.rejects(pin(ref, "other"), { message: "GitRepository other/unready does not exist. Create it." });
    await assert.rejects(pin(ref), { name: "FleetError", message: /default\/unready has no artifact yet\.$/ });
    await setStatus(ref, { conditions: [{ type: "Ready", status: "False", message: "failed to checkout" }] });
    await assert.rejects(fetch(ref, "v1"), { kind: "passing", message: /no artifact yet: failed to checkout/ });
  });

  it("is tried four times, and never unpacked with the wrong digest", async () => {
    const ref = await create("flaky");
    const { url, archive, hex } = await publish(ref, "v1", file("right"));
    answers.set(url, [gzipSync(tarOf(file("wrong")))]);
    const message = new RegExp(`^(?!.*canary).*its digest is sha256:\\w+, not the sha256:${hex}`);
    await assert.rejects(fetch(ref, "v1"), { kind: "passing", reason: "SourceUnavailable", message });
    assert.equal(countOf(url), 4);

    answers.set(url, [503, 404, archive.subarray(0, 20), archive]);
    assert.deepEqual(filesIn(await fetch(ref, "v1")), { "app/file": "right" });
  });

  it("needs a digest that can be checked, or an old Flux's checksum", async () => {
    const ref = await create("digests");
    const { hex } = await publish(ref, "v1", file("text"));
    await setStatus(ref, { artifact: { digest: `blake3:${hex}` } });
    await assert.rejects(fetch(ref, "v1"), /cannot be checked.*--artifact-digest-algo/);
    await setStatus(ref, { artifact: { digest: null } });
    await assert.rejects(fetch(ref, "v1"), /gives no digest/);
    await setStatus(ref, { artifact: { checksum: hex } });
    assert.deepEqual(filesIn(await fetch(ref, "v1")), { "app/file": "text" });
  });

  it("may not unpack to over 100 MiB, or outside its folder", async () => {
    const ref = await create("unfit");
    await publish(ref, "large", [...file("x"), { path: "zeros", content: Buffer.alloc(100 * 2 ** 20) }]);
    await assert.rejects(fetch(ref, "large"), { kind: "permanent", message: /holds more than 100 MiB/ });
    await publish(ref, "leaving", [{ path: "../file" }]);
    await assert.rejects(fetch(ref, "leaving"), { kind: "permanent", message: /outside its folder/ });
  });

  it("gives a revision that it has left from the cache alone, and only in its own namespace", async () => {
    const ref = await create("moving");
    const cacheDir = path.join(folder, "restarted");
    let own = await openSources(cacheDir, { kube });
    const fetch = (revision: string, namespace?: string) => own.fetch({ kind: "flux", ref, revision }, {}, namespace);
    await publish(ref, "v1", file("first"));
    await fetch("v1");
    await publish(ref, "v1", file("with another ignore"));
    assert.deepEqual(filesIn(await fetch("v1")), { "app/file": "with another ignore" });

    await publish(ref, "v3", file("third"));
    await assert.rejects(fetch("v2"), { kind: "passing", message: /moving is at v3, and does not serve v2/ });
    assert.deepEqual(filesIn(await fetch("v1")), { "app/file": "with another ignore" });
    await assert.rejects(fetch("v1", "other"), /other\/moving does not exist/);

    await kube.request("DELETE", pathOf(ref));
    own = await openSources(cacheDir, { kube });
    assert.deepEqual(filesIn(await fetch("v1")), { "app/file": "with another ignore" });
  });
});

describe("Git credentials in a Secret", () => {
  it("are those of the stack's own namespace, host keys included", async (t) => {
    const [key, stranger] = [makeSshKey("phrase"), makeSshKey()];
    const server = await GitServer.start({ protocol: "ssh", authorizedKeys: [key.publicKey] });
    t.after(server.close);
    const source = server.repository("shop.git").commit({ file: "private" });
    const store = (namespace: string, sshPrivateKey: string) => {
      const stringData = { sshPrivateKey, password: "phrase", known_hosts: server.knownHosts };
      const body = { metadata: { name: "git" }, stringData };
      return kube.request("POST", resourcePath("v1", "secrets", namespace), { body });
    };
    const secret = (key: string) => ({ type: "Secret", secret: { name: "git", key } }) as const;
    const sshAuth = { sshPrivateKey: secret("sshPrivateKey"), password: secret("password") };
    const ways: GitAccess[] = [{ gitAuthSecret: "git" }, { gitAuth: { sshAuth } }];
    const pin = (access: GitAccess, namespace: string) =>
      sources.pin({ kind: "git", url: source.url, ref: "main", follows: true, access }, namespace);

    await store("default", key.privateKey);
    for (const access of ways) {
      assert.equal(await pin(access, "default"), source.commit);
      assert.deepEqual(filesIn(await sources.fetch(source, access, "default")), { file: "private" });
      const message = /Secret other\/git does not exist/;
      await assert.rejects(pin(access, "other"), { name: "FleetError", message });
      await assert.rejects(sources.fetch(source, access, "other"), { reason: "ReferenceUnavailable", message });
    }
    await store("other", stranger.privateKey);
    await assert.rejects(sources.fetch(source, ways[0], "other"), /the server refused the SSH key/);
  });
});
