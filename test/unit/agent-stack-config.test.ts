// What a run makes of a spec's config, variables and account. The API server's answers are stand-ins here.
import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";
import { parse } from "yaml";
import { References, type ObjectData } from "../../agent/references.ts";
import { chooseEncryption, type EncryptionChoices } from "../../agent/run/encryption.ts";
import { checkOwnKubeconfig, grantKubeAccess } from "../../agent/run/kube-access.ts";
import { applyConfig, readConfig } from "../../agent/run/stack-config.ts";
import { parseConfigPath, StackFile } from "../../agent/run/stack-file.ts";
import { readVariables } from "../../agent/run/variables.ts";
import { Workspace } from "../../agent/run/workspace.ts";
import { KubeError, type KubeClient } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import type { Intent } from "../../lib/model/intent.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { eventually } from "../support/poll.ts";
import { literal, never } from "../support/sources.ts";

function referencesTo(objects: ObjectData = {}, overrides: Partial<Record<keyof KubeClient, unknown>> = {}) {
  const getIfPresent = (url: string) => {
    const isSecret = url.includes("/secrets/");
    const found = objects[`${isSecret ? "Secret" : "ConfigMap"} ${path.basename(url)}`];
    const entries = Object.entries(found ?? {}).map(([key, value]) => [key, isSecret ? btoa(value) : value] as const);
    return Promise.resolve(found && { data: Object.fromEntries(entries) });
  };
  const kube = { namespace: "agent", getIfPresent, ...overrides } as KubeClient;
  return new References({ kube, env: {}, allowEnv: [], allowPath: [] }, "team", never);
}

const intentWith = (spec: RunSpec, set?: string): Intent => ({
  set,
  pulumiStack: "prod",
  source: { kind: "archive", digest: "" },
  spec,
});
const fileOf = (text: string) => new StackFile("Pulumi.prod.yaml", text, "app");

