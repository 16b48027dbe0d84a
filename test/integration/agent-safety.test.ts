// Naming and the checks before an update, on the real CLI, provider and API server.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { ACCEPT_REQUEST } from "../../lib/model/intent.ts";
import { ensureTools } from "../../lib/tools/tools.ts";
import { startRunBench, type RunBench } from "../support/run-bench.ts";
import { startCluster, type TestCluster } from "../support/services.ts";

let cluster: TestCluster, bench: RunBench, kubectlFile: string;
before(async () => {
  kubectlFile = (await ensureTools(["kubectl"])).executables.kubectl;
  cluster = await startCluster();
  bench = await startRunBench(() => ({ kubeconfig: cluster.kubeconfig, hasSimulatedKeys: true }));
});
after(() => bench.stop().finally(() => cluster.stop()));

/** The UID of each ConfigMap that a program here has made, by `namespace/name`. */
function objects() {
  const args = [`--kubeconfig=${cluster.kubeconfig}`, "get", "configmaps", "-A", "-l", "test", "-o", "json"];
  const { items } = JSON.parse(execFileSync(kubectlFile, args, { encoding: "utf8" })) as {
    items: { metadata: { namespace: string; name: string; uid: string } }[];
  };
  return Object.fromEntries(items.map(({ metadata }) => [`${metadata.namespace}/${metadata.name}`, metadata.uid]));
}

/** `aliases` has JavaScript for the resources of these names. */
function program(body: string, aliases: Record<string, string> = {}) {
  const table = Object.entries(aliases).map(([name, code]) => `${JSON.stringify(name)}: ${code}`);
  return {
    "Pulumi.yaml": "name: app\nruntime: { name: nodejs, options: { typescript: false } }\n",
    "index.js": `const pulumi = require("@pulumi/pulumi"), config = new pulumi.Config(), aliases = { ${table.join()} };
      const group = (name, type) => new pulumi.ComponentResource(type, name, {}, { aliases: aliases[name] });
      const map = (name, objectName, options) => new pulumi.CustomResource("kubernetes:core/v1:ConfigMap", name,
        { apiVersion: "v1", kind: "ConfigMap", metadata: { name: objectName, labels: { test: "" } } },
        { ...options, aliases: aliases[name] });
      const provider = new pulumi.ProviderResource("kubernetes", "explicit", {});
      map("auto", undefined, { provider });
      if (config.get("extra")) map(config.get("extra"));
      if (config.get("named")) map("named", process.env.STACKFLEET_CUSTOMER);
      ${body}`,
  };
}

const FIRST = `map("settings", "settings");
  const cache = group("cache", "shop:index:Cache");
  map("cache-main", "main", { parent: cache });
  map("replica", "replica", { parent: cache });
  map("loose", "loose");
  map("held", "held", { parent: group("holder", "shop:index:Holder") });`;

const REFACTORED = `const options = map("options", "settings");
  const redis = group("redis", "shop:index:Redis");
  map("redis-main", "main", { parent: redis });
  map("second", "replica", { parent: redis });
  map("held", "held", { parent: redis });
  map("loose", "loose", { parent: group("other", "shop:index:Other") });
  group("holder", "shop:index:Holder");`;

