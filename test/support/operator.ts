// A real control plane, real kubectl, and stand-alone agents as processes with only the rights of deploy/yaml/agent.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { execa } from "execa";
import { parse, stringify } from "yaml";
import type { StackObject } from "../../agent/operator/objects.ts";
import { get } from "../../lab/http.ts";
import { endProcessTree } from "../../lab/process-tree.ts";
import { inheritedVariables, pulumiVariables } from "../../lab/variables.ts";
import { KubeClient, resourcePath } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { manifestText } from "../../lib/kube/manifest-text.ts";
import { entryPoint, packageRoot } from "../../lib/platform/installation.ts";
import { identify } from "../../lib/platform/process-id.ts";
import { ensureTools, pathWith } from "../../lib/tools/tools.ts";
import { agentRights } from "./agent-rights.ts";
import { makeTemporaryFolder, stopper } from "./cleanup.ts";
import { eventually } from "./poll.ts";
import { startControlPlane } from "./services.ts";

const PATIENCE = { timeoutMs: 120_000 };

export const soon = <Value>(check: () => Value | Promise<Value>) => eventually(check, PATIENCE);

export const stack = (name: string, spec: object, apiVersion = "pulumi.com/v1") => ({
  apiVersion,
  kind: "Stack",
  metadata: { name },
  spec,
});

export const program = (name: string, body: object) => ({
  apiVersion: "pulumi.com/v1",
  kind: "Program",
  metadata: { name },
  program: body,
});

export const conditionsOf = ({ status }: StackObject) =>
  (status?.conditions ?? []).map(({ type, status, reason }) => `${type}=${status} ${reason}`);

interface Listed {
  metadata: { name: string; uid: string; annotations?: Record<string, string> };
  data?: Record<string, string>;
  immutable?: boolean;
  type: string;
  reason: string;
  message: string;
}

