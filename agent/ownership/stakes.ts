// What deleting a resource would cost other stacks.
import { describeObject, HELM_RELEASE_TYPE, objectKey, objectsOf } from "../checks/objects.ts";
import type { PlaceOf } from "../checks/places.ts";
import type { StateResource } from "../run/resources.ts";
import { claimsOf, isSamePlace, type Claim } from "./claims.ts";
import { isMarked } from "./marks.ts";
import type { Ownership } from "./ownership.ts";

/** A resource whose delete removes Kubernetes objects. */
export interface Stake {
  /** See `keyOf`. */
  key: string;
  /** Several for a Helm release, of which the first is the release itself. */
  claims: Claim[];
  isRelease: boolean;
}

/** Another stack would lose something with `claim`. */
export interface Loss {
  claim: Claim;
  /** That stack's uid. */
  holder: string;
  /** It claims this very object, and not one that Kubernetes would delete along with it. */
  isShared: boolean;
}

export function stakesIn(resources: StateResource[], placeOf: PlaceOf): Stake[] {
  return resources.flatMap((resource) => {
    const claims = claimsOf([resource], placeOf);
    if (claims.length === 0 || (resource.retainOnDelete && !isMarked(resource))) return [];
    return { key: keyOf(resource), claims, isRelease: resource.type === HELM_RELEASE_TYPE };
  });
}

/** A state has one URN twice while a replaced resource awaits its delete. */
export function keyOf(resource: StateResource): string {
  const [object] = objectsOf(resource);
  return `${object ? objectKey(object) : ""} ${resource.urn}`;
}

export function lossesWith({ ledger }: Ownership, uid: string, { claims, isRelease }: Stake): Loss[] {
  return claims.flatMap((claim) => {
    // A doubt about the cluster is reason to leave one object behind, but not to stall on a release.
    const contents = ledger.contentsOf(uid, claim).filter((held) => !isRelease || isSamePlace(held.claim, claim));
    return [
      ...ledger.sharersOf(uid, claim).map(({ holder }) => ({ claim, holder, isShared: true })),
      ...[...new Set(contents.map(({ holder }) => holder))].map((holder) => ({ claim, holder, isShared: false })),
    ];
  });
}

/** Pulumi can only retain a release whole, which is right only if another stack has the whole release. */
export function canBeSpared({ claims, isRelease }: Stake, losses: Loss[]): boolean {
  return !isRelease || losses.some(({ claim }) => claim === claims[0]);
}

export function describeLoss(ownership: Ownership, { claims, isRelease }: Stake, loss: Loss): string {
  const { claim, holder, isShared } = loss;
  const [whole = claim] = claims;
  const within = isRelease && claim !== whole ? `, of Helm ${describeObject(whole)},` : "";
  return `${describeObject(claim)}${within} ${isShared ? "is also claimed by" : "has objects of"} ${ownership.idOf(holder)}`;
}
