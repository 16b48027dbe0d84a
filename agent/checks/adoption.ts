// What has to hold before a stack takes over a state that it did not make. None of it writes anything.
import { existsSync } from "node:fs";
import { KubeClient, KubeError } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { howToHandOver } from "../../lib/model/adoption.ts";
import type { Binding } from "../../lib/model/intent.ts";
import { objectId } from "../../lib/model/pulumi-objects.ts";
import type { OpenRun } from "../run/lay-out.ts";
import type { PulumiCli } from "../run/pulumi-cli.ts";
import type { Step } from "../run/resources.ts";
import type { Session } from "../run/session.ts";
import { describeState, writesToKubernetes, type StateSummary } from "../run/state.ts";
import { StackFailure, type Task } from "../schedule/runner.ts";
import { liveUidsIn, straysAmong } from "./adopted-objects.ts";
import { objectsOf } from "./objects.ts";
import { HERE, placesAmong } from "./places.ts";
import { changesOf, describeStep, listing, type Plan } from "./plan.ts";
import { findStackNaming } from "./rival-stacks.ts";

const MAX_STRAYS_LISTED = 15;

/** The state is still someone else's, and must not be written or destroyed. */
export function isAdopting({ intent, history }: Pick<Task, "intent" | "history">): boolean {
  return intent.adopts !== undefined && !history.deployed;
}

/** What needs no preview. Called before the binding, and before each run until the state is adopted. */
export async function checkAdoptable(
  session: Session,
  cli: PulumiCli,
  state: StateSummary,
  binding: Binding,
): Promise<void> {
  if (state.content !== "resources") {
    throw refusal(
      binding,
      `${state.content === "absent" ? "there is no such Pulumi stack" : "its state is empty"}. ` +
        "Correct the stack or the backend in the Customer's adopt, or the project that the set's source leads to. " +
        "To start from empty state, remove the entry.",
    );
  }
  await checkNoStackObject(session, binding);
  await checkObjectsAreHere(session, cli, state, binding);
}

export function checkAdoptionPlan({ cli, run }: OpenRun, plan: Pick<Plan, "steps">): void {
  const message = objectionToAdoption(plan, run.log);
  if (message !== undefined) throw refusal(cli.workspace.binding, message);
}

/** Undefined if the update would keep every resource, and add none. */
export function objectionToAdoption(plan: Pick<Plan, "steps">, log: (text: string) => void): string | undefined {
  const changes = changesOf(plan, "create", "replace", "delete");
  if (changes.length === 0) return undefined;
  const [moved] = changes.flatMap(namespaceChangeOf);
  const fix = moved
    ? `Objects would move from the namespace ${moved.from} to ${moved.to}. ` +
      `If the program names no namespace for them, give the entry of adopt "namespace: ${moved.from}".`
    : "Give the stack the source and the config that it last ran with, and change those once it is adopted.";
  return `${listing("its update would create, replace or delete these:", changes.map(describeStep), log)}\n${fix}`;
}

function namespaceChangeOf(step: Step): { from: string; to: string }[] {
  const [from, to] = [step.old, step.new].map((resource) => (resource ? objectsOf(resource)[0]?.namespace : undefined));
  return from !== undefined && to !== undefined && from !== to ? [{ from, to }] : [];
}

async function checkNoStackObject(session: Session, binding: Binding): Promise<void> {
  const rights = "Let the agent list stacks.pulumi.com in all namespaces.";
  const rival = await findStackNaming(binding, session).catch(explain(binding, "the cluster's Stacks", rights));
  if (!rival) return;
  const { metadata } = rival.stack;
  const cause = `the Stack ${metadata.namespace}/${metadata.name} still names that state, and could update or destroy it.`;
  const doubt = rival.unknown && ` If it is another state, write its ${rival.unknown} into the Stack's spec.`;
  const fix =
    metadata.deletionTimestamp === undefined
      ? howToHandOver(objectId(metadata), true)
      : "It is being deleted, and waits for its controller. If none runs any more, remove the Stack's finalizer.";
  throw refusal(binding, `${cause}${doubt ?? ""} ${fix}`);
}

async function checkObjectsAreHere(
  session: Session,
  cli: PulumiCli,
  state: StateSummary,
  binding: Binding,
): Promise<void> {
  if (!writesToKubernetes(state)) return;
  const { resources } = state;
  const { context, intent, references } = session;
  // The run's account can read the stack's objects, and the agent's own need not.
  const { kubeconfigFile, temporary } = cli.workspace;
  if (!existsSync(kubeconfigFile)) await session.grantKubeAccess(cli);
  const kube = new KubeClient(await loadKubeconfig(kubeconfigFile));
  const ambient = cli.env.KUBECONFIG ?? "";
  const placeOf = placesAmong(resources, { agent: context.kubeconfig, ambient, projectDir: temporary });
  const rights = "Let the stack's serviceAccountName, or else the agent, get them.";
  const maySpanClusters = intent.adopts === "whole";
  const strays = await straysAmong(resources, placeOf, {
    liveUidOf: liveUidsIn(kube, references.signal),
    maySpanClusters,
  }).catch(explain(binding, "the state's objects", rights));
  if (strays.length === 0) return;

  const lines = strays.slice(0, MAX_STRAYS_LISTED).map(({ text }) => text);
  if (strays.length > lines.length) lines.push(`and ${strays.length - lines.length} more`);
  const fix = [
    "Check the region in the Customer's adopt, and its spec.clusters.",
    'If this is the right cluster, run "pulumi up --refresh" on that stack first.',
    ...(!maySpanClusters && strays.some(({ place }) => place !== HERE)
      ? ['A stack that spans clusters is adopted whole, by a set with "per: customer".']
      : []),
  ].join(" ");
  throw refusal(binding, `${["these of its objects are not in this cluster:", ...lines].join("\n  ")}\n${fix}`);
}

/** What cannot be read may be just what stands in the way. */
function explain(binding: Binding, what: string, rights: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof KubeError)) throw error;
    if (error.status === 403) throw refusal(binding, `${what} cannot be read: ${error.message}. ${rights}`);
    throw new StackFailure("passing", "ReferenceUnavailable", `Cannot read ${what}: ${error.message}`);
  };
}

function refusal(binding: Binding, cause: string): StackFailure {
  return new StackFailure("repairable", "AdoptionRefused", `Cannot adopt ${describeState(binding)}: ${cause}`);
}
