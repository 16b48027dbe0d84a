// The order between the Stacks of one namespace. Pure.
import { parseDurationMs } from "../../lib/model/duration.ts";
import type { StackSpec } from "../../lib/model/template.ts";
import { hasFinalizer, isAbout, isObstacle, type StackObject } from "./objects.ts";
import { prerequisiteNames } from "./spec.ts";

export type StackNamed = (name: string) => StackObject | undefined;

export interface Neighbours {
  named: StackNamed;
  /** The commit that a Stack's source is now known to be at, which its status may not show yet. */
  commitOf: (stack: StackObject) => string | undefined;
  /** When its last run ended, by this agent's clock. Undefined unless it is Ready on this agent. */
  readySinceMs: (stack: StackObject) => number | undefined;
}

export interface Unmet {
  message: string;
  /** It takes no more than a run to meet it. */
  isUnderWay?: boolean;
  /** A prerequisite that lacks only a more recent run. */
  tooOld?: StackObject;
}

/** The names along a way from a Stack back to itself, if there is one. */
export function cycleOf(stack: StackObject, named: StackNamed): string[] | undefined {
  const way = wayBetween(stack, stack.metadata.name, named);
  return way && [stack.metadata.name, ...way];
}

/** Ages are as of `waitingSinceMs`, or two prerequisites could each grow old while the other runs, for ever. */
export function unmetPrerequisites(spec: StackSpec, others: Neighbours, waitingSinceMs: number): Unmet[] {
  return (spec.prerequisites ?? []).flatMap(({ name, requirement }): Unmet[] => {
    const other = others.named(name);
    if (!other) return [{ message: `Prerequisite ${name} does not exist in this namespace.` }];
    if (other.metadata.deletionTimestamp) return [{ message: `Prerequisite ${name} is being deleted.` }];
    const { lastUpdate } = other.status ?? {};
    const commit = others.commitOf(other) ?? lastUpdate?.lastSuccessfulCommit;
    const isCurrent =
      lastUpdate?.state === "succeeded" && isAbout(other, lastUpdate) && lastUpdate.lastSuccessfulCommit === commit;
    const readySinceMs = others.readySinceMs(other);
    if (!isCurrent || readySinceMs === undefined)
      return [{ message: `Prerequisite ${name} has not succeeded yet.`, isUnderWay: !isHeldUp(other) }];
    const within = requirement?.succeededWithinDuration;
    if (within === undefined || waitingSinceMs - readySinceMs <= (parseDurationMs(within) ?? 0)) return [];
    return [
      {
        message: `Prerequisite ${name} has not succeeded within ${within}, and is run again.`,
        isUnderWay: true,
        tooOld: other,
      },
    ];
  });
}

/** The names of the Stacks that must go before this one is destroyed. Those in a cycle with it would wait for ever. */
export function dependentsOf(stack: StackObject, others: StackObject[], named: StackNamed): string[] {
  return others
    .filter((other) => prerequisiteNames(other).includes(stack.metadata.name))
    .filter((other) => hasFinalizer(other) && !wayBetween(stack, other.metadata.name, named))
    .map(({ metadata }) => metadata.name)
    .sort();
}

function isHeldUp({ status }: StackObject): boolean {
  return status?.conditions?.some(({ type, reason }) => isObstacle(type) && reason !== "StackProcessing") ?? false;
}

function wayBetween(from: StackObject, to: string, named: StackNamed): string[] | undefined {
  const ways = new Map(prerequisiteNames(from).map((name) => [name, [name]]));
  // Iterating a Map also visits what is added meanwhile.
  for (const [name, way] of ways) {
    if (name === to) return way;
    const stack = named(name);
    for (const next of stack ? prerequisiteNames(stack) : []) if (!ways.has(next)) ways.set(next, [...way, next]);
  }
  return undefined;
}
