import { displayName } from "../plan/ids.ts";
import type { SetRecord } from "../plan/inputs.ts";
import { isRolledBack, lastStarted, type ReleaseState } from "../rollout/state.ts";

export interface NotStarted {
  /** It was started, and stopped short. */
  hasFailed: boolean;
  message: string;
}

/** Why a set's newest revision, which has this `contentDigest`, is not on its way and has not arrived, if that is so. */
export function whyNotStarted(set: SetRecord, digest: string, state: ReleaseState | undefined): NotStarted | undefined {
  const number = set.revision?.number ?? 0;
  const command = `"stackfleet rollout start ${displayName(set.name)}"`;
  if (state && isRolledBack(state, digest))
    return {
      hasFailed: true,
      message: `What revision ${number} deploys has been rolled back. Only ${command} starts it again.`,
    };
  const last = state?.rollouts.findLast(({ revision, isUndo }) => revision === number && !isUndo);
  if (last?.end?.state === "Aborted")
    return {
      hasFailed: true,
      message: `The rollout of revision ${number} has ended. ${last.cause ?? ""} ${command} starts it again.`,
    };
  const start = [set.starts?.apply, set.starts?.poll].find((each) => each?.revision === number);
  if (last ?? (start && start.generation > (state?.startedUpTo ?? 0))) return undefined;
  const other = state && lastStarted(state);
  if (start && other && other.generation >= start.generation)
    return {
      hasFailed: true,
      message: `Revision ${other.revision} has been started in place of ${number}. ${command} starts that again.`,
    };
  return { hasFailed: false, message: `Revision ${number} waits for ${command}.` };
}
