// Writes that would land on another stack's object.
import { describeObject } from "../checks/objects.ts";
import type { Plan } from "../checks/plan.ts";
import { StackFailure } from "../schedule/runner.ts";
import { claimsOf, isSameObject, isSamePlace, mayTakeAlong, scopeMadeBy, type Claim } from "./claims.ts";
import type { Claimant, Obstacle, Ownership } from "./ownership.ts";

const MAX_LISTED = 20;
/** An operation that fails in a replacement may not get to the step that is called so. */
const WRITES = ["create", "update", "replace", "create-replacement"];
const HELM_REFUSAL = /(\w+) "([^"]+)" in namespace "([^"]*)" exists and cannot be imported/g;

const HEADINGS = {
  foreseen: "would write what another stack owns, so nothing was written.",
  failed: "tried to write what another stack owns, and its run failed.",
  shared: "has taken up what another stack owns. While both claim an object, neither deletes it.",
};

export function writesOf({ steps, placeAfter }: Plan): Claim[] {
  return claimsOf(
    steps.flatMap((step) => (WRITES.includes(step.op) && step.new ? step.new : [])),
    placeAfter,
  );
}

/** No preview lists a release's objects, but Helm refuses to install over another's, and names the first. */
export function refusedToHelm({ ledger }: Ownership, error: string, writes: Claim[]): Claim[] {
  return [...error.matchAll(HELM_REFUSAL)].flatMap(([, kind, name, namespace]) =>
    ledger
      .allClaims()
      .filter((claim) => claim.kind === kind && claim.name === name && (claim.namespace ?? "") === namespace)
      .filter((claim) => writes.some((write) => write.kind === "Release" && isSamePlace(write, claim))),
  );
}

/**
 * Stacks that come from the operator often have a Namespace or a definition in common. Holding one as before does no harm:
 * a write to it is previewed, and a delete spares it.
 */
export function contested(shared: Claim[], heldBefore: Claim[]): Claim[] {
  return shared.filter(
    (claim) => scopeMadeBy(claim) === undefined || !heldBefore.some((held) => isSameObject(held, claim)),
  );
}

/** Stands for as long as another stack owns any of these objects. */
export function ownedByOthers(
  ownership: Ownership,
  { uid, id }: Claimant,
  claims: Claim[],
  occasion: keyof typeof HEADINGS,
): Obstacle {
  return () => {
    const lines = claims.flatMap((claim) => {
      const owner = ownership.ledger.ownerOf(uid, claim);
      return owner === undefined ? [] : `${describeObject(claim)} is owned by ${ownership.idOf(owner)}`;
    });
    const fix =
      "Give each stack names or a namespace of its own (naming.pattern, naming.namespace), or leave the object to " +
      "one of them. This stack goes on by itself once the owner lets go.";
    return conflict(`${id} ${HEADINGS[occasion]}`, lines, fix);
  };
}

/** Stands while another stack's run deletes a Namespace or a definition that would take one of these objects along. */
export function aboutToGo(ownership: Ownership, { uid, id }: Claimant, claims: Claim[]): Obstacle {
  return () => {
    for (const [other, containers] of ownership.running) {
      const isNeeded = (container: Claim): boolean =>
        claims.some((claim) => isSamePlace(container, claim) && mayTakeAlong(container, claim));
      const container = other === uid ? undefined : containers.find(isNeeded);
      if (!container) continue;
      const message = `${id} needs ${describeObject(container)}, which ${ownership.idOf(other)} is deleting.`;
      return new StackFailure("passing", "AwaitingPredecessor", `${message} Waiting until that run is over.`);
    }
    return undefined;
  };
}

/** Undefined if there are no lines. */
export function conflict(heading: string, lines: string[], fix: string): StackFailure | undefined {
  if (lines.length === 0) return undefined;
  return new StackFailure("repairable", "NameConflict", `${listed(heading, lines)}\n${fix}`);
}

export function listed(heading: string, lines: string[]): string {
  const distinct = [...new Set(lines)].sort();
  const rest = distinct.length > MAX_LISTED ? [`and ${distinct.length - MAX_LISTED} more`] : [];
  return [heading, ...distinct.slice(0, MAX_LISTED), ...rest].join("\n  ");
}
