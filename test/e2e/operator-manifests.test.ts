// What users of the operator bring, on real parts: Redis, a hub, two API servers with their agents, Git over HTTP and
// Pulumi. The tests share one lab and run in order. Every secret holds the canary, and the last test looks for it.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { cp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { after, before, it } from "node:test";
import { execa } from "execa";
import { Redis } from "ioredis";
import { stringify } from "yaml";
import { get } from "../../lab/http.ts";
import { openLab, portOf } from "../../lab/state.ts";
import { packageRoot } from "../../lib/platform/installation.ts";
import { LOOPBACK } from "../../lib/platform/ports.ts";
import { redisUrl } from "../../lib/platform/redis-server.ts";
import { ensureTools } from "../../lib/tools/tools.ts";
import { GitServer } from "../support/git-server.ts";
import { processesIn } from "../support/lab-processes.ts";
import { startLab, type TestLab } from "../support/lab.ts";
import { customer, pulumiProgram, pulumiStack, stackSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";

const CANARY = `canary${randomBytes(9).toString("hex")}`;
/** Base64 spells it in three ways, by where in a text it starts. */
const SPELLINGS = [CANARY, ...[0, 1, 2].map((skip) => btoa(CANARY.slice(skip, skip + 21)))];
const holdsCanary = (text: string) => SPELLINGS.some((spelling) => text.includes(spelling));
/** No route's value is a part of another's, so hiding one hides no other. */
const canary = (route: string) => `${CANARY}-${route}.`;
const digestOf = (text: string) => createHash("sha256").update(text).digest("hex");

const literal = (route: string) => ({ type: "Literal", literal: { value: canary(route) } });
const fromCluster = (key: string) => ({ type: "Secret", secret: { name: "keys", key } });
const fromFleet = (name: string) => ({ type: "FleetSecret", fleetSecret: { name } });
const secretObject = (name: string, stringData: object) => ({
  ...{ apiVersion: "v1", kind: "Secret" },
  ...{ metadata: { name, namespace: "team" }, stringData },
});
const CLUSTER_OBJECTS = [
  { apiVersion: "v1", kind: "Namespace", metadata: { name: "team" } },
  secretObject("keys", Object.fromEntries(["config", "path", "env"].map((key) => [key, canary(`cluster-${key}`)]))),
  secretObject("variables", { TELLTALE_ENV_SECRETS: canary("env-secrets") }),
  secretObject("git", { username: "agent-bot", password: canary("git-cluster") }),
];
const REGIONAL = ["shop.acme.eu", "shop.acme.us"];

interface StackJson {
  id: string;
  cluster: string;
  phase: string;
  reason: string | null;
  message: string | null;
  readOnly: boolean;
  outputs: { digests: Record<string, string>; secretKeys: string[]; host: string; password: string };
}

let lab: TestLab;
let git: GitServer;
let source: { projectRepo: string; branch: string };
let journal: string;
let sampler: NodeJS.Timeout;
/** Where the canary must not be, by place. */
const evidence = new Map<string, string>();
const commandLines = new Set<string>();

before(async () => {
  git = await GitServer.start({ users: { "agent-bot": canary("git-cluster"), "hub-bot": canary("git-hub") } });
  const repository = git.repository("telltale");
  await cp(path.join(packageRoot, "test/fixtures/telltale"), repository.folder, { recursive: true });
  source = { projectRepo: repository.commit({}).url, branch: "main" };
  lab = await startLab({ clusters: { us1: "us", eu1: "eu" }, processesOnly: true });
  journal = path.join(lab.dir, "journal");
  sampler = setInterval(() => {
    for (const line of processesIn("")) if (line.includes(lab.dir) || holdsCanary(line)) commandLines.add(line);
  }, 40);
  await kubectl(["apply", "-f", "-"], CLUSTER_OBJECTS);
});
after(async () => {
  clearInterval(sampler);
  await Promise.all([git.close(), lab.stop()]);
});

const yamlOf = (documents: object[]) => documents.map((each) => stringify(each)).join("---\n");

/** All that it prints is evidence. */
async function stackfleet(command: string, input?: string) {
  const result = await lab.stackfleet(command.split(" "), { input });
  evidence.set(`#${evidence.size} stackfleet ${command}`, result.stdout + result.stderr);
  assert.equal(result.exitCode, 0, `${command}: ${result.stderr}`);
  return result;
}

async function json<Result>(command: string) {
  return JSON.parse((await stackfleet(`${command} -o json`)).stdout) as Result;
}

async function kubectl(args: string[], documents: object[] = []) {
  const { executables } = await ensureTools(["kubectl"]);
  const flags = [`--kubeconfig=${lab.kubeconfig("eu1")}`, `--cache-dir=${path.join(lab.dir, "kubectl")}`];
  return (await execa(executables.kubectl, [...flags, ...args], { input: yamlOf(documents) })).stdout;
}

/** The Pulumi stacks whose program has run since the last call, in order. */
async function takeRuns() {
  const text = await readFile(journal, "utf8");
  await writeFile(journal, "");
  return text.split("\n").filter(Boolean);
}

function digestsOf(routes: Record<string, string>) {
  return Object.fromEntries(Object.entries(routes).map(([name, route]) => [name, digestOf(canary(route))]));
}

/** The routes that need no hub, and what the program should find by them. */
function clusterRoutes(config: object = {}) {
  const spec = {
    ...source,
    gitAuthSecret: "git",
    config: { journal, ...config },
    secrets: { secretInline: canary("inline") },
    secretsRef: { secretLiteral: literal("literal-config"), secretCluster: fromCluster("config") },
    secretPaths: { "nested.literal": literal("literal-path"), "nested.cluster": fromCluster("path") },
    envRefs: { TELLTALE_LITERAL: literal("literal-env"), TELLTALE_CLUSTER: fromCluster("env") },
    envSecrets: ["variables"],
  };
  const digests = digestsOf({
    ...{ secretInline: "inline", TELLTALE_ENV_SECRETS: "env-secrets" },
    ...{ secretLiteral: "literal-config", literal: "literal-path", TELLTALE_LITERAL: "literal-env" },
    ...{ secretCluster: "cluster-config", cluster: "cluster-path", TELLTALE_CLUSTER: "cluster-env" },
  });
  return { spec, digests };
}

function operatorFile() {
  const properties = { metadata: { name: "greeting", namespace: "team" }, data: { text: "${text}" } };
  const program = {
    configuration: { text: { type: "String" } },
    resources: { greeting: { type: "kubernetes:core/v1:ConfigMap", properties } },
  };
  const hello = { programRef: { name: "hello" }, config: { text: "hello, ${customer}" }, destroyOnFinalize: true };
  const app = { ...clusterRoutes().spec, workspaceTemplate: { spec: { image: "pulumi/pulumi" } } };
  return yamlOf([
    ...CLUSTER_OBJECTS,
    pulumiProgram("hello", program, { namespace: "team" }),
    { ...pulumiStack("hello", hello, { namespace: "team" }), apiVersion: "pulumi.com/v1alpha1" },
    pulumiStack("app", app, { namespace: "team" }),
  ]);
}

it("deploys a file of the operator's through the hub, with every secret that it refers to", async () => {
  const { stderr } = await stackfleet("apply -f - --cluster eu1 --wait --timeout 5m", operatorFile());
  assert.match(stderr, /^warning: <stdin>:\d+:1: Secret "team\/keys" is skipped/m);
  assert.match(stderr, /^warning: <stdin>:\d+:\d+: spec.workspaceTemplate.spec.image: has no effect/m);

  const greeting = "/api/v1/namespaces/team/configmaps/greeting";
  assert.deepEqual((await lab.kube<{ data: object }>("eu1", greeting)).data, { text: "hello, ${customer}" });
  await assert.rejects(lab.kube("us1", greeting), /404/);
  assert.deepEqual((await json<StackJson["outputs"]>("outputs team.app/eu1")).digests, clusterRoutes().digests);
  assert.deepEqual(await takeRuns(), ["app"]);
});

it("feeds a home region's outputs to the stacks of both regions, and a secret one stays secret", async () => {
  const secrets = { seed: "seed-1", path: "fleet-path", env: "fleet-env", git: "git-hub" };
  await Promise.all(
    Object.entries(secrets).map(([name, route]) =>
      stackfleet(`secret set ${name} --from-file -`, `${canary(route)}\n`),
    ),
  );
  const gitAuth = {
    basicAuth: { userName: { type: "Literal", literal: { value: "hub-bot" } }, password: fromFleet("git") },
  };
  const template = { ...source, gitAuth, config: { journal }, runProgram: true };
  const fleetRoutes = {
    secretsRef: { secretSeed: fromFleet("seed") },
    secretPaths: { "nested.fleet": fromFleet("path") },
    envRefs: { TELLTALE_FLEET: fromFleet("env") },
  };
  const manifests = [
    customer("acme", ["us", "eu"]),
    stackSet("shop", template, { dependsOn: [{ set: "db", config: { host: "host", secretPassed: "password" } }] }),
    stackSet("db", { ...template, ...fleetRoutes }, { per: "customer" }),
  ];
  await stackfleet("apply -f - --wait --timeout 5m", yamlOf(manifests));
  assert.deepEqual(await takeRuns(), ["db.acme", ...REGIONAL]);

  const [db, ...shops] = await json<StackJson[]>("get stacks --customer acme");
  assert.deepEqual(
    [db?.cluster, db?.outputs.password, db?.outputs.digests],
    ["us1", "[secret]", digestsOf({ secretSeed: "seed-1", fleet: "fleet-path", TELLTALE_FLEET: "fleet-env" })],
  );
  const passed = { secretPassed: digestOf(`${canary("seed-1")}password.`) };
  assert.deepEqual(
    shops.map(({ cluster, outputs }) => [cluster, outputs.host, outputs.digests, outputs.secretKeys]),
    ["eu1", "us1"].map((cluster) => [cluster, "db.db.acme", passed, ["telltale:secretPassed"]]),
  );
});

it("runs a stack again for a fleet secret's new value, and its dependents once for the changed output", async () => {
  await stackfleet("secret set seed --from-file - --wait --timeout 5m", canary("seed-2"));
  await stackfleet("wait --timeout 5m");
  assert.deepEqual(await takeRuns(), ["db.acme", ...REGIONAL]);
  assert.deepEqual(
    (await json<StackJson[]>("get stacks --set shop")).map(({ outputs }) => outputs.digests.secretPassed),
    Array(2).fill(digestOf(`${canary("seed-2")}password.`)),
  );
});

it("reconciles one stack and none of its dependents, and shows its history and state", async () => {
  await stackfleet("reconcile db/acme --wait --timeout 5m");
  const [runs, state] = await Promise.all([
    json<{ operation: string; result: string; changes: { create: number } }[]>("history db/acme"),
    json<{ deployment: { resources: { urn: string; outputs: { password: object } }[] } }>("state export db/acme"),
    stackfleet("wait --timeout 5m"),
  ]);
  assert.deepEqual(await takeRuns(), ["db.acme"]);
  assert.deepEqual(
    runs.map(({ operation, result, changes }) => `${operation} ${result} ${changes.create}`),
    ["up succeeded 0", "up succeeded 0", "up succeeded 1"],
  );
  const [root] = state.deployment.resources;
  assert.equal(root?.urn, "urn:pulumi:db.acme::telltale::pulumi:pulumi:Stack::telltale-db.acme");
  assert.ok("ciphertext" in root.outputs.password);
  assert.deepEqual(await json("unlock db/acme"), { id: "db/acme", unlocked: false, lock: null });
});

it("shows Stack objects that were applied with kubectl, read-only", async () => {
  const objects = [
    pulumiStack("local", clusterRoutes().spec, { namespace: "team" }),
    pulumiStack("broken", { ...clusterRoutes({ fail: true }).spec, maxRetries: 0 }, { namespace: "team" }),
  ];
  await kubectl(["apply", "-f", "-"], objects);
  await kubectl(["wait", "-n", "team", "stack/local", "--for=condition=Ready", "--timeout=5m"]);
  await kubectl(["wait", "-n", "team", "stack/broken", "--for=condition=Stalled", "--timeout=5m"]);
  await takeRuns();

  const [app, broken, , local] = await eventually(async () => {
    const stacks = await json<StackJson[]>(
      "get stacks --cluster eu1 --set team.app@eu1,team.broken@eu1,team.hello@eu1,team.local@eu1",
    );
    assert.deepEqual(
      stacks.map(({ phase, readOnly }) => `${phase} ${readOnly}`),
      ["Ready false", "Stalled true", "Ready false", "Ready true"],
    );
    return stacks;
  });
  assert.deepEqual(local?.outputs.digests, app?.outputs.digests);
  assert.match(broken!.message!, /Cannot log in with \[secret\] or \[secret\]/);

  const [status, table, refused] = await Promise.all([
    stackfleet("status -o wide"),
    stackfleet("get stacks -o wide"),
    lab.stackfleet(["delete", "stack/team.local/eu1", "--destroy"]),
  ]);
  assert.match(status.stdout, /^eu +4\/5 [^]*team.broken\/eu1 \(read-only\) +Stalled/m);
  assert.match(table.stdout, /^team.local\/eu1 +eu1 +Ready .* read-only/m);
  assert.equal(refused.exitCode, 2);
  assert.match(refused.stderr, /Change it in its cluster, with kubectl/);
});

it("has each secret that a program printed hidden in its log", async () => {
  const printed = { "team.app/eu1": 8, "team.broken/eu1": 8, "db/acme": 3, "shop/acme/eu": 1 };
  for (const [id, count] of Object.entries(printed)) {
    const { stdout } = await stackfleet(`logs ${id}`);
    assert.equal(new Set(stdout.match(/\w+( in base64)? is \[secret\]$/gm)).size, 2 * count, stdout);
  }
  // A deleted stack takes its files and records with it.
  await gatherEvidence("before deleting");
});

it("destroys dependents first, and what a file of the operator's made", async () => {
  await writeFile(`${journal}.hold`, "");
  await stackfleet("delete customer/acme --destroy");
  await eventually(async () => assert.equal((await readFile(journal, "utf8")).split("\n").length, 3));
  const [db] = await json<StackJson[]>("get stacks db/acme");
  assert.deepEqual([db?.phase, db?.reason, (await takeRuns()).sort()], ["Deleting", "AwaitingDependents", REGIONAL]);
  await rm(`${journal}.hold`);

  await stackfleet("delete -f - --wait --timeout 5m", operatorFile());
  await assert.rejects(lab.kube("eu1", "/api/v1/namespaces/team/configmaps/greeting"), /404/);
  await eventually(async () => assert.deepEqual(await json("get stacks --customer acme"), []));
  assert.deepEqual(await takeRuns(), ["db.acme"]);
});

it("has let the canary into no log, status, event, metric, command line or Redis", async () => {
  await gatherEvidence("at the end");
  evidence.set("command lines", [...commandLines].join("\n"));
  const leaks = [...evidence].flatMap(([place, text]) =>
    text
      .split("\n")
      .filter(holdsCanary)
      .map((line) => `${place}: ${line.slice(0, 300)}`),
  );
  assert.deepEqual(leaks, []);

  // The search can find it, and has seen what it is meant to.
  const stored = await kubectl(["get", "secret/keys", "-n", "team", "-o", "jsonpath={.data}"]);
  assert.ok([stored, ...["", "a", "ab"].map((prefix) => btoa(prefix + CANARY))].every(holdsCanary));
  const expected: [place: RegExp, content: RegExp][] = [
    [/command lines/, /pulumi .*\bup\b/],
    [/\.aof$/, /shop\/acme\/eu/],
    [/Redis/, /shop\/acme\/eu/],
    [/hub.*\.log$/, /"level"/],
    [/agent.*\.log$/, /secretInline is \[secret\]/],
    [/events of eu1/, /Cannot log in/],
    [/Stack statuses/, /Cannot log in/],
    [/metrics of agent\/eu1/, /^stacks_failing/m],
  ];
  for (const [place, content] of expected) {
    assert.ok(
      [...evidence].some(([name, text]) => place.test(name) && content.test(text)),
      `${place.source} has ${content.source}`,
    );
  }
});

async function gatherEvidence(when: string) {
  const add = (place: string, found: unknown) =>
    evidence.set(`${when}, ${place}`, typeof found === "string" ? found : JSON.stringify(found, undefined, 1));
  const state = await openLab(lab.dir);
  for (const file of await readdir(lab.dir, { recursive: true, withFileTypes: true })) {
    const name = path.relative(lab.dir, path.join(file.parentPath, file.name));
    if (file.isFile() && /^(hub|redis)\/|\.log$/.test(name))
      add(name, await readFile(path.join(lab.dir, name), "latin1"));
  }
  for (const part of ["hub-http", "agent/eu1", "agent/us1"])
    add(`metrics of ${part}`, await get(`http://${LOOPBACK}:${portOf(state, part)}/metrics`));
  for (const cluster of ["eu1", "us1"]) add(`events of ${cluster}`, await lab.kube(cluster, "/api/v1/events"));
  const { items } = await lab.kube<{ items: { status: object }[] }>("eu1", "/apis/pulumi.com/v1/stacks");
  add(
    "Stack statuses",
    items.map(({ status }) => status),
  );
  add("Redis", await redisValues(redisUrl({ port: portOf(state, "redis") }, state.state.redisPassword)));
  await Promise.all(["get sets", "get rollouts", "get stacks"].map(json));
}

async function redisValues(url: string) {
  const redis = new Redis(url);
  const readers: Record<string, (key: string) => Promise<unknown>> = {
    string: (key) => redis.get(key),
    hash: (key) => redis.hgetall(key),
    list: (key) => redis.lrange(key, 0, -1),
    set: (key) => redis.smembers(key),
    zset: (key) => redis.zrangebyscore(key, "-inf", "+inf"),
    stream: (key) => redis.xrange(key, "-", "+"),
    none: () => Promise.resolve(),
  };
  try {
    const keys = await redis.keys("*");
    return await Promise.all(keys.map(async (key) => [key, await readers[await redis.type(key)]!(key)]));
  } finally {
    redis.disconnect();
  }
}
