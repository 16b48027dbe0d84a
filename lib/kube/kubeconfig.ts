import { readFile } from "node:fs/promises";
import { isIPv6 } from "node:net";
import path from "node:path";
import { parse, stringify, YAMLError } from "yaml";
import { FleetError, messageOf } from "../model/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../model/json.ts";
import { readTextIfPresent } from "../platform/files.ts";

const ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";
const FILE_FIELDS = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

/** One context, which works from any folder: it reaches one cluster and holds no other's credentials. */
export interface Kubeconfig {
  name: string;
  cluster: JsonObject;
  user: JsonObject;
  namespace?: string;
}

/** The current context of `file` or, with none, the pod's service account. */
export async function loadKubeconfig(file: string | undefined): Promise<Kubeconfig> {
  if (file === undefined) return serviceAccountConfig();
  const config = await readYaml(file);
  const name = isJsonObject(config) ? config["current-context"] : undefined;
  const context = entryOf(config, "context", name);
  const cluster = entryOf(config, "cluster", context?.cluster);
  if (typeof name !== "string" || !context || !cluster) {
    const fix = 'Choose one with "kubectl config use-context".';
    throw new FleetError("invalid", `The kubeconfig ${file} has no current context with a cluster. ${fix}`);
  }
  const folder = path.dirname(path.resolve(file));
  return {
    name,
    cluster: withAbsolutePaths(cluster, folder),
    user: withAbsolutePaths(entryOf(config, "user", context.user) ?? {}, folder),
    namespace: typeof context.namespace === "string" ? context.namespace : undefined,
  };
}

/** The cluster of a parsed kubeconfig that these names choose or, with none, that of its current context. */
export function clusterIn(config: Json, context?: string, cluster?: string): JsonObject | undefined {
  const contextName = context ?? (isJsonObject(config) ? config["current-context"] : undefined);
  return entryOf(config, "cluster", cluster ?? entryOf(config, "context", contextName)?.cluster);
}

export function kubeconfigText({ name, cluster, user, namespace }: Kubeconfig): string {
  const config = {
    apiVersion: "v1",
    kind: "Config",
    "current-context": name,
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    clusters: [{ name, cluster }],
    users: [{ name, user }],
  };
  // Kubernetes reads YAML 1.1, in which a namespace called "no" needs quotes.
  return stringify(config, { version: "1.1", lineWidth: 0 });
}

/** The parser's own errors and warnings quote the text, which may be a token. */
async function readYaml(file: string): Promise<Json> {
  const text = await readFile(file, "utf8").catch((cause: unknown) => {
    throw new FleetError("invalid", `Cannot read the kubeconfig ${file}: ${messageOf(cause)}`, { cause });
  });
  try {
    return parse(text, { logLevel: "error" }) as Json;
  } catch (error) {
    const where = error instanceof YAMLError && error.linePos ? ` at line ${error.linePos[0].line}` : "";
    const fix = "Check the indentation, and put a value that starts with a symbol in quotes.";
    throw new FleetError("invalid", `The kubeconfig ${file} is not valid YAML${where}. ${fix}`);
  }
}

async function serviceAccountConfig(): Promise<Kubeconfig> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const namespace = host && (await readTextIfPresent(`${ACCOUNT_FOLDER}/namespace`));
  if (!host || !namespace) {
    throw new FleetError("invalid", "This is not a pod with a service account. Name the cluster with --kubeconfig.");
  }
  return {
    name: "in-cluster",
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      "certificate-authority": `${ACCOUNT_FOLDER}/ca.crt`,
    },
    // By its path, since the kubelet rotates it.
    user: { tokenFile: `${ACCOUNT_FOLDER}/token` },
    namespace: namespace.trim(),
  };
}

function entryOf(config: Json, kind: "context" | "cluster" | "user", name: Json | undefined): JsonObject | undefined {
  const entries = isJsonObject(config) ? config[`${kind}s`] : undefined;
  if (!Array.isArray(entries)) return undefined;
  const entry = entries.filter(isJsonObject).find((candidate) => candidate.name === name)?.[kind];
  return isJsonObject(entry) ? entry : undefined;
}

function withAbsolutePaths(entry: JsonObject, folder: string): JsonObject {
  const resolved = { ...entry };
  for (const field of FILE_FIELDS) {
    const file = entry[field];
    if (typeof file === "string" && file !== "") resolved[field] = path.resolve(folder, file);
  }
  const { exec } = entry;
  if (isJsonObject(exec) && typeof exec.command === "string" && exec.command.includes("/")) {
    resolved.exec = { ...exec, command: path.resolve(folder, exec.command) };
  }
  return resolved;
}
