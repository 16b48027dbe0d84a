// The preview that comes before a risky update, and what is made of it.
import { digestOf } from "../../lib/model/json.ts";
import type { Baseline } from "../run/carry-over.ts";
import { defaultNamespaceOf } from "../run/kube-access.ts";
import type { OpenRun, Site } from "../run/lay-out.ts";
import { OperationFailure } from "../run/pulumi-cli.ts";
import type { StateResource, Step } from "../run/resources.ts";
import type { Session } from "../run/session.ts";
import type { Task } from "../schedule/runner.ts";
import { checkAdoptionPlan, isAdopting } from "./adoption.ts";
import { checkNames } from "./invalid-names.ts";
import { objectionTo } from "./objections.ts";
import { planOf, surroundingsOf, type Plan } from "./plan.ts";

/** Previews the update if it is of a risky kind, and throws if it would do harm. It writes nothing. */
export async function checkUpdate(open: OpenRun, site: Site, task: Task): Promise<Plan | undefined> {
  const { session, state, carryOver, run } = open;
  const { intent, history, accepted } = task;
  const [before, now] = [carryOver.content.baseline, baselineOf(session)];
  // Nothing pins a local folder, so it may have changed at any time.
  const isRoutine = history.deployed && intent.source.kind !== "local" && digestOf(before ?? null) === digestOf(now);
  if (isRoutine && intent.maxDeletes === undefined) return undefined;

  const surroundings = surroundingsOf(session, site);
  const circumstances = { before, now, maxDeletes: intent.maxDeletes, accepted, log: run.log };
  // The run's counts and link are those of its update.
  const unrecorded = { ...run, setChanges: () => undefined, setPermalink: () => undefined };
  const { steps } = await site.cli
    .operate(site.projectDir, "preview", intent.spec, unrecorded)
    .catch((error: unknown) => {
      if (!(error instanceof OperationFailure) || !/already exists/i.test(error.message)) throw error;
      // A provider that refuses to take a live object over ends the preview before it gets to the deletes.
      const cutShort = planOf(withDeletes(error.steps, state.resources), state.resources, surroundings);
      const objection = objectionTo(cutShort, circumstances);
      throw objection?.reason === "AliasMissing" && objection.objection === undefined ? objection : error;
    });
  const plan = planOf(steps, state.resources, surroundings);
  if (isAdopting(task)) checkAdoptionPlan(open, plan);
  checkNames(steps, intent);
  const objection = objectionTo(plan, circumstances);
  if (objection) throw objection;
  return plan;
}

export function baselineOf({ intent, context, references }: Session): Baseline {
  const { source, spec, naming, set, customer } = intent;
  const namespace = defaultNamespaceOf(intent, context.kubeconfig, references) ?? "default";
  return { source: digestOf([source, spec.repoDir]), namespace, pattern: naming?.pattern, set, customer };
}

function withDeletes(steps: Step[], state: StateResource[]): Step[] {
  const seen = new Set(steps.flatMap(({ urn, old }) => [urn, old?.urn]));
  const unseen = state.filter(({ urn }) => !seen.has(urn));
  return [...steps, ...unseen.map((old) => ({ op: "delete", urn: old.urn, type: old.type, old }))];
}
