import type { Plan } from "../checks/plan.ts";
import type { OpenRun } from "../run/lay-out.ts";

/** SKELETON. Called once every check has passed, just before each update. `plan` is absent if it was not previewed. */
export async function ensureNamespace(_open: OpenRun, _plan: Plan | undefined): Promise<void> {}
