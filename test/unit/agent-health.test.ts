// The scheduler and its disk, the checks and their HTTP are real. SIMULATED: Pulumi, Prometheus and the API server.
import assert from "node:assert/strict";
import dns from "node:dns";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { describe, it, type TestContext } from "node:test";
import type { Claim } from "../../agent/ownership/claims.ts";
import type { Outputs } from "../../agent/schedule/runner.ts";
import { get } from "../../agent/watch/get.ts";
import type { Workloads } from "../../agent/watch/health.ts";
import { checking, HEALTHY, unhealthy, type Verdict } from "../../agent/watch/verdict.ts";
import { ClusterWorkloads } from "../../agent/watch/workloads.ts";
import { KubeClient } from "../../lib/kube/client.ts";
import type { HealthCheck } from "../../lib/model/health.ts";
import type { Report } from "../../lib/model/report.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { ScriptedAgent } from "../support/agent-runner.ts";
import { eventually } from "../support/poll.ts";

const NO_WORKLOADS: Workloads = { watch: () => () => undefined };
const FAST = { interval: "50ms", failureThreshold: 2 };

async function serve(t: TestContext, answer: (response: ServerResponse, url: URL) => unknown) {
  const asked: URL[] = [];
  const server = createServer((request, response) => {
    asked.push(new URL(`http://server${request.url!}`));
    answer(response, asked.at(-1)!);
  }).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, asked };
}

async function start(t: TestContext, outputs?: Outputs, workloads = () => NO_WORKLOADS) {
  const agent = await ScriptedAgent.start(t, { workloads });
  agent.script = (operation) => operation.succeed(outputs);
  const stack = new AssignedStack(agent, "acme");
  const reports: Report[] = [];
  agent.stacks.onReport((uid) => reports.push(agent.stacks.report(uid)!));
  return { agent, stack, reports };
}

describe("a stack's health", () => {
  function settable(verdict: Verdict) {
    let notify: () => void;
    const workloads: Workloads = {
      watch({ onChange }) {
        notify = onChange;
        return () => verdict;
      },
    };
    const set = (next: Verdict) => {
      verdict = next;
      notify();
    };
    return { workloads: () => workloads, set };
  }

  it("is in every Ready report and no other, and counts each lapse once through runs and restarts", async (t) => {
    const { workloads, set } = settable(checking("rolling"));
    const { agent, stack, reports } = await start(t, undefined, workloads);
    assert.deepEqual((await stack.deploy()).health, { state: "checking", message: "rolling", lapses: 0 });
    set(unhealthy("broken\n\u001b[2J"));
    assert.deepEqual(await stack.turns("unhealthy"), { state: "unhealthy", message: "broken [2J", lapses: 1 });
    set(HEALTHY);
    await stack.change({ spec: { refresh: true } });
    assert.equal((await stack.turns("healthy")).lapses, 1);
    set(unhealthy("broken"));
    await stack.turns("unhealthy");
    for (const { phase, health } of reports) assert.equal(!!health, phase === "Ready");

    await agent.stacks.stop(0);
    set(checking("looking"));
    await agent.open();
    await stack.send({ id: "shop/renamed" });
    assert.deepEqual(stack.report!.health, { state: "unhealthy", message: "broken", lapses: 2 });
    set(unhealthy("still broken"));
    assert.equal((await stack.turns("unhealthy", /still/)).lapses, 2);
  });

  it("is absent with nothing to watch, for a Stack object and for a preview, whose checks pass", async (t) => {
    assert.equal((await (await start(t)).stack.deploy()).health, undefined);
    const { agent, stack } = await start(t, undefined, settable(unhealthy("broken")).workloads);
    stack.assignment.isFromCluster = true;
    assert.equal((await stack.deploy()).health, undefined);
    const preview = new AssignedStack(agent, "globex", { spec: { preview: true } });
    assert.equal((await preview.deploy()).health, undefined);
    await preview.send({ checks: [{ http: { output: "url" } }] });
    await preview.turns("healthy");
  });

  it("takes new checks with no run, and tries them once the workloads have rolled out", async (t) => {
    const { url, asked } = await serve(t, (response) => response.end());
    const { workloads, set } = settable(checking("rolling"));
    const { agent, stack } = await start(t, undefined, workloads);
    agent.holdOperations();
    await stack.bind();
    const operation = await agent.operation(1);
    await stack.send({ checks: [{ http: { output: "url", path: "/first" } }] });
    operation.succeed({ masked: { url } });
    await stack.turns("checking", /rolling/);
    await stack.send({ checks: [{ http: { output: "url", path: "/second" }, interval: "1h" }] });
    set(HEALTHY);
    await stack.turns("healthy");
    await stack.send({ checks: [{ http: { output: "url", path: "/third" }, interval: "1h" }] });
    await stack.turns("healthy");
    await stack.send({ checks: undefined });
    await stack.turns("healthy");
    assert.deepEqual([asked.map(({ pathname }) => pathname), agent.operations.length], [["/second", "/third"], 1]);
  });
});

