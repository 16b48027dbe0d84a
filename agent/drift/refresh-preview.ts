// The scheduled check. Like any preview, it takes no lock and writes nothing to the state.
import type { Binding } from "../../lib/model/intent.ts";
import { targetOf } from "../checks/object-changes.ts";
import { describeObject, objectsOf } from "../checks/objects.ts";
import { changesOf } from "../checks/plan.ts";
import { preview } from "../checks/preview.ts";
import { openPreview } from "../run/preview-intent.ts";
import { parseUrn, type Step } from "../run/resources.ts";
import type { Session } from "../run/session.ts";
import type { Difference } from "./expectation.ts";
import { repairingInPlace, withRefresh } from "./repair.ts";

export type CheckedDifference = Difference & { urn: string };

/** Drift is what an update would have to do after a refresh, and not without one. So status and defaults are none. */
export async function previewDrift(session: Session, binding: Binding): Promise<CheckedDifference[]> {
  const { open, site } = await openPreview(session, binding);
  const { spec } = session.intent;
  const stepsOf = async (refresh: boolean): Promise<Step[]> => {
    const { steps, failure } = await preview(open, repairingInPlace(site), withRefresh(spec, refresh));
    if (failure) throw failure;
    return steps;
  };
  const refreshed = await stepsOf(true);
  if (differencesIn(refreshed, [], session.redact).length === 0) return [];
  return differencesIn(refreshed, await stepsOf(false), session.redact);
}

/** `anyway` is a preview with no refresh. It has what a timestamp in the program, or an edited Secret, changes. */
export function differencesIn(steps: Step[], anyway: Step[], redact: (text: string) => string): CheckedDifference[] {
  const listed = (among: Step[]): CheckedDifference[] =>
    changesOf({ steps: among }, "create", "update", "replace").flatMap(({ op, urn, old, diffs }) => {
      // Only the state has the name of what is gone.
      const resource = old ?? among.find((step) => step.urn === urn && step.old)?.old;
      const [target, { type, name }] = [resource && targetOf(resource), parseUrn(urn)];
      const named = target ?? (resource && objectsOf(resource)[0]);
      const object = redact(named ? describeObject(named) : `${type} ${name}`);
      if (op === "create") return [{ urn, object, change: "deleted" }];
      // A patch's diff names its own properties, and not the object's fields.
      const fields = diffs?.length && !target ? diffs.map(redact).sort() : [undefined];
      return fields.map((field) => ({ urn, object, change: "changed", ...(field !== undefined && { field }) }));
    });
  const keyOf = ({ urn, field, change }: CheckedDifference): string => JSON.stringify([urn, field, change]);
  const expected = new Set(listed(anyway).map(keyOf));
  return listed(steps).filter((difference) => !expected.has(keyOf(difference)));
}
