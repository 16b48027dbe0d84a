// Backends and secrets providers, on the real Pulumi CLI. S3 is a real SeaweedFS. Pulumi Cloud and Vault are SIMULATED.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { Workspace } from "../../agent/run/workspace.ts";
import { writeFiles } from "../support/git.ts";
import { eventually } from "../support/poll.ts";
import { SECRET_WORD, startRunBench, type RunBench } from "../support/run-bench.ts";
import { startBucket } from "../support/s3.ts";
import { simulatePulumiCloud, simulateVault } from "../support/simulated-services.ts";
import { literal } from "../support/sources.ts";

const literals = (values: Record<string, string>) =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, literal(value)]));

interface State {
  resources?: unknown[];
  secrets_providers: { type: string; state: Record<string, string> };
}
const stateIn = (exported: string) => (JSON.parse(exported) as { deployment: State }).deployment;

describe("backends and secrets providers", { concurrency: 3 }, () => {
  let bench: RunBench;
  before(async () => (bench = await startRunBench()));
  after(() => bench.stop());

  it("keeps state in S3, shows and clears a stranger's lock there, and leaves the empty stack", async (t) => {
    const bucket = await startBucket("s3-secret-key");
    t.after(bucket.stop);
    const envRefs = literals({ ...bucket.env, PULUMI_BACKEND_URL: bucket.url });
    const stack = bench.stack("bucket", SECRET_WORD, {
      backend: "file:///overruled",
      envRefs: { ...envRefs, AWS_SECRET_ACCESS_KEY: literal("wrong-secret-key") },
      secrets: { word: "hush-hush" },
      retryOnUpdateConflict: false,
    });
    await stack.send();
    assert.match(
      (await stack.reaches("Retrying", "BackendUnavailable")).message!,
      /^The backend s3:\/\/state at .*403/s,
    );
    await stack.edit({ envRefs });
    assert.equal((await stack.deploy()).binding!.backend, bucket.url);
    assert.deepEqual(await stack.revealed(), { word: "hush-hush" });
    const stateKey = ".pulumi/stacks/app/bucket.json";
    assert.match((await bucket.get(stateKey))!, /urn:pulumi:bucket::app::pulumi:pulumi:Stack/);
    assert.equal(await stack.unlock(), "");

    const lockKey = ".pulumi/locks/organization/app/bucket/theirs.json";
    await bucket.put(lockKey, '{"pid":7,"username":"ada","hostname":"laptop","timestamp":"2026-01-01T10:00:00Z"}');
    await stack.aim("destroy");
    assert.match((await stack.reaches("Stalled", "StackLocked")).message!, /ada@laptop.*retryOnUpdateConflict/s);
    const description = await stack.unlock("what another lock was described as");
    assert.equal(description, "ada@laptop (pid 7) since 2026-01-01T10:00:00.000Z");
    assert.ok(await bucket.get(lockKey));
    assert.equal(await stack.unlock(description), "");
    await stack.reaches("Deleted");
    assert.doesNotMatch((await bucket.get(stateKey))!, /urn:pulumi/);
  });

  it("takes over a state made by the plain CLI, with its passphrase and its checked-in secrets", async () => {
    const [cwd, backend] = [path.join(bench.folder, "operator"), pathToFileURL(path.join(bench.folder, "theirs"))];
    writeFiles(cwd, SECRET_WORD);
    mkdirSync(backend);
    const passphrase = { PULUMI_CONFIG_PASSPHRASE: "correct horse" };
    const env = { ...passphrase, PATH: bench.pulumi.PATH, HOME: cwd, PULUMI_SKIP_UPDATE_CHECK: "true" };
    const pulumi = (...args: string[]) =>
      promisify(execFile)(bench.pulumi.file, args, { cwd, env: { ...env, PULUMI_BACKEND_URL: backend.href } });
    await pulumi("stack", "init", "heir");
    await pulumi("config", "set", "--secret", "word", "checked-in");
    await pulumi("up", "--yes", "--skip-preview");
    const stateFile = new URL(`${backend.href}/.pulumi/stacks/app/heir.json`);
    const untouched = readFileSync(stateFile, "utf8");

    const files = { ...SECRET_WORD, "Pulumi.heir.yaml": readFileSync(path.join(cwd, "Pulumi.heir.yaml"), "utf8") };
    const spec = { backend: backend.href, useLocalStackOnly: true, secretsProvider: "hashivault://unused" };
    const stack = bench.stack("heir", files, spec);
    assert.equal((await stack.bind()).passphrase, undefined);
    assert.match((await stack.reaches("Stalled", "PassphraseMissing")).message!, /PULUMI_CONFIG_PASSPHRASE in envRefs/);
    assert.equal(readFileSync(stateFile, "utf8"), untouched);

    await stack.edit({ envRefs: literals(passphrase) });
    const { lastRun } = await stack.reaches("Ready");
    assert.deepEqual(lastRun!.changes, { create: 0, update: 0, replace: 0, delete: 0, same: 1 });
    assert.deepEqual(await stack.revealed(), { word: "checked-in" });
    const { checkpoint } = JSON.parse(untouched) as { checkpoint: { latest: State } };
    assert.deepEqual(stateIn(await stack.exported()).secrets_providers, checkpoint.latest.secrets_providers);
  });

  it("says where a lost passphrase was, keeps to it beside the user's, and lets go of it with a destroy", async () => {
    mkdirSync(path.join(bench.folder, "shared"));
    const spec = { backend: pathToFileURL(path.join(bench.folder, "shared")).href, secrets: { word: "hush-hush" } };
    const stack = bench.stack("lost", SECRET_WORD, spec);
    const { passphraseFile } = new Workspace(bench.agent.dataDir, (await stack.deploy()).binding!);
    renameSync(passphraseFile, `${passphraseFile}.backup`);
    await stack.edit({ envRefs: literals({ PULUMI_CONFIG_PASSPHRASE: "a new one" }) });
    assert.ok((await stack.reaches("Stalled", "PassphraseMissing")).message!.includes(passphraseFile));

    renameSync(`${passphraseFile}.backup`, passphraseFile);
    await stack.aim("destroy");
    await stack.reaches("Deleted");

    // As on another cluster's agent.
    rmSync(passphraseFile);
    const successor = bench.stack(
      "successor",
      SECRET_WORD,
      { ...spec, useLocalStackOnly: true },
      { pulumiStack: "lost" },
    );
    await successor.deploy();
    assert.deepEqual(await successor.revealed(), { word: "hush-hush" });
    assert.equal(stateIn(await successor.exported()).secrets_providers.type, "passphrase");
  });

  it("recovers a secrets provider and its key from the state (simulated Vault)", async (t) => {
    const vault = await simulateVault("vault-token");
    t.after(vault.stop);
    const files = { ...SECRET_WORD, "Pulumi.vault.yaml": "encryptionsalt: v1:from-a-laptop\n" };
    const envRefs = literals({ VAULT_SERVER_URL: vault.url, VAULT_SERVER_TOKEN: "vault-token" });
    const stack = bench.stack("vault", files, {
      secretsProvider: "hashivault://k",
      envRefs,
      secrets: { word: "first" },
    });
    rmSync(new Workspace(bench.agent.dataDir, (await stack.deploy()).binding!).root, { recursive: true });
    await stack.edit({ secretsProvider: undefined, secrets: { word: "second" } });
    await stack.reaches("Ready");

    assert.deepEqual(await stack.revealed(), { word: "second" });
    const { type, state } = stateIn(await stack.exported()).secrets_providers;
    assert.deepEqual([type, state.url, vault.counts.keysWrapped], ["cloud", "hashivault://k", 1]);
  });

  it("gives a Node program the variables of its ESC environments, and hides the secret ones (simulated)", async (t) => {
    const cloud = await simulatePulumiCloud("pul-token");
    t.after(cloud.stop);
    const files = {
      "Pulumi.yaml": "name: app\nruntime: { name: nodejs, options: { typescript: false } }\n",
      "index.js": `const { REGION, ESC_KEY, PULUMI_DEBUG_COMMANDS = "withheld" } = process.env;
        console.log("Using", ESC_KEY);
        exports.seen = [REGION, ESC_KEY?.length ?? 0, PULUMI_DEBUG_COMMANDS];`,
    };
    const envRefs = literals({
      PULUMI_ACCESS_TOKEN: "pul-token",
      PULUMI_CONSOLE_DOMAIN: "127.0.0.1:1",
      REGION: "overruled",
    });
    const spec = { backend: cloud.url, envRefs, environment: ["team/prod"] };
    const stack = bench.stack("esc", files, spec, { pulumiStack: "acme/app/prod" });
    assert.deepEqual((await stack.deploy()).outputs, { seen: ["from-esc", "canary-of-esc".length, "withheld"] });
    assert.match(await stack.log(), /Using \[secret\]\n/);
    await stack.aim("destroy");
    await stack.reaches("Deleted");
  });

  it("runs on Pulumi Cloud by token: permalink, ESC, a conflict, unlock and removal (simulated)", async (t) => {
    const cloud = await simulatePulumiCloud("pul-token");
    t.after(cloud.stop);
    const files = {
      "Pulumi.yaml": `${SECRET_WORD["Pulumi.yaml"].replace("config:", "config:\n  fromEsc: { type: string }")}  esc: \${fromEsc}`,
      "Pulumi.prod.yaml": "environment: [team/base]\n",
    };
    const spec = {
      backend: cloud.url,
      envRefs: literals({ PULUMI_ACCESS_TOKEN: "pul-token\n", PULUMI_CONSOLE_DOMAIN: "127.0.0.1:1" }),
      secrets: { word: "hush-hush" },
      environment: ["team/prod"],
      updateTemplate: { spec: { message: "--help me", remove: true } },
      retryMaxBackoffDurationSeconds: 1,
    };
    const stack = bench.stack("cloud", files, spec, { pulumiStack: "acme/prod" });
    assert.equal((await stack.bind()).passphrase, undefined);
    const { lastRun } = await stack.reaches("Ready");
    assert.equal(lastRun!.permalink, "http://127.0.0.1:1/acme/app/prod/updates/1");
    assert.deepEqual(await stack.revealed(), { word: "hush-hush", esc: "team/base then team/prod" });

    cloud.lockedBy = "grace";
    rmSync(stack.repository.folder, { recursive: true });
    await stack.aim("destroy");
    assert.match((await stack.reaches("Retrying", "StackLocked")).message!, /grace's update, started .* ago/);
    // A retry that the service is about to refuse is not taken for a run that has the lock.
    await eventually(() => assert.equal(stack.calls().filter((call) => call.startsWith("destroy")).length > 1, true), {
      intervalMs: 5,
    });
    assert.equal(await stack.unlock(await stack.unlock()), "");
    await stack.reaches("Deleted");
    const update = { message: "--help me", imports: ["team/base", "team/prod"] };
    assert.deepEqual(cloud.updates, [
      { kind: "preview", ...update },
      { kind: "update", ...update },
      { kind: "destroy", ...update },
    ]);
    assert.equal(cloud.deployment, undefined);
  });
});
