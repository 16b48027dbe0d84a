import type { Site } from "../run/lay-out.ts";
import { isManaged, parseUrn, type StateResource, type Step } from "../run/resources.ts";
import type { Session } from "../run/session.ts";
import { onlyRestores, targetOf } from "./object-changes.ts";
import { describeObject, objectsOf } from "./objects.ts";
import { placesAmong, type PlaceOf, type Surroundings } from "./places.ts";

const MAX_LISTED = 25;

/** What a preview says that an update would do. */
export interface Plan {
  steps: Step[];
  /** The place of a step's `old`, or of a resource in the state. */
  placeBefore: PlaceOf;
  /** The place of a step's `new`. */
  placeAfter: PlaceOf;
}

export function surroundingsOf({ context }: Session, { cli, projectDir }: Site): Surroundings {
  return { agent: context.kubeconfig, ambient: cli.env.KUBECONFIG ?? "", projectDir };
}

export function planOf(steps: Step[], state: StateResource[], surroundings: Surroundings): Plan {
  return {
    steps,
    placeBefore: placesAmong(state, surroundings),
    placeAfter: placesAmong([...state, ...steps.flatMap((step) => step.new ?? [])], surroundings),
  };
}

/** The steps of these kinds that change something outside the state. */
export function changesOf(
  { steps }: Pick<Plan, "steps">,
  ...ops: ("create" | "update" | "replace" | "delete")[]
): Step[] {
  return steps.filter((step) => {
    const resource = step.new ?? step.old;
    const isRetained = step.op === "delete" && resource?.retainOnDelete === true;
    return ops.some((op) => op === step.op) && resource && isManaged(resource) && !isRetained;
  });
}

/** The deletes and replacements after which something is gone. */
export function lossesOf(plan: Pick<Plan, "steps">): Step[] {
  return changesOf(plan, "replace", "delete").filter(({ old }) => !old || !onlyRestores(old));
}

/** Pulumi's word for the step, unless that would tell of a delete where there is none. */
export function verbOf({ op, old }: Step): string {
  return op === "delete" && old && onlyRestores(old) ? "restore" : op;
}

/** Such as `replace ConfigMap default/settings`, or `delete aws:s3/bucket:Bucket logs`. */
export function describeStep(step: Step): string {
  const { urn, old, new: after } = step;
  const resource = old ?? after;
  const [object] = resource ? objectsOf(resource) : [];
  const { type, name } = parseUrn(urn);
  const target = resource && targetOf(resource);
  const subject = `${type} ${name}${target ? `, on ${describeObject(target)}` : ""}`;
  return `${verbOf(step)} ${object ? describeObject(object) : subject}`;
}

/** A heading over indented lines. A status has room for few, so the run's log is given all of them. */
export function listing(heading: string, lines: string[], log: (text: string) => void): string {
  if (lines.length <= MAX_LISTED) return [heading, ...lines].join("\n  ");
  log(`${[heading, ...lines].join("\n  ")}\n`);
  const rest = `and ${lines.length - MAX_LISTED} more, which the run's log lists`;
  return [heading, ...lines.slice(0, MAX_LISTED), rest].join("\n  ");
}