describe("an HTTP check", () => {
  it("follows its server, with one report for each turn", async (t) => {
    let status = 204;
    const { url, asked } = await serve(t, (response) => response.writeHead(status, { location: "/moved" }).end());
    const { stack, reports } = await start(t, { masked: { url: `${url}/app/?key=canary` } });
    stack.assignment.checks = [{ http: { output: "url", path: "/health z?deep=1" }, ...FAST }];
    await stack.deploy();
    await stack.turns("healthy");
    reports.length = 0;
    status = 302;
    const { message } = await stack.turns("unhealthy");
    assert.equal(message, `The HTTP check of ${url}/app/health%20z got 302, not 2xx. Redirects are not followed.`);
    status = 500;
    const count = asked.length;
    await eventually(() => assert.ok(asked.length > count + 2));
    status = 200;
    assert.deepEqual([(await stack.turns("healthy")).lapses, reports.length], [1, 2]);
    assert.deepEqual([...new Set(asked.map(String))], ["http://server/app/health%20z?key=canary&deep=1"]);

    await stack.send({ checks: [{ http: { output: "url", status: 401 }, ...FAST }] });
    await stack.turns("unhealthy", /got 200, not 401/);
  });

  it("takes secret and large outputs, never shows a secret, and explains an output that is no URL", async (t) => {
    const { url } = await serve(t, (response, { pathname }) =>
      pathname === "/" ? response.end() : response.destroy(),
    );
    const plain = { padding: "x".repeat(40_000), url, ftp: url.replace("http", "ftp"), port: 80 };
    const outputs = { masked: { ...plain, hook: "[secret]" }, revealed: { ...plain, hook: `${url}/canary` } };
    const { stack, reports } = await start(t, outputs);
    await stack.deploy();
    const check = (output: string) => stack.send({ checks: [{ http: { output }, failureThreshold: 1 }] });
    await check("url");
    await stack.turns("healthy");
    await check("hook");
    await stack.turns("unhealthy", /^The HTTP check of the URL in the secret output "hook" failed: ECONNRESET\.$/);
    for (const output of ["ftp", "port", "constructor"]) {
      await check(output);
      await stack.turns("unhealthy", output === "constructor" ? /has no such output/ : /not an http or https URL/);
    }
    assert.doesNotMatch(JSON.stringify(reports), /canary/);
  });

  // SIMULATED: the resolver.
  it("does not blame the stack for the agent's resolver, but does for a name that does not exist", async (t) => {
    let code: string | undefined;
    t.mock.method(dns, "lookup", (_name: string, _options: object, answer: (error: Error) => void) => {
      if (code) setImmediate(answer, Object.assign(new Error("refused"), { code }));
    });
    const url = "http://shop.test/";
    const unresolved = await get(new URL(url), { timeoutMs: 20, signal: t.signal });
    assert.match(JSON.stringify(unresolved), /its name was not resolved within .*"isOwn":true/);

    code = "EAI_AGAIN";
    const { stack } = await start(t, { masked: { url } });
    stack.assignment.checks = [{ http: { output: "url" }, interval: "50ms", failureThreshold: 1 }];
    await stack.deploy();
    assert.equal((await stack.turns("checking", /cannot be tried: EAI_AGAIN/)).lapses, 0);
    code = "ENOTFOUND";
    await stack.turns("unhealthy", /failed: ENOTFOUND/);
  });

  it("gives up on a silent server, and does not wait for a body", async (t) => {
    const { url } = await serve(t, (response, { pathname }) => pathname === "/endless" && response.write("more"));
    const { signal } = t;
    assert.match(JSON.stringify(await get(new URL(url), { timeoutMs: 20, signal })), /no answer within/);
    assert.deepEqual(await get(new URL(`${url}/endless`), { timeoutMs: 60_000, signal }), { status: 200, body: "" });
  });
});

