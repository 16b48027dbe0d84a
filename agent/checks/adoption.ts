import type { Binding } from "../../lib/model/intent.ts";
import type { OpenRun } from "../run/lay-out.ts";
import type { PulumiCli } from "../run/pulumi-cli.ts";
import type { Session } from "../run/session.ts";
import type { StateSummary } from "../run/state.ts";
import type { Task } from "../schedule/runner.ts";
import type { Plan } from "./plan.ts";

/** The state is still someone else's, and must not be written or destroyed. */
export function isAdopting({ intent, history }: Pick<Task, "intent" | "history">): boolean {
  return intent.adopts === true && !history.deployed;
}

/** SKELETON. What needs no preview. Called before the binding, and before each run until the state is adopted. */
export async function checkAdoptable(
  _session: Session,
  _cli: PulumiCli,
  _state: StateSummary,
  _binding: Binding,
): Promise<void> {}

/** SKELETON. */
export function checkAdoptionPlan(_open: OpenRun, _plan: Plan): void {}