export async function startOperatorBench() {
  const tools = await ensureTools(["kubectl", "pulumi", "pulumi-kubernetes", "pulumi-yaml"]);
  const dir = await makeTemporaryFolder("operator");
  const cluster = await startControlPlane();
  const kube = new KubeClient(await loadKubeconfig(cluster.kubeconfig));
  const env = { ...inheritedVariables(), ...pulumiVariables(), PATH: pathWith(tools.folders) };
  const agents: { log: () => string; end: (graceMs: number) => Promise<unknown> }[] = [];
  const stop = stopper(dir, async () => {
    await Promise.all(agents.map((agent) => agent.end(0)));
    await cluster.stop();
  });

  const kubectl = async (args: string | string[], input = "") => {
    const flags = [`--kubeconfig=${cluster.kubeconfig}`, `--cache-dir=${path.join(dir, "kubectl")}`];
    const words = typeof args === "string" ? args.split(" ") : args;
    return (await execa(tools.executables.kubectl, [...flags, ...words], { input, cwd: packageRoot })).stdout;
  };

  await kubectl("apply -f -", manifestText(await agentRights("stand-alone")));
  const agentKubeconfig = path.join(dir, "agent.kubeconfig");
  const config = parse(await readFile(cluster.kubeconfig, "utf8")) as Record<string, Record<string, object>[]>;
  config.users![0]!.user = { token: await kubectl("create token stackfleet-agent -n stackfleet") };
  Object.assign(config.contexts![0]!.context!, { namespace: "stackfleet" });
  await writeFile(agentKubeconfig, stringify(config));

  async function startAgent(dataDir: string, variables: NodeJS.ProcessEnv = {}) {
    const flags = [`--data-dir=${path.join(dir, dataDir)}`, `--kubeconfig=${agentKubeconfig}`, "--http-port=0"];
    const child = spawn(
      process.execPath,
      [entryPoint("cli/main"), "agent", ...flags, "--concurrency=4", "--allow-file-urls"],
      {
        env: { ...env, ...variables },
        stdio: ["ignore", "ignore", "pipe"],
      },
    );
    let log = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => (log += text));
    const [id, closed] = [identify(child.pid!)!, once(child, "close")];
    const agent = {
      log: () => log,
      /** Gives the exit code. With 0, it is killed. */
      end: async (graceMs: number) => (await endProcessTree(id, graceMs), (await closed)[0] as number | null),
    };
    agents.push(agent);
    const port = await soon(
      () => /"httpPort":(\d+)/.exec(log)?.[1] ?? (child.exitCode === null ? assert.fail(log) : ""),
    );
    assert.ok(port, log);
    return { ...agent, metrics: () => get(`http://127.0.0.1:${port}/metrics`) };
  }

  /** A new namespace, whose account `deployer` may do anything in it. */
  async function namespace(name: string) {
    const create = (apiVersion: string, plural: string, body: object, where?: string) =>
      kube.request("POST", resourcePath(apiVersion, plural, where), { body });
    await create("v1", "namespaces", { metadata: { name } });
    await create("v1", "serviceaccounts", { metadata: { name: "deployer" } }, name);
    const binding = {
      metadata: { name: "deployer" },
      roleRef: { kind: "ClusterRole", name: "cluster-admin" },
      subjects: [{ kind: "ServiceAccount", name: "deployer", namespace: name }],
    };
    await create("rbac.authorization.k8s.io/v1", "rolebindings", binding, name);

    const stackPath = (id: string) => resourcePath("pulumi.com/v1", "stacks", name, id);
    const read = (id: string) => kube.request<StackObject>("GET", stackPath(id));
    const patch = (id: string, body: object, subresource = "") =>
      kube.request<StackObject>("PATCH", stackPath(id) + subresource, { body });
    /** Waits until the status, of the present generation and request, has this condition. */
    const shows = (id: string, condition: string, message = /(?:)/) =>
      soon(async () => {
        const found = await read(id);
        const { metadata, status } = found;
        const request = metadata.annotations?.["pulumi.com/reconciliation-request"];
        const shown = JSON.stringify(status);
        assert.deepEqual(
          [status?.observedGeneration, status?.observedReconcileRequest],
          [metadata.generation, request],
        );
        assert.ok(conditionsOf(found).includes(condition), `${id} lacks ${condition}: ${shown}`);
        assert.match(status!.conditions!.at(-1)!.message, message);
        return found as StackObject & { status: Required<NonNullable<StackObject["status"]>> };
      });
    return {
      name,
      read,
      patch,
      shows,
      kubectl: (line: string) => kubectl(`-n ${name} ${line}`),
      apply: (...items: object[]) =>
        kubectl(`-n ${name} apply -f -`, JSON.stringify({ apiVersion: "v1", kind: "List", items })),
      ready: (id: string) => shows(id, "Ready=True ProcessingCompleted"),
      request: (id: string, value: string) =>
        patch(id, { metadata: { annotations: { "pulumi.com/reconciliation-request": value } } }),
      remove: (id: string) => kube.request("DELETE", stackPath(id)),
      gone: (id: string) =>
        soon(async () => {
          const found = await kube.getIfPresent<StackObject>(stackPath(id));
          assert.ok(!found, JSON.stringify(found?.status));
        }),
      list: async (plural: "secrets" | "configmaps" | "events") =>
        (await kube.request<{ items: Listed[] }>("GET", resourcePath("v1", plural, name))).items.filter(
          ({ metadata }) => metadata.name !== "kube-root-ca.crt",
        ),
    };
  }

  /** The plain Pulumi CLI, as the cluster's administrator. */
  const pulumi = async (cwd: string, line: string, variables: NodeJS.ProcessEnv) => {
    const own = { KUBECONFIG: cluster.kubeconfig, PULUMI_HOME: path.join(dir, "pulumi-home"), ...variables };
    return (await execa(tools.executables.pulumi, line.split(" "), { cwd, env: { ...env, ...own }, extendEnv: false }))
      .stdout;
  };

  const logs = () => agents.map((agent) => agent.log()).join("");
  return { dir, cluster, kube, kubectl, pulumi, namespace, startAgent, logs, stop };
}