describe("the stack's file", () => {
  /** A secret's ciphertext is its value in brackets. */
  async function render(checkedIn: string, spec: RunSpec, objects?: ObjectData, set?: string) {
    const entries = await readConfig(intentWith(spec, set), referencesTo(objects));
    const secrets = entries.flatMap((entry) => ("secret" in entry ? entry.secret : []));
    const file = fileOf(checkedIn);
    applyConfig(file, entries, new Map(secrets.map((secret) => [secret, `<${secret}>`])));
    file.addEnvironments(spec.environment ?? []);
    const text = file.toString();
    return { text, ...(parse(text, { version: "1.1" }) as { config: JsonObject; environment?: unknown }) };
  }

  it("replaces keys however they are spelt, removes those set to null, and leaves the rest as written", async () => {
    const checkedIn = "config:\n  a: 1\n  app:b: 2\n  app:c: 3\n  aws:config:region: old\n  id: 12345678901234567890\n";
    const config = {
      "app:a": { on: "yes" },
      b: "two\nlines: x",
      c: null,
      "aws:region": "eu",
      "stackfleet:set": "forged",
    };
    const { text, ...file } = await render(checkedIn, { config }, {}, "base");
    assert.match(text, /id: 12345678901234567890\n/);
    const { "app:id": id, ...others } = file.config;
    assert.deepEqual(others, {
      "app:a": { on: "yes" },
      "app:b": "two\nlines: x",
      "aws:region": "eu",
      "stackfleet:set": "base",
    });
  });

  it("takes config, configRef, secrets, secretsRef and secretPaths in that order, and keys as they are", async () => {
    const ref = { name: "map", key: "json" };
    const spec = {
      config: { "a.b": 1, b: 1, c: 1, d: 1, e: 1 },
      configRef: { "app:b": ref, c: ref, d: ref, e: { ...ref, json: true } },
      secrets: { c: "inline", d: "inline" },
      secretsRef: { "app:d": literal("ref") },
      secretPaths: { "e.list[2]": literal("third"), "e.list[1]": literal("second"), "aws:tags.no": literal("new") },
    };
    const json = '\ufeff{\r\n\t"list": ["first"]\r\n}\r\n';
    assert.deepEqual((await render("", spec, { "ConfigMap map": { json } })).config, {
      "app:a.b": 1,
      "app:b": json,
      "app:c": { secure: "<inline>" },
      "app:d": { secure: "<ref>" },
      "app:e": { list: ["first", { secure: "<second>" }, { secure: "<third>" }] },
      "aws:tags": { no: { secure: "<new>" } },
    });
  });

  it("keeps the values of aliases whose anchor is replaced or edited", async () => {
    const checkedIn = "\ufeffconfig:\r\n  a: &shared { size: 1 }\r\n  b: *shared\r\n  c: *shared\r\n";
    const { config } = await render(checkedIn, { config: { a: 2 }, secretPaths: { "b.key": literal("k") } });
    assert.deepEqual(config, { "app:a": 2, "app:b": { size: 1, key: { secure: "<k>" } }, "app:c": { size: 1 } });
  });

  it("adds ESC environments after the checked-in ones, in either form", async () => {
    const environmentOf = async (text: string) => (await render(text, { environment: ["a", "no"] })).environment;
    assert.deepEqual(await environmentOf(""), ["a", "no"]);
    assert.deepEqual(await environmentOf("environment: [a, b]"), ["b", "a", "no"]);
    assert.deepEqual(await environmentOf("environment: { values: { x: 1 } }"), {
      values: { x: 1 },
      imports: ["a", "no"],
    });
  });

  it("reads paths as Pulumi does", () => {
    assert.deepEqual(parseConfigPath('aws:a.b[10]["c.\\"d"].e'), ["aws:a", "b", 10, 'c."d', "e"]);
    assert.deepEqual(parseConfigPath('["a.b"].["c"]'), ["a.b", "c"]);
    for (const text of ["", "a..b", "a.", "[0]", "a[b]", "a[0"]) assert.throws(() => parseConfigPath(text), /no path/);
  });

  it("refuses what Pulumi could not read", async () => {
    const refusals: [string, RunSpec, RegExp][] = [
      ["- a list", {}, /Pulumi.prod.yaml cannot be read/],
      ["config: { a: *unknown }", {}, /Pulumi.prod.yaml cannot be read/],
      ["config: [a]", {}, /Pulumi.prod.yaml cannot be read/],
      ["", { config: { "a:b:c": 1 } }, /config key "a:b:c"/],
      ["", { config: { db: "text" }, secretPaths: { "db.key": literal("k") } }, /"db": it needs a map/],
      ["", { secretPaths: { "list[1]": literal("k") } }, /a list with room for item 1/],
      ["", { configRef: { a: { name: "map", key: "text", json: true } } }, /"text" of ConfigMap map is not JSON/],
      ["", { configRef: { a: { name: "map", key: "txet" } } }, /team\/map has no key "txet". It has: text/],
    ];
    for (const [checkedIn, spec, message] of refusals) {
      await assert.rejects(render(checkedIn, spec, { "ConfigMap map": { text: "a: 1" } }), message);
    }
  });
});