describe("a Prometheus check", () => {
  const success = (resultType: string, result: unknown) => ({ status: "success", data: { resultType, result } });
  const vector = (...values: string[]) =>
    success(
      "vector",
      values.map((value, index) => ({ metric: { pod: `web-${index}` }, value: [1.5, value] })),
    );

  it("passes only if every series is within its bounds", async (t) => {
    const cases: [status: number, body: unknown, Verdict["state"], RegExp?][] = [
      [200, vector("0", "0.5", "1e0"), "healthy"],
      [200, success("scalar", [1.5, "1"]), "healthy"],
      [200, vector("NaN", "1.5"), "unhealthy", /gave 1.5 for \{pod="web-1"\}, above the max of 1\. It is: case2$/],
      [200, vector("-Inf"), "unhealthy", /below the min of 0/],
      [200, vector("+Inf"), "unhealthy", /above/],
      [200, vector(), "checking", /has no data/],
      [200, vector("1", "NaN"), "checking", /gave NaN/],
      [200, success("matrix", [{ metric: {}, values: [] }]), "checking", /gave a matrix/],
      [400, { status: "error", errorType: "bad_data", error: "parse error" }, "checking", /refused: parse error/],
      [502, "Bad gateway", "checking", /got 502 and no result/],
      [200, "x".repeat(2 ** 20), "checking", /over 1 MiB/],
    ];
    const { url } = await serve(t, (response, { searchParams }) => {
      const [status, body] = cases[Number(searchParams.get("query")!.slice(4))]!;
      response.writeHead(status).end(JSON.stringify(body));
    });
    const { stack } = await start(t);
    await stack.deploy();
    for (const [index, [, , state, message]] of cases.entries()) {
      await stack.send({
        checks: [{ prometheus: { url, query: `case${index}`, min: 0, max: 1 }, failureThreshold: 1 }],
      });
      await stack.turns(state, message);
    }
  });

  it("fills in names, and asks once for the stacks that ask the same at once", async (t) => {
    const { url, asked } = await serve(t, (response) => response.end(JSON.stringify(vector("0"))));
    const { agent } = await start(t);
    const stacks = ["acme", "globex", undefined].map((customer, n) => new AssignedStack(agent, `s${n}`, { customer }));
    await Promise.all(stacks.map((stack) => stack.deploy()));
    const check = (query: string): HealthCheck => ({
      prometheus: { url: `${url}/\${region}/`, query, max: 1 },
      interval: "1h",
    });
    const checks = [check('up{a=~"${set}.+&#$"} + 1'), check("${customer}")];
    await Promise.all(stacks.map((stack) => stack.send({ checks })));
    await Promise.all(stacks.slice(0, 2).map((stack) => stack.turns("healthy")));
    await stacks[2]!.turns("checking", /\$\{customer\} has no value for this stack/);
    const queries = () => asked.map(({ searchParams }) => searchParams.get("query")).sort();
    assert.deepEqual(queries(), ["acme", "globex", 'up{a=~"shop.+&#$"} + 1']);
    assert.equal(asked[0]!.pathname, "/eu-west-1/api/v1/query");

    await stacks[0]!.request("again");
    await stacks[0]!.turns("healthy");
    assert.equal(queries().length, 5, "an answer from before a run is not used after it");
  });
});

