// Decides what an update or a destroy must leave in the cluster.
import { describeObject, objectKey } from "../checks/objects.ts";
import type { Plan } from "../checks/plan.ts";
import { StackFailure } from "../schedule/runner.ts";
import { claimsOf, mayBeSamePlace, scopeMadeBy, type Claim } from "./claims.ts";
import { conflict, listed } from "./conflicts.ts";
import type { Claimant, Ownership } from "./ownership.ts";
import { canBeSpared, describeLoss, keyOf, lossesWith, type Stake } from "./stakes.ts";

const RELEASE_FIX =
  "A Helm release cannot be spared in part. Take the object out of the other stack, or set retainOnDelete on the " +
  "release to leave all of it behind. This stack goes on by itself once the other lets go.";

export interface Verdict {
  /** To be retained, each with the reasons. */
  spared: Map<Stake, string[]>;
  /** The Namespaces and definitions that will be deleted. */
  containers: Claim[];
  /** Why the operation must not start. */
  failure?: StackFailure;
}

/** A stake that the operation may delete. */
export interface Drop extends Stake {
  /** The keys of its objects that are still there afterwards. */
  kept: Set<string>;
  /** The preview shows its delete, or its replacement by another object or by one of the same name. */
  fate?: "deleted" | "recreated";
}

/** Whatever the preview does not show to stay, since it cannot see into every `apply`. */
export function dropsIn({ steps, placeAfter }: Plan, stakes: Stake[]): Drop[] {
  const stepsByKey = Map.groupBy(steps, ({ old }) => old && keyOf(old));
  return stakes.flatMap((stake): Drop[] => {
    const own = stepsByKey.get(stake.key) ?? [];
    const step = ["replace", "delete", "update", "same"].flatMap((op) => own.find((step) => step.op === op) ?? [])[0];
    const after = claimsOf(step?.new ? [step.new] : [], placeAfter);
    if (step?.op === "replace" || step?.op === "delete") {
      const [[old], [next]] = [stake.claims, after];
      const isRecreated = old && next && objectKey(old) === objectKey(next) && mayBeSamePlace(old, next);
      return [{ ...stake, kept: new Set(), fate: isRecreated ? "recreated" : "deleted" }];
    }
    if (!stake.isRelease) return step ? [] : [{ ...stake, kept: new Set() }];
    // An upgrade deletes what its chart no longer renders. With unknown values, the preview lists nothing.
    return step?.op === "update" && after.length > 1 ? [{ ...stake, kept: new Set(after.map(objectKey)) }] : [];
  });
}

export function judgeUpdate(ownership: Ownership, { uid, id }: Claimant, drops: Drop[]): Verdict {
  const verdict: Verdict = { spared: new Map(), containers: [] };
  const [recreated, inReleases]: [string[], string[]] = [[], []];
  for (const drop of drops) {
    const losses = lossesWith(ownership, uid, drop).filter(({ claim }) => !drop.kept.has(objectKey(claim)));
    const lines = losses.map((loss) => describeLoss(ownership, drop, loss));
    if (losses.length === 0) verdict.containers.push(...(drop.fate ? containersOf(drop) : []));
    else if (drop.fate === "recreated") recreated.push(...lines);
    else if (canBeSpared(drop, losses)) verdict.spared.set(drop, lines);
    else inReleases.push(...lines);
  }
  const heading = `${id} would delete what another stack needs, so nothing was written.`;
  const fix =
    "The change replaces the object under the same name. Undo it, or take the object out of one of the stacks.";
  return { ...verdict, failure: conflict(heading, inReleases, RELEASE_FIX) ?? conflict(heading, recreated, fix) };
}

/** Also notes whom the stack waits for, so that no two destroys wait for each other. */
export function judgeDestroy(ownership: Ownership, { uid, id }: Claimant, stakes: Stake[]): Verdict {
  const verdict: Verdict = { spared: new Map(), containers: [] };
  const [inReleases, waits, awaited]: [string[], string[], string[]] = [[], [], []];
  for (const stake of stakes) {
    const losses = lossesWith(ownership, uid, stake);
    const describe = (chosen: typeof losses): string[] => chosen.map((loss) => describeLoss(ownership, stake, loss));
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
