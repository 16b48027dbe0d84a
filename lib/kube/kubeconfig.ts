import { readFile } from "node:fs/promises";
import { isIPv6 } from "node:net";
import path from "node:path";
import { parse, stringify, YAMLError } from "yaml";
import { FleetError, messageOf } from "../model/errors.ts";
import { isJsonObject, valueAt, type Json, type JsonObject } from "../model/json.ts";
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

/** A kubeconfig as it is written, and the folder that its paths start from. */
export interface KubeconfigSource {
  config: Json;
  folder: string;
}

/** The current context of `file` or, with none, the pod's service account. */
export async function loadKubeconfig(file: string | undefined): Promise<Kubeconfig> {
  const found = file === undefined ? await serviceAccountConfig() : contextAmong([await readKubeconfig(file)]);
  if (found) return found;
  throw new FleetError(
    "invalid",
    file === undefined
      ? "This is not a pod with a service account. Name the cluster with --kubeconfig."
      : `The kubeconfig ${file} has no current context with a cluster. Choose one with "kubectl config use-context".`,
  );
}

/** That context or the current one, if it has a cluster. As with kubectl, the first source to define a name counts. */
export function contextAmong(sources: KubeconfigSource[], wanted?: string): Kubeconfig | undefined {
  const name = wanted ?? sources.map(({ config }) => valueAt(config, ["current-context"])).find(Boolean);
  const find = (kind: "context" | "cluster" | "user", key: Json | undefined): JsonObject | undefined =>
    sources.flatMap(({ config, folder }) => {
      const entry = entryOf(config, kind, key);
      return entry ? [withAbsolutePaths(entry, folder)] : [];
    })[0];
  const context = find("context", name);
  const cluster = find("cluster", context?.cluster);
  if (typeof name !== "string" || !context || !cluster) return undefined;
  const namespace = typeof context.namespace === "string" && context.namespace !== "" ? context.namespace : undefined;
  return { name, cluster, user: find("user", context.user) ?? {}, namespace };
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

export async function readKubeconfig(file: string): Promise<KubeconfigSource> {
  const text = await readFile(file, "utf8").catch((cause: unknown) => {
    throw new FleetError("invalid", `Cannot read the kubeconfig ${file}: ${messageOf(cause)}`, { cause });
  });
  return { config: parseKubeconfig(text, file), folder: path.dirname(path.resolve(file)) };
}

/** The parser's own errors and warnings quote the text, which may be a token. */
export function parseKubeconfig(text: string, origin: string): Json {
  try {
    return parse(text, { logLevel: "error" }) as Json;
  } catch (error) {
    const where = error instanceof YAMLError && error.linePos ? ` at line ${error.linePos[0].line}` : "";
    const fix = "Check the indentation, and put a value that starts with a symbol in quotes.";
    throw new FleetError("invalid", `The kubeconfig ${origin} is not valid YAML${where}. ${fix}`);
  }
}

/** Undefined outside a pod that has one. */
export async function serviceAccountConfig(): Promise<Kubeconfig | undefined> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const namespace = host && (await readTextIfPresent(`${ACCOUNT_FOLDER}/namespace`));
  if (!host || !namespace) return undefined;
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