describe("the watch on workloads", () => {
  const deployment = (generation: number, availableReplicas: number) => ({
    metadata: { namespace: "shop", name: "web", uid: "here", generation, resourceVersion: String(generation) },
    spec: { replicas: 1 },
    status: { observedGeneration: generation, replicas: 1, updatedReplicas: 1, availableReplicas },
  });
  const web: Claim = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web", place: "here" };

  /** Its watches never tell of a change. */
  async function startCluster(t: TestContext, claims: Claim[]) {
    const cluster = { live: deployment(1, 1), refused: /^$/ };
    const { url, asked } = await serve(t, (response, { pathname, searchParams }) => {
      const items = pathname.endsWith("/deployments") ? [cluster.live] : [];
      if (cluster.refused.test(pathname)) response.writeHead(403).end('{"message": "it is forbidden"}');
      else if (searchParams.has("watch")) response.flushHeaders();
      else if (pathname.endsWith("/absent")) response.writeHead(404).end();
      else response.end(JSON.stringify(pathname.endsWith("/web") ? cluster.live : { items, metadata: {} }));
    });
    const kube = new KubeClient({ name: "test", cluster: { server: url, "insecure-skip-tls-verify": true }, user: {} });
    const ownership = { ledger: { writtenBy: () => claims, isComplete: () => true }, survey: () => Promise.resolve() };
    const log = createLogger("agent", "silent");
    return { cluster, asked, ...(await start(t, undefined, () => new ClusterWorkloads({ kube, ownership, log }))) };
  }

  it("is one for a kind, serves a restart by itself, and is not believed about the time before a run", async (t) => {
    const { cluster, asked, agent, stack } = await startCluster(t, [web]);
    const other = new AssignedStack(agent, "globex");
    await Promise.all([stack.deploy(), other.deploy()]);
    const watches = () => asked.filter(({ searchParams }) => searchParams.has("watch")).length;
    await Promise.all([stack.turns("healthy"), other.turns("healthy"), eventually(() => assert.equal(watches(), 1))]);
    asked.length = 0;
    await agent.restart();
    await eventually(() => assert.equal(watches(), 1));
    assert.deepEqual(
      asked.map(({ pathname }) => pathname),
      Array(2).fill("/apis/apps/v1/deployments"),
    );

    cluster.live = deployment(2, 0);
    await stack.request("again");
    await stack.turns("checking", /^Waiting for Deployment shop\/web: not all of its pods/);
  });

  it("gives way to direct reads where it is refused, and says so where those are too", async (t) => {
    const { cluster, stack } = await startCluster(t, [web]);
    cluster.refused = /deployments/;
    await stack.deploy();
    await stack.turns("checking", /^Cannot tell how Deployment shop\/web is doing: it is forbidden\. Let the agent/);
    cluster.refused = /deployments$/;
    assert.equal((await stack.turns("healthy")).lapses, 0);
  });

  it("does not miss what is, or may be, in another cluster", async (t) => {
    const absent = { ...web, name: "absent" };
    const claims = [
      { ...absent, place: "https://other" },
      { ...absent, place: undefined, uid: "there" },
    ];
    const { stack } = await startCluster(t, claims);
    await stack.deploy();
    await stack.turns("healthy");
    claims.push({ ...absent, place: "here" });
    await stack.request("again");
    await stack.turns("unhealthy", /^Deployment shop\/absent has been deleted/);
  });
});
