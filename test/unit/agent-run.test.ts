import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { setImmediate } from "node:timers/promises";
import { checkBackend, chooseBackend } from "../../agent/run/backend.ts";
import { checkBinding } from "../../agent/run/binding.ts";
import { readEvents } from "../../agent/run/events.ts";
import { explainFailure } from "../../agent/run/explain.ts";
import { operationFlags } from "../../agent/run/flags.ts";
import { Journal } from "../../agent/run/journal.ts";
import { locksIn } from "../../agent/run/locks.ts";
import { Redactor } from "../../agent/run/redactor.ts";
import { collectorEnv } from "../../agent/run/environment.ts";
import { stateMissing, summarize } from "../../agent/run/state.ts";
import { Turns } from "../../agent/run/turns.ts";
import { RunLog } from "../../agent/schedule/run-log.ts";
import { kubeconfigText, loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { splitCredentials } from "../../lib/model/backend-url.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { writeFiles } from "../support/git.ts";

let folder: string;
before(async () => (folder = await makeTemporaryFolder("run")));
after(() => rmSync(folder, { recursive: true }));

describe("a binding", () => {
  const held = { clusterUid: "uid", backend: "s3://bucket", project: "app", stack: "prod" };

  it("takes its backend from a variable, the spec, the agent, the project, a token or the volume, in that order", () => {
    const choices = {
      variables: { PULUMI_BACKEND_URL: "azblob://variable", PULUMI_ACCESS_TOKEN: "token" },
      spec: { backend: "gs://spec" as string | undefined },
      inherited: { PULUMI_BACKEND_URL: "s3://agent" },
      projectBackend: "s3://project" as string | undefined,
    };
    const removals = [
      () => (choices.variables.PULUMI_BACKEND_URL = ""),
      () => (choices.spec.backend = undefined),
      () => (choices.inherited.PULUMI_BACKEND_URL = ""),
      () => (choices.projectBackend = undefined),
      () => (choices.variables.PULUMI_ACCESS_TOKEN = ""),
    ];
    assert.deepEqual(
      [chooseBackend(choices), ...removals.map((remove) => (remove(), chooseBackend(choices)))],
      ["azblob://variable", "gs://spec", "s3://agent", "s3://project", "https://api.pulumi.com", "agent-volume"],
    );
  });

  it("holds none of a backend's credentials", () => {
    assert.deepEqual(splitCredentials("postgres://ada:p@ss@db:5432/state?sslmode=require&password=other"), {
      url: "postgres://db:5432/state?sslmode=require",
      credentials: ["p@ss", "other"],
    });
    const split: [given: string, url: string, ...credentials: string[]][] = [
      ["https://pul-123@api.example.com", "https://api.example.com", "pul-123"],
      ["postgres://ada:a%2Fb@db/state", "postgres://db/state", "a%2Fb", "a/b"],
      ["postgres://ada:a/b?c@db/state?sslmode=require", "postgres://db/state?sslmode=require", "a/b?c"],
      ["azblob://c?sv=2024&sig=one&Access_Key=two&%74oken=three", "azblob://c?sv=2024", "one", "two", "three"],
      ["s3://b?endpoint=https://id:one@h&region=eu", "s3://b?endpoint=https://h&region=eu", "one"],
      ["s3://b?endpoint=https%3A%2F%2Fid%3Aone%40h", "s3://b?endpoint=https://h", "one"],
    ];
    for (const [given, url, ...credentials] of split) assert.deepEqual(splitCredentials(given), { url, credentials });
    for (const url of [
      "s3://b?endpoint=http://h:9000&region=eu&kmskeyid=alias",
      "postgres://ada@db:5432/state?sslkey=/key.pem&passfile=/pgpass",
      "postgres://one:5432,two:5432/state?application_name=a@b",
      "https://pulumi.example.com:8443/a@b",
      "file:///a:b@c",
    ]) {
      assert.deepEqual(splitCredentials(url), { url, credentials: [] });
    }
  });

  it("is refused, without being quoted, if Pulumi would quote a part of its password (invariant 7)", () => {
    assert.throws(() => checkBackend("postgres://ada:hun/ter@db/state", false), {
      message: /^The password in the URL of the backend postgres:\/\/db\/state holds/,
    });
  });

  it("is to a folder only with --allow-file-urls, however that is spelt", () => {
    for (const backend of ["file:///state", "FILE:///state", "file:/state", " file:///state"]) {
      assert.throws(() => checkBackend(backend, false), /--allow-file-urls/);
      checkBackend(backend, true);
    }
    checkBackend("agent-volume", false);
  });

  it("is not changed by another spelling of the same place, but is by another cluster", () => {
    checkBinding({ ...held, backend: "s3://bucket/?region=eu-west-1", stack: "organization/app/prod" }, held);
    assert.throws(() => checkBinding({ ...held, clusterUid: "other" }, held), { reason: "BindingChanged" });
  });

  it("is changed by any option that chooses the place, in whatever order they come", () => {
    const change = (from: string, to: string) => () =>
      checkBinding({ ...held, backend: to }, { ...held, backend: from });
    const urls = [
      "azblob://state?storage_account=",
      "azblob://state?domain=",
      "gs://b?prefix=",
      "postgres://db?table=",
    ];
    for (const url of [...urls, "s3://b?endpoint="]) {
      assert.throws(change(`${url}one`, `${url}two`), /backend from .*one to .*two,/);
    }
    change("azblob://c?domain=d&storage_account=a", "azblob://c/?protocol=https&storage_account=a&domain=d")();
  });

  it("whose state is gone is given up by a flag in a set, and by a field in a Stack object", () => {
    const intent = { pulumiStack: "prod", source: { kind: "local", dir: "/app" }, spec: {} } as const;
    const messageFor = (set?: string) => stateMissing({ binding: held, intent: { ...intent, set } }, "absent").message;
    assert.match(messageFor("shop"), /up with --orphan\.$/);
    assert.match(messageFor(), /up by deleting the Stack with destroyOnFinalize: false\.$/);
  });

  it("is not made to the volume for a stack of Pulumi Cloud whose token was forgotten", () => {
    const wanted = { ...held, stack: "acme/prod" };
    assert.throws(() => checkBinding({ ...wanted, backend: "agent-volume" }), /give PULUMI_ACCESS_TOKEN/);
    checkBinding({ ...wanted, backend: "https://api.pulumi.com" });
  });

  it("never puts state in a folder that the agent replaces", () => {
    for (const backend of ["file://.", "file://~", "file://state"]) {
      assert.throws(() => checkBinding({ ...held, backend }), /would be lost/);
    }
  });
});

describe("an operation's flags", () => {
  const flagsOf = (spec: RunSpec) =>
    (["up", "preview", "destroy"] as const).map((operation) =>
      operationFlags(operation, spec).join(" ").replace("--yes --skip-preview", "").trim(),
    );

  it("come from the spec's own fields, of which only runProgram reaches a destroy", () => {
    const own = "--target=-a --target=b,c --target-dependents --refresh";
    const spec = { targets: ["-a", "b,c"], targetDependents: true, refresh: true, runProgram: true };
    assert.deepEqual(flagsOf(spec), [own, own, "--run-program"]);
    assert.deepEqual(flagsOf({ targetDependents: true }), ["", "", ""]);
  });

  it("come from updateTemplate first, wherever the operation has such a flag", () => {
    const update = { target: ["t"], replace: ["r"], targetDependents: true, refresh: true, runProgram: true };
    const more = { expectNoChanges: true, continueOnError: true, parallel: 3, message: "--yes" };
    const [shared, last] = ["--target-dependents --refresh --run-program", "--parallel=3 --message=--yes"];
    assert.deepEqual(flagsOf({ targets: ["overruled"], updateTemplate: { spec: { ...update, ...more } } }), [
      `--target=t --replace=r ${shared} --expect-no-changes --continue-on-error ${last}`,
      `--target=t --replace=r ${shared} --expect-no-changes ${last}`,
      `--target=t ${shared} --continue-on-error ${last}`,
    ]);
    const off = { target: [], refresh: false, runProgram: false };
    assert.deepEqual(flagsOf({ targets: ["a"], refresh: true, runProgram: true, updateTemplate: { spec: off } }), [
      "",
      "",
      "",
    ]);
  });
});

describe("an operation's outcome", () => {
  const explain = (errors: { message: string; urn?: string }[], output = "", exitCode: number | null = 255) => {
    const { kind, message } = explainFailure("UpdateFailed", {
      exitCode,
      errors,
      output,
      sourceDir: "/data/source",
      redact: new Redactor(new Set(["hush-hush"])).redact,
    });
    return [kind, message];
  };

  it("has secrets masked at any depth, even in a log that was cut short", async () => {
    const secret = { "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", ciphertext: "[secret]" };
    const type = "pulumi:pulumi:Stack";
    const metadata = { type, new: { type, outputs: { a: [{ b: secret, c: 1 }] } } };
    writeFiles(folder, { events: `${JSON.stringify({ resOutputsEvent: { metadata } })}\n{"summaryEv` });
    const { outputs, hasSecretOutput } = await readEvents(path.join(folder, "events"));
    assert.deepEqual([outputs, hasSecretOutput], [{ a: [{ b: "[secret]", c: 1 }] }, true]);
  });

  it("says how a service account gets a right that it lacks", () => {
    const message = 'configmaps "a" is forbidden: User "system:serviceaccount:shop:deployer" cannot patch resource';
    assert.match(explain([{ message }])[1]!, /resource\nBind a role .* to the ServiceAccount shop\/deployer, or give/);
    const quota = 'pods "a" is forbidden: exceeded quota';
    assert.deepEqual(explain([{ message: quota }]), ["own", quota]);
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

  it("is not the program's own if the CLI was killed", () => {
    const killed = explain([], "Updating (prod):\n", null);
    assert.deepEqual(killed, ["passing", "The Pulumi CLI was killed, perhaps for lack of memory."]);
  });

  it("keeps no half of a secret where a long text is cut", () => {
    assert.doesNotMatch(explain([{ message: `${"x".repeat(16 * 1024 - 6)}hush-hush` }])[1]!, /hush/);
    assert.doesNotMatch(explain([], `h-hush${"x".repeat(16_000)}\nlast`)[1]!, /hush/);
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

describe("turns on a state", () => {
  it("come one at a time and in order, also when someone gives up waiting", async () => {
    const [turns, impatient, never] = [new Turns(), new AbortController(), new AbortController().signal];
    const endFirst = await turns.take("state", never);
    const second = turns.take("state", impatient.signal);
    let hasThird = false;
    const third = turns.take("state", never).then(() => (hasThird = true));
    impatient.abort(new Error("gave up"));
    await assert.rejects(second, /gave up/);
    await turns.take("another state", never);
    await setImmediate();
    assert.equal(hasThird, false);
    endFirst();
    assert.equal(await third, true);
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

describe("a run's GOGC", () => {
  const stateOf = (types: string[]) => summarize({ resources: types.map((type) => ({ urn: type, type })) });
  const small = ["pulumi:pulumi:Stack", "kubernetes:core/v1:ConfigMap"];

  it("is raised only for a stack that is known to be small, and never over the user's", () => {
    assert.deepEqual(collectorEnv(stateOf(small), {}), { GOGC: "200" });
    assert.deepEqual(collectorEnv(stateOf(small), { GOGC: "50" }), {});
    for (const types of [[], [...small, "aws:s3:Bucket"], Array.from({ length: 201 }, () => small[1]!)])
      assert.deepEqual(collectorEnv(stateOf(types), {}), {});
  });
});
