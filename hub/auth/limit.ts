import * as z from "zod";
import { FleetError } from "../../lib/model/errors.ts";
import { describeLimit, ROLES, type Grant } from "../../lib/model/roles.ts";

/** Absent for no limit. An empty list, which would read as "none", is refused. */
const patterns = z
  .array(z.string().regex(/^(?=.)[-.a-z0-9]{0,320}\*?$/, "expected a name, or the beginning of one followed by *."))
  .min(1)
  .max(100)
  .default([]);

export const grantShape = { role: z.enum(ROLES), sets: patterns, regions: patterns, secrets: patterns };

/** For a schema with `grantShape`. Whoever names only secrets would otherwise take the token for a limited one. */
export function checkGrant({ sets, regions, secrets }: Grant, context: z.RefinementCtx): void {
  if (secrets.length === 0 || sets.length + regions.length > 0) return;
  const message = "without a limit to sets or regions, a token may use every fleet secret. Add one, or leave this out.";
  context.addIssue({ code: "custom", path: ["secrets"], message });
}

/** Which names are inside a token's limit. `Reach` adds what takes the fleet's records to tell. */
export class Limit {
  static readonly NONE = new Limit({ sets: [], regions: [], secrets: [] });

  readonly isOfSets: boolean;
  readonly isOfRegions: boolean;
  readonly isNone: boolean;
  readonly #lists: Omit<Grant, "role">;

  constructor(lists: Omit<Grant, "role">) {
    this.#lists = lists;
    this.isOfSets = lists.sets.length > 0;
    this.isOfRegions = lists.regions.length > 0;
    this.isNone = !this.isOfSets && !this.isOfRegions;
  }

  /** A `pulumi.com` Stack goes by `namespace.name`, on whichever cluster. */
  hasSet(name: string): boolean {
    return !this.isOfSets || fits(this.#lists.sets, name.split("@")[0] ?? "");
  }

  /** Given a glob, whether every region that it can match is inside. */
  hasRegion(region: string | undefined): boolean {
    return !this.isOfRegions || (region !== undefined && fits(this.#lists.regions, region));
  }

  /** An absent or empty list stands for all regions. */
  hasRegions(globs: readonly string[] = []): boolean {
    return !this.isOfRegions || (globs.length > 0 && globs.every((glob) => this.hasRegion(glob)));
  }

  hasStack({ set, region }: { set: string; region: string }): boolean {
    return this.hasSet(set) && this.hasRegion(region);
  }

  /** Given a name with placeholders, whether all that it can become is inside. */
  hasSecret(name: string): boolean {
    return this.isNone || fits(this.#lists.secrets, name);
  }

  refusal(sentence: string): FleetError {
    return new FleetError("forbidden", `${sentence} This token is limited to ${describeLimit(this.#lists)}.`);
  }
}

function fits(list: string[], name: string): boolean {
  return list.some((pattern) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
}
