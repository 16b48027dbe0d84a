import assert from "node:assert/strict";
import path from "node:path";
import { describe, it } from "node:test";
import { inspect } from "node:util";
import fc from "fast-check";
import { convert, type ConvertOptions } from "../../cli/import/convert.ts";
import { distinctNames } from "../../cli/import/names.ts";
import { renderIntent } from "../../hub/plan/render.ts";
import type { KubeClient } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { listPulumiObjects, type PulumiObject } from "../../lib/kube/pulumi-objects.ts";
import { customerOf, parseManifest } from "../../lib/model/manifests.ts";
import { DNS_LABEL } from "../../lib/model/names.ts";
import { folderWith } from "../support/manifest-files.ts";

const SHOP = { projectRepo: "https://git.example.com/team/shop.git", branch: "main" };
const literal = (value: string) => ({ type: "Literal", literal: { value } });
const fromSecret = (name: string, key: string) => ({ type: "Secret", secret: { name, key } });

function stack(id: string, spec: object = SHOP, metadata: object = {}): PulumiObject {
  const [namespace = "", name = ""] = id.split("/");
  return { metadata: { namespace, name, ...metadata }, spec: { stack: `${namespace}-${name}`, ...spec } };
}

/** Every manifest has passed the checks of `apply`. */
function imported(stacks: PulumiObject[], options: Partial<ConvertOptions> = {}, programs: PulumiObject[] = []) {
  const result = convert(stacks, programs, { cluster: "us1", region: "us", ...options });
  const manifests = result.manifests.map((manifest) => {
    const { value, problems } = parseManifest(JSON.parse(JSON.stringify(manifest)));
    return value ?? assert.fail(JSON.stringify([problems, manifest]));
  });
  const customers = manifests.filter((manifest) => manifest.kind === "Customer").map(customerOf);
  const sets = manifests.filter((manifest) => manifest.kind === "StackSet");
  const intentOf = (set: string, name: string) => {
    const { spec } = sets.find(({ metadata }) => metadata.name === set)!;
    const customer = customers.find((each) => each.name === name);
    const site = { id: `${set}/${name}/us`, set, customer, region: "us", cluster: { name: "us1", labels: {} } };
    const inputs = { secret: (secret: string) => `value of ${secret}`, upstream: () => ({ id: "" }) };
    const rendering = renderIntent({ set, setBorn: 1, number: 1, spec, pins: {} }, site, inputs);
    return rendering.refusal ? assert.fail(rendering.refusal.message) : rendering.intent;
  };
  const ids = customers.flatMap(({ name, adopt = [] }) => adopt.map(({ set }) => `${set}/${name}`));
  return { ...result, customers, sets, intentOf, ids };
}

