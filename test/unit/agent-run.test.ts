import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { parse } from "yaml";
import { resolveBinding } from "../../agent/run/binding.ts";
import { readEvents } from "../../agent/run/events.ts";
import { explainFailure } from "../../agent/run/explain.ts";
import { Journal } from "../../agent/run/journal.ts";
import { locksIn } from "../../agent/run/locks.ts";
import { renderStackFile } from "../../agent/run/stack-config.ts";
import { RunLog } from "../../agent/schedule/run-log.ts";
import type { Project } from "../../agent/build/project.ts";
import { kubeconfigText, loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import type { Intent } from "../../lib/model/intent.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { writeFiles } from "../support/git.ts";

let folder: string;
before(async () => (folder = await makeTemporaryFolder("run")));
after(() => rmSync(folder, { recursive: true }));

function intentWith(spec: Intent["spec"]): Intent {
  return {
    set: "base",
    region: "eu",
    cluster: "eu1",
    pulumiStack: "prod",
    source: { kind: "archive", digest: "" },
    spec,
  };
}

describe("the stack's file", () => {
  const render = (checkedIn: string, config: JsonObject = {}, hasOwnPassphrase = true) =>
    renderStackFile({
      checkedIn,
      fileName: "Pulumi.prod.yaml",
      project: "app",
      intent: intentWith({ config }),
      hasOwnPassphrase,
    });

  it("replaces keys however they are spelt, removes those set to null, and leaves the rest as written", () => {
    const text = render("config:\n  a: 1\n  app:b: 2\n  app:c: 3\n  id: 12345678901234567890\n", {
      "app:a": { on: "yes" },
      b: "two\nlines: x",
      c: null,
      "stackfleet:set": "forged",
    });
    assert.match(text, /id: 12345678901234567890\n/);
    const { id, ...config } = (parse(text, { version: "1.1" }) as { config: JsonObject }).config;
    assert.deepEqual(config, {
      "app:a": { on: "yes" },
      "app:b": "two\nlines: x",
      "stackfleet:set": "base",
      "stackfleet:region": "eu",
      "stackfleet:cluster": "eu1",
    });
  });

  it("keeps checked-in secrets for a passphrase that was given, and explains why not for the agent's own", () => {
    const checkedIn = "encryptionsalt: v1:abc\nconfig:\n  app:db:\n    password: { secure: v1:def }\n";
    assert.match(render(checkedIn, {}, false), /encryptionsalt: v1:abc.*secure: v1:def/s);
    assert.throws(() => render(checkedIn), /Pulumi.prod.yaml holds secrets.*--pass-env/);
  });

  it("refuses what Pulumi could not read", () => {
    assert.throws(() => render("- a list"), /Pulumi.prod.yaml cannot be read/);
    assert.throws(() => render("", { "a:b:c": 1 }), /config key "a:b:c"/);
  });
});

describe("a binding", () => {
  const project = { name: "app", backend: "s3://from-project" } as Project;
  const held = resolveBinding(intentWith({}), project, "uid");

  it("takes the template's backend before the project's", () => {
    assert.equal(held.backend, "s3://from-project");
    assert.equal(resolveBinding(intentWith({ backend: "gs://mine" }), project, "uid").backend, "gs://mine");
  });

  it("is not changed by another spelling of the same place, but is by another cluster", () => {
    const backend = "s3://from-project/?region=eu-west-1";
    assert.equal(resolveBinding(intentWith({ backend }), project, "uid", held).backend, backend);
    assert.throws(() => resolveBinding(intentWith({}), project, "other", held), { reason: "BindingChanged" });
  });

  it("never puts state in a folder that the agent replaces", () => {
    for (const backend of ["file://.", "file://~", "file://state"]) {
      assert.throws(() => resolveBinding(intentWith({ backend }), project, "uid"), /would be lost/);
    }
  });
});

describe("an operation's outcome", () => {
  const explain = (errors: { message: string; urn?: string }[], output = "") => {
    const { kind, message } = explainFailure("UpdateFailed", { errors, output, sourceDir: "/data/source" });
    return [kind, message];
  };

  it("has secrets masked at any depth, even in a log that was cut short", async () => {
    const secret = { "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", ciphertext: "[secret]" };
    const metadata = { type: "pulumi:pulumi:Stack", new: { outputs: { a: [{ b: secret, c: 1 }] } } };
    writeFiles(folder, { events: `${JSON.stringify({ resOutputsEvent: { metadata } })}\n{"summaryEv` });
    const { outputs, hasSecretOutput } = await readEvents(path.join(folder, "events"));
    assert.deepEqual([outputs, hasSecretOutput], [{ a: [{ b: "[secret]", c: 1 }] }, true]);
  });

  it("names the resource that failed, and passes if the network did", () => {
    const urn = "urn:pulumi:prod::app::my:Group$kubernetes:core/v1:ConfigMap::settings";
    assert.deepEqual(explain([{ message: "dial tcp: connection refused\n", urn }, { message: "update failed\n" }]), [
      "passing",
      "kubernetes:core/v1:ConfigMap settings: dial tcp: connection refused",
    ]);
  });

  it("is the program's own if it threw, whatever it said", () => {
    const message = `Running program '/data/source/index.js' failed with an unhandled exception:
Error: connection refused
    at connect (/data/source/db.ts:4:9)
    at Module._compile (node:internal/modules/cjs/loader:1:1)
    at run (/data/source/node_modules/@pulumi/pulumi/run.js:1:1)\n`;
    assert.deepEqual(explain([{ message }]), ["own", "Error: connection refused\n    at connect (db.ts:4:9)"]);
  });

  it("falls back on the CLI's own error, without the noise about plugins", () => {
    const output = "error: no config\nwarning: using pulumi-language-yaml from $PATH at /bin/x\n";
    assert.deepEqual(explain([], output), ["own", "no config"]);
  });
});

describe("locks", () => {
  it("count only when every one is listed", () => {
    const line = "\n  s3://b/l.json: created by ada@laptop (pid 7) at 2026-01-01T10:00:00Z";
    const refusal = (count: number) =>
      `error: the stack is currently locked by ${count} lock(s). Either wait.${line}\n`;
    assert.deepEqual(locksIn(refusal(1)), [
      { url: "s3://b/l.json", user: "ada", host: "laptop", pid: 7, takenAtMs: Date.parse("2026-01-01T10:00:00Z") },
    ]);
    assert.deepEqual(locksIn(refusal(2)), []);
  });

  it("are the agent's own only if a dead run had that state, host and pid at that time", async () => {
    const entry = { host: "old-pod", pid: 7, startedAtMs: 10_500, endedByMs: 20_000, state: "key" };
    writeFiles(folder, { "journal/dead.json": JSON.stringify(entry), "journal/torn.json": '{"host":' });
    const journal = await Journal.open(folder, createLogger("agent", "silent"));
    const lock = { url: "", user: "", host: "old-pod", pid: 7, takenAtMs: 10_000 };

    assert.equal(journal.leftBehind("key", lock), true);
    assert.equal(journal.leftBehind("other", lock), false);
    for (const change of [{ host: "laptop" }, { pid: 8 }, { takenAtMs: 9000 }, { takenAtMs: 21_000 }]) {
      assert.equal(journal.leftBehind("key", { ...lock, ...change }), false, JSON.stringify(change));
    }
  });
});

describe("logs", () => {
  it("keep the start and the end of a flood, and the last ten runs", () => {
    const logs = path.join(folder, "logs");
    for (let run = 0; run < 11; run++) new RunLog(logs).close();
    const log = new RunLog(logs);
    for (const text of ["start\n", ...Array<string>(300).fill("x".repeat(65_536)), "\nthe error"]) log.write(text);
    log.close();

    const text = readFileSync(log.file, "utf8");
    assert.ok(text.startsWith("start\n") && text.endsWith("the error") && text.includes("left out"));
    assert.ok(text.length < 1_300_000);
    assert.equal(readdirSync(logs).length, 10);
  });
});

describe("a run's kubeconfig", () => {
  it("holds the current context alone, and works from any folder", async () => {
    const config = {
      "current-context": "here",
      contexts: [{ name: "here", context: { cluster: "c", user: "u", namespace: "no" } }],
      clusters: [{ name: "c", cluster: { server: "https://cluster.test", "certificate-authority": "pki/ca.crt" } }],
      users: [
        { name: "other", user: { token: "not-for-runs" } },
        { name: "u", user: { tokenFile: "token" } },
      ],
    };
    writeFiles(folder, { kubeconfig: JSON.stringify(config), contextless: "clusters: []" });
    const text = kubeconfigText(await loadKubeconfig(path.join(folder, "kubeconfig")));

    for (const part of [`${folder}/pki/ca.crt`, `${folder}/token`, 'namespace: "no"'])
      assert.ok(text.includes(part), part);
    assert.doesNotMatch(text, /not-for-runs/);
    await assert.rejects(loadKubeconfig(path.join(folder, "contextless")), /no current context/);
  });
});
