// Decides what an update or a destroy must leave in the cluster.
import { describeObject, objectKey } from "../checks/objects.ts";
import type { Plan } from "../checks/plan.ts";
import type { Step } from "../run/resources.ts";
import { StackFailure } from "../schedule/runner.ts";
import { claimsOf, mayBeSamePlace, scopeMadeBy, type Claim } from "./claims.ts";
import { conflict, listed } from "./conflicts.ts";
import type { Claimant, Ownership } from "./ownership.ts";
import { canBeSpared, describeLoss, keyOf, lossesWith, type Loss, type Stake } from "./stakes.ts";

const RELEASE_FIX =
  "A Helm release cannot be spared in part. Remove what is listed from the other stack, and this one goes on by itself.";
const RECREATION_FIX =
  "The change deletes the object and creates it again. Undo the change, or remove what is listed from the other stack.";

export interface Verdict {
  /** To be retained, each with the reasons. */
  spared: Map<Stake, string[]>;
  /** The Namespaces and definitions that will be deleted. */
  containers: Claim[];
  /** Why the operation must not start. */
  failure?: StackFailure;
}

/** A stake that an update may delete, wholly or in part. */
export interface Drop extends Stake {
  /** `recreated`: under the same name. `upgraded`: a Helm release, of which no preview tells what it keeps. */
  fate: "deleted" | "recreated" | "upgraded" | "unseen";
}

/** Whatever the preview does not show to stay, since it cannot see into every `apply`. */
export function dropsIn({ steps, placeAfter }: Plan, stakes: Stake[]): Drop[] {
  const stepsByKey = Map.groupBy(steps, ({ old }) => old && keyOf(old));
  return stakes.flatMap((stake): Drop | [] => {
    const stepOf = (wanted: string): Step | undefined => stepsByKey.get(stake.key)?.find(({ op }) => op === wanted);
    const step = stepOf("replace") ?? stepOf("delete");
    if (step) {
      const [[old], [next]] = [stake.claims, claimsOf(step.new ? [step.new] : [], placeAfter)];
      const isRecreated = old && next && objectKey(old) === objectKey(next) && mayBeSamePlace(old, next);
      return { ...stake, fate: isRecreated ? "recreated" : "deleted" };
    }
    if (stake.isRelease) return stepOf("update") ? { ...stake, fate: "upgraded" } : [];
    return (stepOf("update") ?? stepOf("same")) ? [] : { ...stake, fate: "unseen" };
  });
}

export function judgeUpdate(ownership: Ownership, { uid, id }: Claimant, drops: Drop[]): Verdict {
  const verdict: Verdict = { spared: new Map(), containers: [] };
  const [recreated, inReleases]: [string[], string[]] = [[], []];
  for (const drop of drops) {
    const losses = lossesWith(ownership, uid, drop);
    const describe = (chosen: Loss[]): string[] => chosen.map((loss) => describeLoss(ownership, drop, loss));
    if (drop.fate === "upgraded") {
      // A chart whose definitions are in use must stay upgradable, and so must a release that is shared whole.
      if (!canBeSpared(drop, losses)) inReleases.push(...describe(losses.filter(({ isShared }) => isShared)));
    } else if (losses.length === 0) {
      if (drop.fate !== "unseen") verdict.containers.push(...containersOf(drop));
    } else if (drop.fate === "recreated") {
      recreated.push(...describe(losses));
    } else if (canBeSpared(drop, losses)) {
      verdict.spared.set(drop, describe(losses));
    } else {
      inReleases.push(...describe(losses));
    }
  }
  const heading = `${id} could delete what another stack needs, so nothing was written.`;
  const failure = conflict(heading, inReleases, RELEASE_FIX) ?? conflict(heading, recreated, RECREATION_FIX);
  return { ...verdict, failure };
}

/** Also notes whom the stack waits for, so that no two destroys wait for each other. */
export function judgeDestroy(ownership: Ownership, { uid, id }: Claimant, stakes: Stake[]): Verdict {
  const verdict: Verdict = { spared: new Map(), containers: [] };
  const [inReleases, waits, awaited]: [string[], string[], string[]] = [[], [], []];
  for (const stake of stakes) {
    const losses = lossesWith(ownership, uid, stake);
    const describe = (chosen: Loss[]): string[] => chosen.map((loss) => describeLoss(ownership, stake, loss));
    const staying = losses.filter(({ holder }) => !ownership.isBeingDestroyed(holder));
    const worthAWait = losses.filter(({ holder }) => !waitsFor(ownership, holder, uid));
    const isSparable = canBeSpared(stake, losses);
    // A shared object is left to the last of its stacks. Anything else that is spared is never removed.
    const hasHeir = isSparable && losses.some(({ claim, isShared }) => isShared && claim === stake.claims[0]);
    if (!isSparable && staying.length > 0) {
      inReleases.push(...describe(staying));
    } else if (!hasHeir && staying.length === 0 && worthAWait.length > 0) {
      waits.push(...describe(worthAWait));
      awaited.push(...worthAWait.map(({ holder }) => holder));
    } else if (isSparable && losses.length > 0) {
      verdict.spared.set(stake, describe(losses));
    } else {
      verdict.containers.push(...containersOf(stake));
    }
  }
  ownership.awaited.set(uid, awaited);
  const stall = conflict(`Destroying ${id} would delete what another stack needs.`, inReleases, RELEASE_FIX);
  const wait = listed(`${id} waits until these stacks are destroyed, so as to leave nothing behind.`, waits);
  const failure = stall ?? (waits.length > 0 ? new StackFailure("passing", "AwaitingPredecessor", wait) : undefined);
  return { ...verdict, failure };
}

export function describeSpared({ spared }: Verdict): string {
  return [...spared]
    .flatMap(([{ claims }, reasons]) =>
      claims.slice(0, 1).map((claim) => `${listed(`This run will not delete ${describeObject(claim)}:`, reasons)}\n`),
    )
    .join("");
}

function containersOf({ claims }: Stake): Claim[] {
  return claims.filter((claim) => scopeMadeBy(claim) !== undefined);
}

function waitsFor({ awaited }: Ownership, waiter: string, target: string): boolean {
  const reached = new Set([waiter]);
  for (const uid of reached) for (const next of awaited.get(uid) ?? []) reached.add(next);
  return reached.has(target);
}
