// The library on the real CLI, the real provider and two API servers: packed, under plain `pulumi up`, and under an agent.
import assert from "node:assert/strict";
import { cp, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { KubeConfig } from "@kubernetes/client-node";
import { execa } from "execa";
import { inheritedVariables, pulumiVariables } from "../../lab/variables.ts";
import { KubeClient } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { launcherOf, packageRoot } from "../../lib/platform/installation.ts";
import { ensureTools, pathWith } from "../../lib/tools/tools.ts";
import { regionalName } from "../../sdk/naming/index.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { deploy, outputsOf } from "../support/builds.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository } from "../support/git.ts";
import { load } from "../support/manifest-files.ts";
import { startClusters, type TestCluster } from "../support/services.ts";
import { simulatedKeys } from "../support/simulated-services.ts";

const NAMES = [
  ...["after-await", "auto-named", "chart-v3", "chart-v4", "file-v1", "file-v2", "full-name", "group-file-v1"],
  ...["group-v1", "group-v2", "in-apply", "in-component", "kustomized", "kustomized-v2", "nested-v2", "plain"],
  ...["release", "renamed", "unparented-in-component"],
];

const keys = await simulatedKeys();
const folder = await makeTemporaryFolder("sdk");
const project = path.join(folder, "project");
const buckets = path.join(folder, "buckets");
const bothClusters = path.join(folder, "kubeconfig");
let clusters: TestCluster[] = [];
let us: { kubeconfig: string }, eu: { kubeconfig: string };
let env: NodeJS.ProcessEnv, kubectl: string;