describe("the secrets provider", () => {
  const [SALT, SECRET] = ["encryptionsalt: mine\n", "config: { db: { password: { secure: abc } } }\n"];
  const KMS = "secretsprovider: awskms://file\nencryptedkey: file-key\n";
  const inState = { type: "cloud", state: { url: "gcpkms://state", encryptedkey: "state-key" } };
  const choose = (text: string, choices: Partial<EncryptionChoices> = {}) =>
    Object.values(
      chooseEncryption({
        file: fileOf(text),
        inState: undefined,
        wanted: undefined,
        hasUsersPassphrase: false,
        ...choices,
      }),
    ).filter(Boolean);

  it("is the file's if it holds secrets, else the state's, else the spec's, else the file's", () => {
    const wanted = "hashivault://spec";
    assert.deepEqual(choose(KMS + SECRET, { inState, wanted }), ["awskms://file", "file-key"]);
    assert.deepEqual(choose(KMS, { inState, wanted }), ["gcpkms://state", "state-key"]);
    assert.deepEqual(choose(SALT, { inState: { type: "service" }, hasUsersPassphrase: true }), []);
    assert.deepEqual(choose(KMS, { wanted }), [wanted]);
    assert.deepEqual(choose(KMS), ["awskms://file", "file-key"]);
    assert.throws(() => choose("", { wanted: "--help" }), /secretsProvider must be/);
  });

  it("goes with a checked-in salt only given the user's passphrase", () => {
    assert.deepEqual(choose(SALT + SECRET, { hasUsersPassphrase: true }), ["mine"]);
    assert.deepEqual(choose(SALT), []);
    assert.throws(() => choose(SALT + SECRET), /Pulumi.prod.yaml holds secrets.*PULUMI_CONFIG_PASSPHRASE/);
  });
});

