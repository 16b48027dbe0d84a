import type { Intent } from "../../lib/model/intent.ts";
import { CA_FILE_VARIABLES } from "../../lib/platform/private-ca.ts";
import type { StateSummary } from "./state.ts";

const SMALL_PACKAGES = new Set(["pulumi", "kubernetes", "stackfleet"]);
const MOST_SMALL_RESOURCES = 200;
const ALLOWED = [
  "PATH",
  ...["http_proxy", "https_proxy", "all_proxy", "no_proxy"].flatMap((name) => [name, name.toUpperCase()]),
  ...CA_FILE_VARIABLES,
  "SSL_CERT_DIR",
  "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION",
  // The CLI and most providers are Go programs, for which this trades memory against time.
  "GOGC",
];

/** The part of the agent's environment that programs may see. */
export function inheritedEnv(agentEnv: NodeJS.ProcessEnv, passEnv: string[]): NodeJS.ProcessEnv {
  const names = [...ALLOWED, ...passEnv].filter((name) => name !== "STACKFLEET_JOIN_TOKEN" && name in agentEnv);
  return Object.fromEntries(names.map((name) => [name, agentEnv[name]]));
}

/**
 * The CLI and its providers collect garbage half as often, for up to half as much memory again. That is only for a stack that is known
 * to need little, since a cloud's provider holds hundreds of megabytes. A GOGC of the user's stands.
 */
export function collectorEnv(
  { content, resources, packages }: StateSummary,
  env: NodeJS.ProcessEnv,
): NodeJS.ProcessEnv {
  const isSmall =
    content === "resources" && resources.length <= MOST_SMALL_RESOURCES && packages.isSubsetOf(SMALL_PACKAGES);
  return isSmall && env.GOGC === undefined ? { GOGC: "200" } : {};
}

/** Without what could lead a Kubernetes client to the agent's own identity, such as the in-cluster address. */
export function withoutKubernetesAccess(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !/^(HELM_)?KUBE/.test(name)));
}

/** The agent cannot know which of the variables that it passes on are secret, so their names decide. */
export function secretsAmong(env: NodeJS.ProcessEnv): string[] {
  return Object.entries(env).flatMap(([name, value]) =>
    value && /TOKEN|SECRET|PASS(WORD|PHRASE)|KEY$|CREDENTIALS$/i.test(name) ? [value] : [],
  );
}

/** What every program is told about its place in the fleet. */
export function placementOf({ set, customer, region, cluster }: Intent): [key: string, value: string][] {
  return Object.entries({ set, customer, region, cluster }).filter(
    (entry): entry is [string, string] => entry[1] !== undefined,
  );
}

export function placementEnv(intent: Intent): NodeJS.ProcessEnv {
  return Object.fromEntries(placementOf(intent).map(([key, value]) => [`STACKFLEET_${key.toUpperCase()}`, value]));
}
