// The preview that comes before a risky update, and what is made of it.
import { digestOf } from "../../lib/model/json.ts";
import type { Baseline } from "../run/carry-over.ts";
import { defaultNamespaceOf } from "../run/kube-access.ts";
import type { OpenRun, Site } from "../run/lay-out.ts";
import type { Session } from "../run/session.ts";
import type { Task } from "../schedule/runner.ts";
import { checkAdoptionPlan, isAdopting } from "./adoption.ts";
import { checkNames } from "./invalid-names.ts";
import { objectionTo } from "./objections.ts";
import { planOf, surroundingsOf, type Plan } from "./plan.ts";

/** Previews the update if it is of a risky kind, and throws if it would do harm. It writes to no state or cluster. */
export async function checkUpdate(open: OpenRun, site: Site, task: Task): Promise<Plan | undefined> {
  const { session, state, carryOver, run } = open;
  const { intent, history, accepted } = task;
  const [before, now] = [carryOver.content.baseline, baselineOf(session)];
  // Nothing pins a local folder, so it may have changed at any time.
  const isRoutine = history.deployed && intent.source.kind !== "local" && digestOf(before ?? null) === digestOf(now);
  if (isRoutine && intent.maxDeletes === undefined) return undefined;

  // The run's counts and link are those of its update.
  const unrecorded = { ...run, setChanges: () => undefined, setPermalink: () => undefined };
  const { steps } = await site.cli.operate(site.projectDir, "preview", intent.spec, unrecorded);
  const plan = planOf(steps, state.resources, surroundingsOf(session, site));
  if (isAdopting(task)) checkAdoptionPlan(open, plan);
  checkNames(steps, intent);
  const objection = objectionTo(plan, { before, now, maxDeletes: intent.maxDeletes, accepted, log: run.log });
  if (objection) throw objection;
  if (before && !isRoutine) await carryOver.update({ baseline: { ...before, source: undefined } });
  return plan;
}

export function baselineOf({ intent, context, references }: Session): Baseline {
  const { source, spec, naming, set, customer } = intent;
  const namespace = defaultNamespaceOf(intent, context.kubeconfig, references) ?? "default";
  return { source: digestOf([source, spec.repoDir]), namespace, pattern: naming?.pattern, set, customer };
}