describe("a spec's variables", () => {
  const objects = {
    "ConfigMap map": { A: "map", B: "map" },
    "Secret whole": { B: "whole", C: "whole", PULUMI_ACCESS_TOKEN: "whole" },
    "Secret token": { accessToken: "token\n", unused: "other" },
  };

  it("are read in the operator's order, and as a pod would", async () => {
    const references = referencesTo(objects);
    const env = [
      { name: "E", value: "$(A) $$(A) $(UNKNOWN)" },
      { name: "EMPTY" },
      { name: "F", valueFrom: { configMapKeyRef: { name: "map", key: "A" } } },
      { name: "A", valueFrom: { secretKeyRef: { name: "whole", key: "absent", optional: true } } },
      { name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
    ];
    const envFrom = [
      { prefix: "X_", configMapRef: { name: "map" } },
      { secretRef: { name: "absent", optional: true } },
    ];
    const spec = {
      envs: ["map"],
      envSecrets: ["whole"],
      accessTokenSecret: "token",
      envRefs: { C: literal("re$$f"), E: literal("ref") },
      workspaceTemplate: { spec: { env, envFrom } },
    };
    assert.deepEqual(await readVariables(spec, references), {
      ...{ A: "map", B: "whole", C: "re$$f", E: "map $(A) $(UNKNOWN)", EMPTY: "", F: "map" },
      ...{ X_A: "map", X_B: "map", PULUMI_ACCESS_TOKEN: "token" },
    });
    assert.deepEqual([...references.secretValues].sort(), ["re$$f", "ref", "token\n", "whole"]);
    assert.deepEqual(references.used["Secret token"], { accessToken: "token\n" });
  });

  it("come from the last run only for an object that is gone, not for one that is new or cannot be read", async () => {
    const spec = { envs: ["map"], envSecrets: ["gone"] };
    const last = { "ConfigMap map": { A: "old" }, "Secret gone": { G: "old" } };
    const failing = { getIfPresent: () => Promise.reject(new KubeError(403, "Forbidden")) };
    const [references, refused] = [referencesTo(objects), referencesTo(objects, failing)];
    for (const each of [references, refused]) each.fallBackOn(last);
    assert.deepEqual(await readVariables(spec, references), { A: "map", B: "map", G: "old" });
    await assert.rejects(readVariables(spec, refused), /Cannot read ConfigMap team\/map: Forbidden/);
  });

  it("are refused, without their values, where they cannot or may not be set", async () => {
    const refusals: [RunSpec["envRefs"], RegExp][] = [
      [{ KEY: literal("hush\0") }, /: The variable KEY cannot be set: its value holds a NUL byte\. [^h]*$/],
      [{ KEY: literal("x".repeat(200_000)) }, /over 128 KiB/],
      [{ KEY: { type: "Env", env: { name: "HOME" } } }, /--allow-env HOME/],
      [
        { KEY: { type: "Secret", secret: { name: "a", key: "b", namespace: "other" } } },
        /outside the stack's namespace/,
      ],
    ];
    for (const [envRefs, message] of refusals)
      await assert.rejects(readVariables({ envRefs }, referencesTo()), message);
  });
});

describe("what is read for Git", () => {
  const token = "t".repeat(40);
  const objects = {
    "Secret login": { username: "git", password: "word\n" },
    "Secret token": { username: token, password: "x-oauth-basic" },
    "Secret ssh": { identity: "key", password: "phrase", known_hosts: "github.com ssh-ed25519 AAAA" },
  };
  const ref = (name: string, key: string) => ({ type: "Secret", secret: { name, key } }) as const;

  it("is hidden if it is a password, a key or a token, and not if it is a name", async () => {
    const cases: [RunSpec, string[]][] = [
      [{ gitAuthSecret: "login" }, ["word"]],
      [{ gitAuth: { basicAuth: { userName: ref("login", "username"), password: literal("word") } } }, ["word"]],
      [{ gitAuthSecret: "token" }, ["x-oauth-basic", token]],
      [
        { gitAuth: { sshAuth: { sshPrivateKey: ref("ssh", "identity"), password: ref("ssh", "password") } } },
        ["key\n", "phrase"],
      ],
      [
        {
          gitAuth: { githubApp: { appID: literal("123"), installationID: literal("456"), privateKey: literal("key") } },
        },
        ["key\n"],
      ],
    ];
    for (const [spec, hidden] of cases) {
      const references = referencesTo(objects);
      await references.gitCredentials(spec);
      assert.deepEqual([...references.secretValues], hidden);
    }
  });
});

describe("a run's access to Kubernetes", () => {
  const agent = {
    name: "here",
    cluster: { server: "https://cluster.test" },
    user: { token: "agent" },
    namespace: "agent",
  };

  it("is not traded for a file of the agent's through KUBECONFIG", async () => {
    const check = (KUBECONFIG: string) => checkOwnKubeconfig({ KUBECONFIG }, referencesTo());
    for (const value of ["/made-up/config", "ours:../../made-up", "~/made-up"]) {
      await assert.rejects(check(value), /KUBECONFIG may name only/);
    }
    for (const value of ["clusters/prod.yaml", "clusters:\n- server: https://other.test\n"]) await check(value);
  });

  it("is the agent's without an account, and with one a token that is renewed before it ends", async (t) => {
    const folder = await makeTemporaryFolder("access");
    const ended = new AbortController();
    t.after(() => {
      ended.abort();
      rmSync(folder, { recursive: true, maxRetries: 5 });
    });
    const workspace = new Workspace(folder, { clusterUid: "", backend: "", project: "app", stack: "prod" });
    const urls: string[] = [];
    const request = (_method: string, url: string) =>
      urls.push(url) === 2
        ? Promise.reject(new KubeError(0, "The Kubernetes API did not answer"))
        : Promise.resolve({
            spec: { expirationSeconds: urls.length === 1 ? 0.1 : 600 },
            status: { token: `t${urls.length}` },
          });
    const grant = async (spec: RunSpec, set?: string) => {
      await grantKubeAccess(workspace, agent, intentWith(spec, set), referencesTo({}, { request }), ended.signal);
      return loadKubeconfig(workspace.kubeconfigFile);
    };

    assert.deepEqual(await grant({}, "shop"), agent);
    for (const set of [undefined, "team.stack"])
      assert.deepEqual(await grant({}, set), { ...agent, namespace: "team" });
    const { user } = await grant({ serviceAccountName: "a", workspaceTemplate: { spec: { serviceAccountName: "b" } } });
    await eventually(() => assert.equal(readFileSync(user.tokenFile as string, "utf8"), "t3"));
    assert.equal(urls[0], "/api/v1/namespaces/team/serviceaccounts/b/token");
  });
});