describe("the names that import chooses", () => {
  const labelled = (labels: object) => ({ labels });
  const flux = { fluxSource: { sourceRef: { apiVersion: "a.b/v1", kind: "GitRepository", name: "fleet" } } };
  const cases: [title: string, stacks: PulumiObject[], options: Partial<ConvertOptions>, ids: string[]][] = [
    [
      "the Stack's name without the set's",
      [stack("x/shop-acme"), stack("x/globex-shop")],
      {},
      ["shop/acme", "shop/globex"],
    ],
    ["the namespace, where names repeat", [stack("acme/web"), stack("globex/web")], {}, ["shop/acme", "shop/globex"]],
    ["the namespace, where the name is the set's", [stack("acme/shop")], {}, ["shop/acme"]],
    ["a well-known label", [stack("x/one", SHOP, labelled({ tenant: "Acme_Corp" }))], {}, ["shop/acme-corp"]],
    [
      "the label asked for",
      [stack("x/one", SHOP, labelled({ tenant: "a", org: "b" }))],
      { customerLabel: "org" },
      ["shop/b"],
    ],
    [
      "the field asked for",
      [stack("x/one", SHOP, labelled({ tenant: "a" }))],
      { customerFrom: "namespace" },
      ["shop/x"],
    ],
    ["the set asked for", [stack("x/store-acme")], { set: "store" }, ["store/acme"]],
    ["the program's folder", [stack("x/a", { ...SHOP, repoDir: "/apps/Billing/" })], {}, ["billing/a"]],
    ["the repository, for a folder such as deploy", [stack("x/a", { ...SHOP, repoDir: "deploy" })], {}, ["shop/a"]],
    [
      "a Flux source and a Program",
      [stack("x/a", flux), stack("x/b", { programRef: { name: "p.q" } })],
      {},
      ["fleet/a", "p-q/b"],
    ],
    [
      "one set for two ways of writing a repository",
      [stack("x/a"), stack("x/b", { projectRepo: "git@git.example.com:team/shop", branch: "next", repoDir: "./" })],
      {},
      ["shop/a", "shop/b"],
    ],
    [
      "longer ones for two programs in folders of one name",
      [stack("x/a", { ...SHOP, repoDir: "web/infra" }), stack("x/b", { ...SHOP, repoDir: "db/infra" })],
      {},
      ["shop-web-infra/a", "shop-db-infra/b"],
    ],
    [
      "a customer each for Stacks that would share a stack",
      [stack("x/prod", SHOP, labelled({ customer: "acme" })), stack("x/test", SHOP, labelled({ customer: "acme" }))],
      {},
      ["shop/acme-prod", "shop/acme-test"],
    ],
  ];
  for (const [title, stacks, options, ids] of cases) {
    it(title, () => {
      assert.deepEqual(imported(stacks, options).ids, ids);
      assert.deepEqual(imported(stacks.toReversed(), options).ids, ids);
    });
  }

  it("one set for Programs of one name only if they are the same", () => {
    const program = (namespace: string, word: string) => ({ metadata: { namespace, name: "app" }, program: { word } });
    const stacks = ["a", "b", "c"].map((namespace) => stack(`${namespace}/web`, { programRef: { name: "app" } }));
    const { ids } = imported(stacks, {}, [program("a", "one"), program("b", "one"), program("c", "two")]);
    assert.deepEqual(ids, ["app-a/a", "app-a/b", "app-c/c"]);
  });

  it("are valid and distinct, whatever is wished for", () => {
    const wish = fc.oneof(fc.string({ unit: fc.constantFrom("a", "A", "-", ".", "é") }), fc.string({ minLength: 70 }));
    fc.assert(
      fc.property(fc.uniqueArray(wish), (wishes) => {
        const names = distinctNames(new Map(wishes.map((text) => [text, [text]])));
        assert.equal(new Set(names.values()).size, wishes.length);
        for (const [text, name] of names) assert.ok(DNS_LABEL.test(text) ? name === text : DNS_LABEL.test(name), name);
      }),
    );
  });

  it("refuses Stacks that lack the label asked for", () => {
    const message = /no label org: x\/one\. Label them, or add -l org/;
    assert.throws(() => imported([stack("x/one")], { customerLabel: "org" }), { code: "invalid", message });
  });
});

