import path from "node:path";
import { KubeError, resourcePath } from "../../lib/kube/client.ts";
import { kubeconfigText, type Kubeconfig } from "../../lib/kube/kubeconfig.ts";
import { parseDurationMs } from "../../lib/model/duration.ts";
import { DEFAULT_RUN_TIMEOUT, type Intent } from "../../lib/model/intent.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import type { References } from "../references.ts";
import { StackFailure } from "../schedule/runner.ts";
import type { Variables } from "./variables.ts";
import type { Workspace } from "./workspace.ts";

/** Kubernetes gives no token for less. */
const SHORTEST_TOKEN_SECONDS = 600;
const LONGEST_TOKEN_SECONDS = 24 * 3600;

/** The account, or its namespace, is gone or going. */
export class AccountMissing extends StackFailure {
  constructor(message: string) {
    super("passing", "ReferenceUnavailable", message);
  }
}

export function accountOf({ serviceAccountName, workspaceTemplate }: RunSpec): string | undefined {
  return workspaceTemplate?.spec?.serviceAccountName ?? serviceAccountName;
}

/** Where a run's objects go if they name no namespace. */
export function defaultNamespaceOf(intent: Intent, agent: Kubeconfig, references: References): string | undefined {
  // In the operator's pod, a Stack's objects went to its namespace by default. Only a Stack's set has a dot in its name.
  const isLikePod = accountOf(intent.spec) !== undefined || (intent.set?.includes(".") ?? true);
  return intent.naming?.namespace ?? (isLikePod ? references.namespace : agent.namespace);
}

/** A spec may bring another cluster's kubeconfig, as text or in its source, but may not name the agent's files. */
export async function checkOwnKubeconfig({ KUBECONFIG = "" }: Variables, references: References): Promise<void> {
  if (/^\s*\{|\n\s*\S/.test(KUBECONFIG)) return;
  const outside = KUBECONFIG.split(path.delimiter).filter((file) => /^[/~]|(^|\/)\.\.\//.test(file));
  await Promise.all(outside.map((file) => references.allowedPath(file))).catch((error: unknown) => {
    if (!(error instanceof StackFailure) || error.reason !== "SpecInvalid") throw error;
    const message =
      "KUBECONFIG may name only a file in the project's folder or under the agent's --allow-path. " +
      "Remove the variable to use the stack's own cluster.";
    throw new StackFailure(error.kind, error.reason, message);
  });
}

/**
 * Writes the run's kubeconfig. With a service account it has nothing of the agent's but the cluster, even if this
 * throws, and its token is kept fresh until `signal` aborts.
 */
export async function grantKubeAccess(
  { kubeconfigFile, temporary }: Workspace,
  agent: Kubeconfig,
  intent: Intent,
  references: References,
  signal: AbortSignal,
): Promise<void> {
  const account = accountOf(intent.spec);
  // The token has a file of its own, so that a program which puts the kubeconfig's text into its state can use it later.
  const tokenFile = path.join(temporary, "kubernetes-token");
  const namespace = defaultNamespaceOf(intent, agent, references);
  // Nothing may be added to the cluster's entry. A provider that was given this text is replaced, with all its
  // resources, when that changes.
  const text = kubeconfigText({ ...agent, namespace, ...(account !== undefined && { user: { tokenFile } }) });
  if ((await readTextIfPresent(kubeconfigFile)) !== text) await writeFileDurably(kubeconfigFile, text);
  if (account === undefined) return;

  const timeoutSeconds = (parseDurationMs(intent.spec.timeout ?? DEFAULT_RUN_TIMEOUT) || Infinity) / 1000;
  const seconds = Math.min(Math.ceil(timeoutSeconds) + SHORTEST_TOKEN_SECONDS, LONGEST_TOKEN_SECONDS);
  const renew = async (): Promise<number> => {
    const { token, lifetimeMs } = await requestToken(account, seconds, references);
    references.hide([token]);
    signal.throwIfAborted();
    await writeFileDurably(tokenFile, token);
    return lifetimeMs;
  };
  void keepRenewing(renew, await renew(), signal);
}

/** A cluster may grant less than was asked for. Several tries fit into a token's life, so one that fails does no harm. */
async function keepRenewing(renew: () => Promise<number>, lifetimeMs: number, signal: AbortSignal): Promise<void> {
  for (;;) {
    await pause(lifetimeMs / 5, signal);
    if (signal.aborted) return;
    lifetimeMs = await renew().catch(() => lifetimeMs);
  }
}

async function requestToken(
  account: string,
  expirationSeconds: number,
  { kube, namespace, signal }: References,
): Promise<{ token: string; lifetimeMs: number }> {
  type TokenRequest = { spec: { expirationSeconds: number }; status: { token: string } };
  const body = { apiVersion: "authentication.k8s.io/v1", kind: "TokenRequest", spec: { expirationSeconds } };
  const url = `${resourcePath("v1", "serviceaccounts", namespace, account)}/token`;
  try {
    const { spec, status } = await kube.request<TokenRequest>("POST", url, { body, signal });
    return { token: status.token, lifetimeMs: spec.expirationSeconds * 1000 };
  } catch (error) {
    if (!(error instanceof KubeError)) throw error;
    const name = `ServiceAccount ${namespace}/${account}`;
    if (error.status === 404) throw new AccountMissing(`${name} does not exist. Create it.`);
    if (error.message.includes("is being terminated")) throw new AccountMissing(`${name} is going with its namespace.`);
    const fix = error.status === 403 ? " Let the agent create serviceaccounts/token there." : "";
    throw new StackFailure("passing", "ReferenceUnavailable", `Cannot get a token of ${name}: ${error.message}${fix}`);
  }
}
