import { FleetError } from "../../lib/model/errors.ts";
import { countOf } from "../../lib/model/text.ts";
import type { Hub } from "../hub.ts";

const EXAMPLES = 3;

/** The request may be repeated with `count` as its `confirmed`. */
export class Unconfirmed extends FleetError {
  readonly count: number;

  constructor(count: number, message: string) {
    super("invalid", message);
    this.count = count;
  }
}

/** Call it within the change that acts on these stacks, so that what was counted is what is done. */
export function requireConfirmation(
  { confirmAbove }: Pick<Hub, "confirmAbove">,
  verb: "retire" | "destroy",
  ids: string[],
  confirmed = 0,
): void {
  const count = ids.length;
  if (count <= Math.max(confirmAbove, confirmed)) return;
  const listed = `${ids.toSorted().slice(0, EXAMPLES).join(", ")}${count > EXAMPLES ? ", ..." : ""}`;
  const bound = confirmed > confirmAbove ? `the ${confirmed} confirmed` : `the hub's limit of ${confirmAbove}`;
  throw new Unconfirmed(count, `This would ${verb} ${countOf(count, "stack")} (${listed}), more than ${bound}.`);
}