describe("what import prints", () => {
  it("one Customer for a customer's Stacks, with its plain config, backends and namespace", () => {
    const { customers, sets, notes } = imported([
      stack("acme/shop", {
        ...SHOP,
        backend: "s3://a",
        config: { size: 2, plan: "gold", pin: "" },
        secrets: { pin: "1" },
      }),
      stack("acme/db", {
        ...SHOP,
        repoDir: "db",
        backend: "s3://a",
        envRefs: { PULUMI_BACKEND_URL: literal("s3://b") },
        config: { size: 3, plan: "gold" },
      }),
    ]);
    assert.deepEqual(sets, []);
    assert.deepEqual(customers, [
      {
        name: "acme",
        labels: {},
        regions: ["us"],
        homeRegion: "us",
        clusters: { us: "us1" },
        config: { plan: "gold", "db.size": 3, "shop.size": 2 },
        adopt: [
          { set: "db", region: "us", stack: "acme-db", backend: "s3://b", namespace: "acme" },
          { set: "shop", region: "us", stack: "acme-shop", backend: "s3://a", namespace: "acme" },
        ],
      },
    ]);
    assert.match(notes, /Set db, for acme\. Its template must give:\n {2}source: +\S+shop.git, folder db, at main/);
    assert.match(notes, /size: \$\{customer.config.db.size\}/);
  });

  it("sets that give each stack what its Stack had", () => {
    const envRefs = { PULUMI_CONFIG_PASSPHRASE: fromSecret("pulumi", "passphrase"), AWS_REGION: literal("us-east-1") };
    const common = { ...SHOP, envRefs, updateTemplate: { spec: { message: "${literally}" } } };
    const { intentOf, sets, notes } = imported(
      [
        stack("acme/web", { ...common, backend: "s3://a", config: { "aws:tags": { a: "${b}" }, size: 1 } }),
        stack("globex/web", { ...common, backend: "gs://b", branch: undefined, commit: "a".repeat(40), refresh: true }),
      ],
      { withSets: true },
    );
    const fleetSecrets = (customer: string) => ({
      PULUMI_CONFIG_PASSPHRASE: literal(`value of shop-${customer}-passphrase`),
      AWS_REGION: literal("value of shop-aws-region"),
    });
    const { updateTemplate } = common;
    const [acme, globex] = ["acme", "globex"].map(
      (name) => JSON.parse(JSON.stringify(intentOf("shop", name).spec)) as object,
    );
    const config = { "aws:tags": { a: "${b}" }, size: 1 };
    assert.deepEqual(acme, { backend: "s3://a", config, envRefs: fleetSecrets("acme"), updateTemplate });
    assert.deepEqual(globex, { backend: "gs://b", refresh: true, envRefs: fleetSecrets("globex"), updateTemplate });
    assert.deepEqual(sets[0]?.spec.customers, ["acme", "globex"]);
    assert.doesNotMatch(JSON.stringify(sets[0].spec.template), /acme|globex/);
    assert.deepEqual(sets[0].spec.naming, { namespace: "${customer}" });
    assert.match(notes, /shop-globex-passphrase: key passphrase of Secret globex\/pulumi/);
  });

  it("an empty passphrase as it is, since no fleet secret can be empty", () => {
    const envRefs = { PULUMI_CONFIG_PASSPHRASE: literal("") };
    const workspaceTemplate = { spec: { env: [{ name: "PULUMI_CONFIG_PASSPHRASE" }] } };
    const stacks = [stack("x/a", { ...SHOP, envRefs }), stack("x/b", { ...SHOP, workspaceTemplate })];
    const { intentOf, notes } = imported(stacks, { withSets: true });
    for (const name of ["a", "b"]) assert.deepEqual(intentOf("shop", name).spec.envRefs, envRefs);
    assert.doesNotMatch(notes, /secret set/);
  });

  it("the backend of the workspace's variable, which wins over the others", () => {
    const withVariable = (variable: object) => ({
      ...SHOP,
      backend: "s3://field",
      envRefs: { PULUMI_BACKEND_URL: literal("s3://ref") },
      workspaceTemplate: { spec: { env: [{ name: "PULUMI_BACKEND_URL", ...variable }] } },
    });
    const { customers } = imported([
      stack("x/a", withVariable({ value: "s3://variable" })),
      stack("x/b", withVariable({ valueFrom: { secretKeyRef: { name: "state", key: "url" } } })),
    ]);
    assert.deepEqual(
      customers.map(({ adopt }) => adopt![0]!.backend),
      ["s3://variable", undefined],
    );
  });

  it("a prerequisite as a dependency", () => {
    const stacks = [
      stack("acme/db", { ...SHOP, repoDir: "db" }),
      stack("acme/shop", { ...SHOP, prerequisites: [{ name: "db" }] }),
    ];
    const { sets } = imported(stacks, { withSets: true });
    assert.deepEqual(
      sets.map(({ metadata, spec }) => [metadata, spec.dependsOn]),
      [
        [{ name: "db", namespace: "acme" }, undefined],
        [{ name: "shop", namespace: "acme" }, [{ set: "db" }]],
      ],
    );
  });

  it("no secret, wherever a Stack has one", () => {
    const secretive = {
      branch: "main",
      secrets: { one: "canary", type: "canary" },
      secretsRef: { two: literal("canary"), three: { ...fromSecret("a", "b"), literal: { value: "canary" } } },
      envRefs: { PULUMI_CONFIG_PASSPHRASE: literal("canary") },
      gitAuth: { basicAuth: { userName: literal("canary"), password: literal("canary") } },
      workspaceTemplate: {
        spec: { env: [{ name: "TOKEN", value: "canary" }], podTemplate: { spec: { hostname: "canary" } } },
      },
    };
    const stacks = [
      stack("x/a", {
        ...secretive,
        projectRepo: "https://canary@example.com/a.git",
        backend: "postgres://u:canary@h/db",
      }),
      stack("x/b", {
        ...secretive,
        projectRepo: "ssh://git:canary@example.com/b.git",
        backend: "azblob://c?sig=canary",
      }),
      stack("x/c", { ...SHOP, envRefs: { PULUMI_BACKEND_URL: literal("postgres://h/db?password=canary") } }),
      stack("x/d", { ...SHOP, secrets: { one: ["canary"] } }, { annotations: { applied: "canary" } }),
    ];
    for (const withSets of [false, true]) {
      const { manifests, notes, warnings, ids } = imported(stacks, { withSets });
      assert.deepEqual(ids, ["shop/c", "a/x", "b/x"]);
      assert.doesNotMatch(JSON.stringify([manifests, notes, warnings]), /canary/);
    }
  });

  it("a warning for each Stack that it leaves out, and for what an apply would replace", () => {
    const unfit = [
      stack("x/going", SHOP, { deletionTimestamp: "2026-01-01T00:00:00Z" }),
      stack("x/look", { ...SHOP, preview: true }),
      stack("x/bare", {}),
    ];
    const stacks = [
      ...unfit,
      stack("x/acme", { ...SHOP, envSecrets: ["aws"] }),
      stack("y/b", { ...SHOP, repoDir: "db" }),
    ];
    const { warnings } = imported(stacks, { set: "shop", knownCustomers: new Set(["acme"]) });
    const expected = [
      /x\/going is left out: it is being deleted/,
      /x\/look is left out: it only previews/,
      /x\/bare is left out: no source/,
      /Set shop has Stacks of 2 different programs/,
      /in several namespaces.*: envSecrets/,
      /The hub has acme already/,
    ];
    assert.equal(warnings.length, expected.length, warnings.join("\n"));
    expected.forEach((pattern, index) => assert.match(warnings[index]!, pattern));
    assert.throws(() => imported(unfit), { code: "invalid", message: /No Stack can be adopted.*only previews/s });
  });
});

