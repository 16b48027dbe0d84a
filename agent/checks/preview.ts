// The preview that comes before a risky update, and what is made of it.
import { digestOf } from "../../lib/model/json.ts";
import type { Intent } from "../../lib/model/intent.ts";
import type { Baseline } from "../run/carry-over.ts";
import type { OpenRun, Site } from "../run/lay-out.ts";
import type { Task } from "../schedule/runner.ts";
import { checkAdoptionPlan, isAdopting } from "./adoption.ts";
import { planOf, surroundingsOf, type Plan } from "./plan.ts";

/** Previews the update if it is of a risky kind, and throws if it would do harm. It writes nothing. */
export async function checkUpdate(open: OpenRun, site: Site, task: Task): Promise<Plan | undefined> {
  const { session, state, carryOver, run } = open;
  const { intent } = task;
  const isRoutine =
    task.history.deployed && digestOf(carryOver.content.baseline ?? null) === digestOf(baselineOf(intent));
  if (isRoutine && intent.maxDeletes === undefined) return undefined;
  const { steps } = await site.cli.operate(site.projectDir, "preview", intent.spec, run);
  const plan = planOf(steps, state.resources, surroundingsOf(session, site));
  if (isAdopting(task)) checkAdoptionPlan(open, plan);
  return plan;
}

export function baselineOf({ source, spec, naming, set, customer }: Intent): Baseline {
  return { source: digestOf([source, spec.repoDir]), ...naming, set, customer };
}
