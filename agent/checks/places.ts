// Which cluster a resource's provider leads to. One stack may write to several, with the same object names in each.
import { readFileSync } from "node:fs";
import path from "node:path";
import { parse } from "yaml";
import { clusterIn, type Kubeconfig } from "../../lib/kube/kubeconfig.ts";
import type { Json, JsonObject } from "../../lib/model/json.ts";
import { knownText, providerUrnOf, type StateResource } from "../run/resources.ts";

/** The agent's own cluster. Any other place is an API server's URL, or a folder that manifests are rendered to. */
export const HERE = "here";

/** Ours has the settings of the other that it needs, under the same names. */
const PROVIDER_TYPES = ["pulumi:providers:kubernetes", "pulumi:providers:stackfleet"];

/** Undefined if it cannot be told, as when the provider's kubeconfig is a secret or not known yet. */
export type PlaceOf = (resource: StateResource) => string | undefined;

export interface Surroundings {
  agent: Kubeconfig;
  /** The run's KUBECONFIG, which a provider with no kubeconfig of its own reads. */
  ambient: string;
  /** What relative paths start from. */
  projectDir: string;
}

/** `resources` holds the providers. Of two with one URN, the later counts. */
export function placesAmong(resources: StateResource[], surroundings: Surroundings): PlaceOf {
  const providers = resources.filter(({ type }) => PROVIDER_TYPES.includes(type));
  const places = new Map(providers.map(({ urn, inputs }) => [urn, placeOfProvider(inputs ?? {}, surroundings)]));
  const ambient = placeOfProvider({}, surroundings);
  return (resource) => {
    const urn = providerUrnOf(resource) ?? "";
    return places.has(urn) ? places.get(urn) : ambient;
  };
}

function placeOfProvider(
  inputs: Record<string, unknown>,
  { agent, ambient, projectDir }: Surroundings,
): string | undefined {
  const given = [inputs.kubeconfig, inputs.context, inputs.cluster, inputs.renderYamlToDirectory];
  if (given.some((value) => value !== undefined && value !== "" && knownText(value) === undefined)) return undefined;
  const [kubeconfig = ambient, context, clusterName, renderedTo] = given.map(knownText);
  if (renderedTo !== undefined) return `folder ${renderedTo}`;
  const cluster = clusterIn(readKubeconfig(kubeconfig, projectDir), context, clusterName);
  if (typeof cluster?.server !== "string") return undefined;
  // A pod reaches its cluster by another address than the outside does, but under the same authority.
  const authority = authorityOf(cluster, projectDir);
  const isOwn =
    cluster.server === agent.cluster.server ||
    (agent.name === "in-cluster" && authority !== undefined && authority === authorityOf(agent.cluster, projectDir));
  return isOwn ? HERE : cluster.server;
}

/** The provider takes a kubeconfig's text as well as its path. */
function readKubeconfig(textOrPath: string, projectDir: string): Json {
  try {
    const isText = /^\s*\{|\n/.test(textOrPath);
    return parse(isText ? textOrPath : readFileSync(path.resolve(projectDir, textOrPath), "utf8")) as Json;
  } catch {
    return null;
  }
}

function authorityOf(cluster: JsonObject, projectDir: string): string | undefined {
  const { "certificate-authority-data": data, "certificate-authority": file } = cluster;
  try {
    if (typeof data === "string") return Buffer.from(data, "base64").toString().trim();
    return typeof file === "string" ? readFileSync(path.resolve(projectDir, file), "utf8").trim() : undefined;
  } catch {
    return undefined;
  }
}