it("a malformed kubeconfig is refused by its line, and never quoted", async (t) => {
  const folder = folderWith(t, { bar: "users:\n- token: |canary", star: "token: *canary", bang: "token: !canary x" });
  const warn = t.mock.method(process, "emitWarning");
  for (const [name, cause] of Object.entries({
    bar: /at line 2\./,
    star: /not valid YAML/,
    bang: /no current context/,
  })) {
    await assert.rejects(loadKubeconfig(path.join(folder, name)), (error) => {
      assert.match(inspect(error), cause);
      assert.doesNotMatch(inspect(error), /canary/);
      return true;
    });
  }
  assert.equal(warn.mock.callCount(), 0);
});

it("Stacks are listed page by page (on a simulated API server)", async () => {
  const asked: string[] = [];
  const kube = {
    getIfPresent: () => Promise.resolve({ resources: [{ name: "stacks" }] }),
    request(_method: string, path: string) {
      const isFirst = asked.push(path) === 1;
      return Promise.resolve({ items: [stack(`x/s${asked.length}`)], metadata: isFirst ? { continue: "a=" } : {} });
    },
  } as unknown as KubeClient;
  const listed = await listPulumiObjects(kube, "stacks", { namespace: "x", labelSelector: "a=b" });
  assert.deepEqual(listed, [stack("x/s1"), stack("x/s2")]);
  assert.equal(asked[1], "/apis/pulumi.com/v1/namespaces/x/stacks?limit=250&labelSelector=a%3Db&continue=a%3D");
  assert.equal(await listPulumiObjects(kube, "programs"), undefined);
});