async function installProject() {
  await cp(path.join(packageRoot, "test/fixtures/regions"), project, { recursive: true });
  for (const file of ["package.json", "package-lock.json"])
    await cp(path.join(packageRoot, "examples/saas/shop", file), path.join(project, file));
  await execa("npm", ["pack", "./sdk", "--pack-destination", folder], { cwd: packageRoot });
  const tarball = (await readdir(folder)).find((file) => file.endsWith(".tgz"))!;
  const flags = ["--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
  await execa("npm", ["install", ...flags, path.join(folder, tarball)], { cwd: project });
  const sdk = "node_modules/@pulumi/pulumi";
  await cp(path.join(project, sdk), path.join(project, "other", sdk), { recursive: true });
}

/** The contexts `us`, which is current, and `eu`. Their namespace does not exist, so no object may fall back to it. */
function kubeconfigOfBoth() {
  const both = new KubeConfig();
  for (const [name, { kubeconfig }] of Object.entries({ us, eu })) {
    const one = new KubeConfig();
    one.loadFromFile(kubeconfig);
    both.addCluster({ ...one.getCurrentCluster()!, name });
    both.addUser({ ...one.getCurrentUser()!, name });
    both.addContext({ name, cluster: name, user: name, namespace: "absent" });
  }
  both.setCurrentContext("us");
  return both.exportConfig();
}

before(async () => {
  const { folders, executables } = await ensureTools(["pulumi", "pulumi-kubernetes", "kubectl"]);
  kubectl = executables.kubectl;
  const installed = installProject();
  installed.catch(() => undefined);
  clusters = await startClusters(2);
  await installed;
  us = { kubeconfig: clusters[0]!.kubeconfig };
  eu = { kubeconfig: clusters[1]!.kubeconfig };

  const bin = path.join(folder, "bin");
  await mkdir(bin);
  const plugins = {
    "language-nodejs": "agent/host/main",
    "resource-stackfleet": "provider/main",
    "resource-cloud": "test/support/cloud-provider-main",
  };
  for (const [name, module] of Object.entries(plugins)) {
    await writeFile(path.join(bin, `pulumi-${name}`), launcherOf(module), { mode: 0o755 });
  }
  await writeFile(bothClusters, kubeconfigOfBoth());
  env = {
    ...inheritedVariables(),
    ...pulumiVariables({}),
    PATH: pathWith([bin, ...folders]),
    HOME: folder,
    PULUMI_HOME: path.join(folder, "pulumi"),
    PULUMI_BACKEND_URL: `file://${folder}`,
    ...keys.env,
    NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE ?? path.join(folder, "compiled"),
    KUBECONFIG: bothClusters,
    CLOUD_FOLDER: buckets,
    STACKFLEET_CLUSTER: "from-variable",
  };
});
after(stopper(folder, () => Promise.all(clusters.map((cluster) => cluster.stop()))));

async function newStack(name: string) {
  const pulumi = async (args: string[], program?: object) => {
    const options = { cwd: project, env: { ...env, PROGRAM: JSON.stringify(program) }, extendEnv: false };
    return (await execa("pulumi", [...args, "--stack", name], { ...options, timeout: 240_000 })).stdout;
  };
  await pulumi(["stack", "init", `--secrets-provider=${keys.secretsProvider}`]);
  return {
    pulumi,
    up: (program: object) => pulumi(["up", "--yes", "--skip-preview"], program),
    preview: (program: object) => pulumi(["preview"], program),
    expectNoChanges: (program: object) => pulumi(["preview", "--expect-no-changes"], program),
  };
}

const resultIn = (output: string) => JSON.parse(/RESULT (.*)/.exec(output)![1]!) as Record<string, unknown>;

/** The ConfigMaps that programs made, by name. */
async function objectsIn({ kubeconfig }: { kubeconfig: string }, namespace = "default") {
  const args = ["--kubeconfig", kubeconfig, "get", "--raw", `/api/v1/namespaces/${namespace}/configmaps`];
  const { items } = JSON.parse((await execa(kubectl, args)).stdout) as {
    items: { metadata: { name: string; uid: string; labels?: Record<string, string> } }[];
  };
  return items
    .map(({ metadata: { name, uid, labels } }) => ({ name, uid, labels }))
    .filter(({ name }) => name !== "kube-root-ca.crt");
}

/** For `us` and `eu`, whether the programs' patch is on the namespace's default account. */
const patchedIn = (namespace: string) =>
  Promise.all(
    [us, eu].map(async ({ kubeconfig }) => {
      const kube = new KubeClient(await loadKubeconfig(kubeconfig));
      return (
        "imagePullSecrets" in
        (await kube.request<object>("GET", `/api/v1/namespaces/${namespace}/serviceaccounts/default`))
      );
    }),
  );

const withoutChance = (objects: Awaited<ReturnType<typeof objectsIn>>) =>
  objects.map(({ name, labels }) => ({ name: name.replace(/^(auto-named)-.*/, "$1"), labels }));

describe("the library", { concurrency: 3 }, () => {
  describe("a program on the default provider", { concurrency: 1 }, () => {
    let stack: Awaited<ReturnType<typeof newStack>>;
    let inUs: Awaited<ReturnType<typeof objectsIn>>, inEu: typeof inUs;
    const inRegions = (regions: object, home: string | null = "us") => ({ program: "regions", regions, home });
    const byContext = { us: { kubeconfig: bothClusters }, eu: { context: "eu" } };

    before(async () => {
      stack = await newStack("default-provider");
      const settings = ["kubernetes:namespace=default", "kubernetes:suppressDeprecationWarnings=true"];
      await stack.pulumi(["config", "set-all", ...settings.map((setting) => `--plaintext=${setting}`)]);
      await stack.up({ program: "single" });
      inUs = await objectsIn(us);
      assert.deepEqual(
        withoutChance(inUs).map(({ name }) => name),
        NAMES,
      );
    });

    it("is refused in the preview if `home` is the wrong cluster", async () => {
      await assert.rejects(
        stack.preview(inRegions(byContext, "eu")),
        /is the same live object in regions "(us|eu)" and "(us|eu)". Either `home` is not the region/,
      );
    });

    it("goes from one cluster to two regions, with the same names in both and nothing recreated", async () => {
      // The home region is not the first, so that the order cannot be what decides.
      const program = inRegions({ eu: byContext.eu, us: byContext.us });
      await stack.up(program);
      inEu = await objectsIn(eu);
      assert.deepEqual(await objectsIn(us), inUs);
      assert.deepEqual(withoutChance(inEu), withoutChance(inUs));
      assert.deepEqual(await patchedIn("default"), [true, true]);
      await stack.expectNoChanges(program);
    });

    it("changes nothing when the regions are reordered", async () => {
      await stack.pulumi(["up", "--yes", "--skip-preview", "--expect-no-changes"], inRegions(byContext));
      assert.deepEqual([await objectsIn(us), await objectsIn(eu)], [inUs, inEu]);
    });

    it("removes one region and renames the other", async () => {
      const program = inRegions({ europe: { kubeconfig: bothClusters, context: "eu", aliases: ["eu"] } }, null);
      await stack.up(program);
      assert.deepEqual([await objectsIn(us), await objectsIn(eu)], [[], inEu]);
      assert.deepEqual(await patchedIn("default"), [false, true]);
      await stack.expectNoChanges(program);
    });

    it("adds a region", async () => {
      const program = inRegions({ america: us, europe: eu }, null);
      await stack.up(program);
      assert.deepEqual(await objectsIn(eu), inEu);
      assert.deepEqual(withoutChance(await objectsIn(us)), withoutChance(inUs));
      await stack.expectNoChanges(program);
    });
  });

  it("runs the example's two programs under an agent, which lends it", async (t) => {
    const example = path.join(packageRoot, "examples/regions");
    const { names, mistakes, warnings } = await load(example, ["fleet"]);
    const again = await load(example, ["second-region.yaml"]);
    assert.deepEqual([names.length, mistakes, warnings, again.mistakes], [5, [], [], []]);

    const repository = new TestRepository(path.join(folder, "example"));
    await cp(example, repository.folder, { recursive: true });
    // With this lock file and this cache, the install downloads nothing that the one above has not.
    const lockFile = await readFile(path.join(packageRoot, "examples/saas/shop/package-lock.json"), "utf8");
    const source = repository.commit({ "baseline/package-lock.json": lockFile });
    const env = { npm_config_cache: (await execa("npm", ["config", "get", "cache"])).stdout };
    const agent = await new TestAgent(path.join(folder, "agent"), { kubeconfig: us.kubeconfig, env }).start();
    t.after(() => agent.stop());
    for (const { kubeconfig } of [us, eu]) await execa(kubectl, ["--kubeconfig", kubeconfig, "create", "ns", "globex"]);
    const run = (repoDir: string, config: object) => {
      const spec = { repoDir, maxRetries: 0, config: { "kubernetes:namespace": "globex", ...config } };
      return deploy(new AssignedStack(agent, path.basename(repoDir), { source, spec, region: "us-east-1" }));
    };

    const { dbHost } = await run("infrastructure", {});
    await run("baseline/in-regions", { dbHost, euKubeconfig: eu.kubeconfig });
    const namesIn = async (cluster: typeof us) => (await objectsIn(cluster, "globex")).map(({ name }) => name);
    const [database, ...baseline] = await namesIn(us);
    assert.equal(dbHost, `${database}.globex.svc`);
    assert.deepEqual([baseline, await namesIn(eu)], Array(2).fill(["policies", "shop-settings"]));
  });

  it("is missed in YAML, where an agent stops a patch that has a Kubernetes provider", async (t) => {
    const agent = await new TestAgent(path.join(folder, "yaml-agent"), us).start();
    t.after(() => agent.stop());
    const repository = new TestRepository(path.join(folder, "yaml"));
    const withProviderOf = (name: string) => {
      const target = { apiVersion: "v1", kind: "ServiceAccount", namespace: "kube-system", name: "default" };
      const properties = { target, patch: { imagePullSecrets: [{ name: "registry" }] } };
      const resources = {
        eu: { type: `pulumi:providers:${name}`, properties: eu },
        patch: { type: "stackfleet:index:ObjectPatch", properties, options: { provider: "${eu}" } },
      };
      return repository.commit({ "Pulumi.yaml": JSON.stringify({ name: "app", runtime: "yaml", resources }) });
    };
    const stack = new AssignedStack(agent, "yaml", { source: withProviderOf("kubernetes"), spec: { maxRetries: 0 } });
    await stack.bind();
    await assert.rejects(
      outputsOf(stack),
      /go to the default one.*\n.*ObjectPatch patch, on ServiceAccount kube-system/,
    );
    await stack.change({ source: withProviderOf("stackfleet") });
    await outputsOf(stack);
    assert.deepEqual(await patchedIn("kube-system"), [false, true]);
  });

  describe("other programs", { concurrency: 1 }, () => {
    const inBoth = (program: string) => ({ program, regions: { us, eu }, home: "us" });

    it("is needed: without it, one chart in two clusters has one URN", async () => {
      const stack = await newStack("naive");
      await assert.rejects(stack.preview(inBoth("naive")), /Duplicate resource URN '[^']*ConfigMap::default\/redis'/);
    });

    it("takes over from an explicit provider and a cloud's default one, with the user's providers or kubeconfigs", async () => {
      const objects = () => Promise.all([us, eu].map((cluster) => objectsIn(cluster, "kube-public")));
      const bucketIn = async (region: string) =>
        JSON.parse(await readFile(path.join(buckets, region, "logs"), "utf8")) as { id: string; note: string };
      const stack = await newStack("explicit-provider");
      await stack.pulumi(["config", "set-all", "--plaintext=stackfleet:customer=acme", "--plaintext=cloud:region=us"]);
      await stack.up(inBoth("explicit"));
      assert.deepEqual(await patchedIn("kube-public"), [true, false]);
      assert.deepEqual(await patchedIn("kube-node-lease"), [false, true]);
      const usBucket = await bucketIn("us");
      const [inUs] = await objects();
      assert.deepEqual(
        inUs!.map(({ name }) => name),
        ["child", "queue", "redis"],
      );

      const { names, placement } = resultIn(await stack.up(inBoth("ownProviders")));
      const migrated = await objects();
      assert.deepEqual(migrated[0], inUs);
      assert.deepEqual(withoutChance(migrated[1]!), withoutChance(inUs!));
      assert.deepEqual(await patchedIn("kube-public"), [true, true]);
      assert.deepEqual(await patchedIn("kube-node-lease"), [false, false]);
      const euBucket = await bucketIn("eu");
      assert.deepEqual(await bucketIn("us"), usBucket);
      // What a function with no `parent` answered in each region.
      assert.deepEqual([usBucket.note, euBucket.note], ["us", "eu"]);
      await stack.expectNoChanges(inBoth("ownProviders"));
      assert.deepEqual(placement, { customer: "acme", cluster: "from-variable" });
      const nameIn = (region: string) => regionalName("bucket", { customer: "acme", region });
      assert.deepEqual(names, { us: nameIn("us"), eu: nameIn("eu") });

      await stack.up(inBoth("kubeconfigs"));
      assert.deepEqual(await objects(), migrated);
      assert.deepEqual([await bucketIn("us"), await bucketIn("eu")], [usBucket, euBucket]);
      await stack.expectNoChanges(inBoth("kubeconfigs"));
    });

    for (const [what, usPrefix, home] of [
      ["one region", undefined, "us"],
      ["both regions, with no home", "us", null],
    ] as const) {
      it(`drops the resourcePrefix of ${what}, and keeps the names that it gave`, async () => {
        const objects = () => Promise.all([us, eu].map((cluster) => objectsIn(cluster, "kube-node-lease")));
        const regions = { us: { ...us, formerPrefix: usPrefix }, eu: { ...eu, formerPrefix: "eu" } };
        const stack = await newStack(`prefix-${usPrefix ?? "none"}`);
        await stack.up({ program: "prefixed", regions });
        const deployed = await objects();
        assert.deepEqual(
          deployed[1]!.map(({ name }) => name),
          [
            "by-hand",
            "by-hand-v2",
            "chart-v4",
            "eu-redis",
            "file-v1",
            "file-v2",
            "full-name",
            "group-file-v1",
            "group-v1",
            "group-v2",
            "kustomized",
            "kustomized-v2",
            "plain",
          ],
        );

        const program = { program: "prefixDropped", regions, home };
        await stack.up(program);
        assert.deepEqual(await objects(), deployed);
        await stack.expectNoChanges(program);
        await stack.pulumi(["destroy", "--yes", "--skip-preview"]);
      });
    }

    it("refuses what escapes its region, and is one instance for require and import", async () => {
      const result = resultIn(await (await newStack("mistakes")).preview(inBoth("mistakes")));
      assert.match(String(result.parent), /ConfigMap "a" escapes region "us": its parent was made outside/);
      assert.match(String(result.provider), /ConfigMap "b" escapes region "us": its provider is not the region's/);
      assert.match(String(result.lost), /ConfigMap "c" is in no region and has no provider/);
      assert.match(String(result.patchProvider), /ObjectPatch "g" escapes region "us": its provider is not/);
      assert.match(String(result.patchLost), /ObjectPatch "h" is in no region and has no provider/);
      assert.match(String(result.patchRendered), /ObjectPatch "i" cannot tell which cluster .*renderYamlToDirectory/);
      assert.equal(result.found, "accepted");
      assert.match(String(result.madeProvider), /regions "us" and "eu" have the same kubeconfig/);
      assert.match(String(result.sameCluster), /regions "a" and "b" have the same kubeconfig/);
      assert.match(String(result.noSuchHome), /home "asia" is not among the regions \(us, eu\)/);
      assert.match(String(result.nested), /called in the body of another/);
      assert.match(String(result.twoPrefixes), /has a resourcePrefix in a region with a formerPrefix/);
      assert.match(String(result.noCluster), /ConfigMap "f" escapes region "c": it would go to the default cluster/);
      assert.match(String(result.lateCopy), /"e" escapes region "us": its package has another copy of @pulumi/);
      assert.equal(result.loadedCopy, "accepted");
      assert.equal(result.isOneInstance, true);
    });

    it("has types for CommonJS and for ES modules", async () => {
      const source = `import { forEachRegion } from "@stackfleet/sdk";
        const regions = { us: { kubeconfig: "" } };
        export const name: string = forEachRegion(regions, { home: "us" }, (scope) => scope.name("a")).us;
        // @ts-expect-error
        forEachRegion(regions, { home: "eu" }, () => {});`;
      const files = ["typed.cts", "typed.mts"];
      for (const file of files) await writeFile(path.join(project, file), source);
      const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "node16"];
      await execa(process.execPath, ["node_modules/typescript/bin/tsc", ...flags, ...files], { cwd: project });
    });
  });
});
