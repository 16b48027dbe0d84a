// The API server is simulated here, since a real one cannot be told when to expire a version.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { it } from "node:test";
import { KubeClient } from "../../lib/kube/client.ts";
import { Mirror } from "../../lib/kube/mirror.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { eventually } from "../support/poll.ts";

const item = (name: string, resourceVersion: string, uid = name) => ({
  metadata: { namespace: "n", name, uid, resourceVersion },
});
const page = (resourceVersion: string, items: object[], next?: string) => ({
  metadata: { resourceVersion, continue: next },
  items,
});

it("a mirror pages, resumes from a bookmark, and lists again after a 404 and a 410", async (t) => {
  const script: [status: number, ...lines: object[]][] = [
    [404, {}],
    [200, page("2", [item("a", "1")], "more")],
    [200, page("2", [item("b", "2")])],
    [
      200,
      { type: "ADDED", object: item("c", "3") },
      { type: "BOOKMARK", object: { metadata: { resourceVersion: "7" } } },
    ],
    [200, { type: "ERROR", object: { code: 410, message: "too old resource version" } }],
    [200, page("9", [item("a", "1"), item("c", "8", "new-c")])],
  ];
  const asked: string[] = [];
  const server = createServer((request, response) => {
    const query = new URL(request.url!, "http://server").searchParams;
    asked.push(query.has("watch") ? `watch ${query.get("resourceVersion")}` : `list ${query.get("continue")}`);
    const [status, ...lines] = script.shift() ?? [];
    if (status) response.writeHead(status).end(lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
    else response.writeHead(200).flushHeaders();
  }).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");

  const cluster = {
    server: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    "insecure-skip-tls-verify": true,
  };
  const changes: string[] = [];
  const mirror = new Mirror({
    kube: new KubeClient({ name: "test", cluster, user: {} }),
    apiVersion: "pulumi.com/v1",
    plural: "stacks",
    onChange: ({ metadata }) => changes.push(metadata.uid),
    onListed: () => changes.push("listed"),
    log: createLogger("test", "silent"),
  });
  const stopping = new AbortController();
  const running = mirror.run(stopping.signal);
  t.after(() => (stopping.abort(), running));
  await mirror.tried;
  assert.equal(mirror.isListed, false);

  await eventually(() =>
    assert.deepEqual(asked, ["list ", "list ", "list more", "watch 2", "watch 7", "list ", "watch 9"]),
  );
  assert.deepEqual(changes, ["a", "b", "listed", "c", "b", "c", "new-c", "listed"]);
  assert.deepEqual([mirror.named("n", "b"), mirror.named("n", "c")?.metadata.uid], [undefined, "new-c"]);
});
