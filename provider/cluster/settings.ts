// Which cluster a provider's settings lead to.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import {
  contextAmong,
  parseKubeconfig,
  readKubeconfig,
  serviceAccountConfig,
  type Kubeconfig,
  type KubeconfigSource,
} from "../../lib/kube/kubeconfig.ts";
import { FleetError } from "../../lib/model/errors.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { hasUnknown, revealed } from "../plugin/values.ts";

export interface Settings {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

/** Any other key is the program's own, such as `stackfleet:region`. */
export function settingsOf(config: JsonObject): Settings {
  const textOf = (key: string): string | undefined => {
    const value = revealed(config[key] ?? null);
    if (value === null || typeof value === "string") return value ?? undefined;
    // A cloud's SDK may give a kubeconfig as an object, and YAML makes a number of a name such as 2024.
    return JSON.stringify(value);
  };
  const kubeconfig = textOf("kubeconfig");
  // One that was meant and is missing must not lead to the ambient cluster.
  if (kubeconfig?.trim() === "") throw new FleetError("invalid", "kubeconfig is empty. Give one, or leave it out.");
  return { kubeconfig, context: textOf("context") || undefined, namespace: textOf("namespace") || undefined };
}

export async function findCluster({ kubeconfig, context, namespace }: Settings): Promise<Kubeconfig> {
  const sources = await sourcesOf(kubeconfig);
  const isPod = sources.length === 0 && context === undefined && !process.env.KUBECONFIG;
  const found = isPod ? await serviceAccountConfig() : contextAmong(sources, context);
  if (found) return { ...found, namespace: namespace ?? found.namespace };
  if (sources.length === 0) {
    throw new FleetError("invalid", "There is no kubeconfig. Set KUBECONFIG to a file, or give the provider one.");
  }
  const which = context === undefined ? "current context" : `context "${context}"`;
  throw new FleetError("invalid", `The kubeconfig has no ${which} with a cluster. Set the provider's context to one.`);
}

/** Whether two configs are known to name different API servers. New credentials for the same one replace nothing. */
export async function leadElsewhere(olds: JsonObject, news: JsonObject): Promise<boolean> {
  if (hasUnknown(news.kubeconfig) || hasUnknown(news.context)) return false;
  const found = await Promise.all([olds, news].map((config) => findCluster(settingsOf(config)).catch(() => undefined)));
  const [before, after] = found.map((one) => one?.cluster.server);
  return before !== undefined && after !== undefined && before !== after;
}

async function sourcesOf(given: string | undefined): Promise<KubeconfigSource[]> {
  const value = given ?? (process.env.KUBECONFIG || "~/.kube/config");
  if (/^\s*\{|\n\s*\S/.test(value)) return [{ config: parseKubeconfig(value, "text"), folder: process.cwd() }];
  const files = value.split(path.delimiter).map((file) => file.trim().replace(/^~(?=\/)/, homedir()));
  const present = files.filter((file) => existsSync(file));
  // It is not quoted, since it may be a kubeconfig in base64.
  if (given !== undefined && present.length === 0) {
    throw new FleetError("invalid", "The provider's kubeconfig is neither YAML text nor the path of a file.");
  }
  return Promise.all(present.map(readKubeconfig));
}