// One story, in order: each step starts from where the last one ended.
describe("a stack with naming", () => {
  const naming = { namespace: "acme", pattern: "${name}-acme-eu-${hex(4)}" };
  let stack: ReturnType<RunBench["stack"]>, deployed: Record<string, string>;
  const operations = () => stack.calls().flatMap((call) => /^(preview|up) /.exec(call)?.[1] ?? []);
  const accept = () => stack.request(`${ACCEPT_REQUEST}-${stack.assignment.serial}`);

  it("puts its objects into its namespace, also through an explicit provider, and names them by the pattern", async () => {
    stack = bench.stack("acme", program(FIRST), {}, { naming });
    await stack.deploy();
    deployed = objects();
    assert.match(
      Object.keys(deployed).join(" "),
      /^acme\/auto-acme-eu-[0-9a-f]{4} acme\/held acme\/loose acme\/main acme\/replica acme\/settings$/,
    );
    assert.deepEqual(operations(), ["preview", "up"]);
  });

  it("previews an intent that it has not been given, and leaves no trace of that", async (t) => {
    // All that the agent keeps but its caches, its journal and the HOME of the runs.
    const files = () =>
      readdirSync(bench.agent.dataDir, { recursive: true, withFileTypes: true })
        .map((entry) => (entry.isFile() ? path.join(entry.parentPath, entry.name) : ""))
        .filter((file) => /^(state|records|stacks\/\w+\/(?!home))/.test(path.relative(bench.agent.dataDir, file)))
        .map((file) => [file, readFileSync(file, "utf8")]);
    const before = { files: files(), report: stack.report };
    assert.ok(before.files.some(([file]) => file!.endsWith("source/index.js")));
    const changed = program(FIRST.replace('map("loose", "loose");', 'map("fresh", "fresh");'));
    changed["index.js"] = changed["index.js"].replace('test: ""', 'test: name === "auto" ? "new" : ""');
    const spec = { secrets: { word: "canary" } };
    const intent = { ...stack.assignment.intent, source: stack.repository.commit(changed), spec, maxDeletes: 0 };
    const preview = await bench.agent.stacks.preview(stack.uid, intent, t.signal);
    preview.changes.sort((a, b) => a.name.localeCompare(b.name));
    assert.deepEqual(preview, {
      changes: [
        { op: "update", kind: "ConfigMap", name: "auto", properties: ["metadata.labels.test"] },
        { op: "create", kind: "ConfigMap", name: "fresh", properties: [] },
        { op: "delete", kind: "ConfigMap", name: "loose", properties: [] },
      ],
      objection: "TooManyDeletes",
    });
    assert.deepEqual([{ files: files(), report: stack.report }, objects()], [before, deployed]);
    assert.deepEqual(operations().slice(2), ["preview"]);
  });

  it("stalls at once on a name that the pattern makes invalid, previewed or not", async () => {
    await stack.edit({ config: { extra: "Bad_Name" }, maxRetries: 3 });
    const refusal = /naming.pattern "\$\{name\}-acme-eu-\$\{hex\(4\)\}" gives the name "Bad_Name-acme-eu-\w{4}"/;
    assert.match((await stack.reaches("Stalled", "NameInvalid")).message!, refusal);
    assert.deepEqual(operations().slice(3), ["up"]);

    await stack.change({ naming: { ...naming, namespace: "absent" } });
    assert.match((await stack.reaches("Stalled", "NameInvalid")).message!, refusal);
    assert.deepEqual(operations().slice(4), ["preview"]);
    await stack.change({ naming, spec: { maxRetries: 0, config: { named: true } } });
    await stack.reaches("Ready");
    deployed = objects();
  });

  it("stalls on renames with no alias, whatever is accepted, and prints aliases that keep every object", async () => {
    const first = stack.assignment.intent.source;
    await stack.change({ source: stack.repository.commit(program(REFACTORED)) });
    const { message, lastRun } = await stack.reaches("Stalled", "AliasMissing");
    assert.match(message!, /would delete the live ConfigMap acme\/\w+ and 4 more/);
    assert.match(message!, /"options": aliases: \[\{ name: "settings" \}\] .*"urn:pulumi:acme::app::\S+::settings"/);
    assert.equal(lastRun!.changes, undefined);
    await accept();
    await stack.reaches("Stalled", "AliasMissing");
    assert.deepEqual(objects(), deployed);

    const printed = [...message!.matchAll(/"(\S+)": aliases: (\[\{.*?\}\]) or/g)];
    const aliases = Object.fromEntries(printed.map(([, name, code]) => [name!, code!]));
    assert.deepEqual(Object.keys(aliases).sort(), ["held", "loose", "options", "redis", "second"]);
    // An update that fails has moved the resources all the same, so going back is a rename too.
    const failing = `${REFACTORED} map("bad", pulumi.runtime.isDryRun() ? "good" : "BAD", { dependsOn: options });`;
    await stack.change({ source: stack.repository.commit(program(failing, aliases)) });
    await stack.reaches("Stalled", "UpdateFailed");
    await stack.change({ source: first });
    await stack.reaches("Stalled", "AliasMissing");

    await stack.change({ source: stack.repository.commit(program(REFACTORED, aliases)) });
    const { changes } = (await stack.reaches("Ready")).lastRun!;
    assert.deepEqual([objects(), changes!.delete, changes!.replace], [deployed, 0, 0]);
  });

  it("stalls when a customer's new name would replace something", async () => {
    await stack.change({ customer: "acme-inc" });
    const { message } = await stack.reaches("Stalled", "RenameReplaces");
    assert.match(message!, /from acme to acme-inc .*\n {2}replace ConfigMap acme\/acme\n.*--accept-changes/);
  });

  it("stalls on another namespace and lists what would be replaced, and the revert needs no run", async () => {
    await stack.change({ customer: "acme", naming: { ...naming, namespace: "other" } });
    const { message } = await stack.reaches("Stalled", "NamespaceChanged");
    assert.match(message!, /from acme to other/);
    const listed = [...message!.matchAll(/replace ConfigMap (\S+)/g)].map(([, name]) => name);
    assert.deepEqual(listed, Object.keys(deployed));

    const before = operations().length;
    await stack.change({ source: stack.assignment.intent.source, naming });
    await stack.reaches("Ready");
    assert.deepEqual([objects(), operations().length], [deployed, before]);
  });

  it("previews every run under a guard, and deletes more only when a person has accepted that", async () => {
    await stack.change({ maxDeletes: 0, spec: { maxRetries: 0 } });
    const { message } = await stack.reaches("Stalled", "TooManyDeletes");
    assert.match(message!, /1 resource, and guard.maxDeletes is 0.*\n {2}delete ConfigMap acme\/acme\n/);
    assert.deepEqual(objects(), deployed);
    await accept();
    await stack.reaches("Ready");
    assert.equal(objects()["acme/acme"], undefined);
  });

  it("changes nothing after a preview that fails, until a person has accepted to go without one", async () => {
    const body = `${REFACTORED} map("late", "late"); if (pulumi.runtime.isDryRun()) throw new Error("not in a preview");`;
    await stack.change({ source: stack.repository.commit(program(body)) });
    assert.match((await stack.reaches("Stalled", "UpdateFailed")).message!, /not in a preview/);
    assert.equal(objects()["acme/late"], undefined);
    await accept();
    await stack.reaches("Ready");
    assert.ok(objects()["acme/late"]);
  });
});
