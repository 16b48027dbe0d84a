// What the groups of the identity provider may do, as --oidc-roles says.
import { parse } from "yaml";
import * as z from "zod";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import { formatPath } from "../../lib/model/problem.ts";
import type { Grant } from "../../lib/model/roles.ts";
import { check, fields } from "../../lib/model/schema.ts";
import { checkGrant, grantShape } from "./limit.ts";

const EXAMPLE = "[{group: platform, role: admin}, {group: shop-team, role: operator, sets: [shop]}]";

const rulesSchema = z.array(fields({ group: z.string().min(1), ...grantShape }).superRefine(checkGrant)).min(1);

export type GroupRole = Grant & { group: string };

export function parseGroupRoles(text: string): GroupRole[] {
  const refuse = (cause: string): FleetError =>
    new FleetError("invalid", `--oidc-roles${cause} It takes a list in YAML, such as ${EXAMPLE}.`);
  let given: unknown;
  try {
    // Every scalar is text, so that a group whose id is digits keeps it.
    given = parse(text, { schema: "failsafe", prettyErrors: false });
  } catch (error) {
    throw refuse(`: ${messageOf(error)}.`);
  }
  const { value, problems } = check(rulesSchema, given);
  if (problems) throw refuse(problems.map(({ path, message }) => `${formatPath(path)}: ${message}`).join(" "));
  return value;
}

/** The first rule that fits decides. Later ones add their sets or their regions, if they are the same in all else. */
export function grantFor(rules: GroupRole[], groups: string[]): Grant | undefined {
  const [first, ...others] = rules.filter(({ group }) => groups.includes(group)).map(({ group, ...grant }) => grant);
  return first && others.reduce(widened, first);
}

function widened(grant: Grant, other: Grant): Grant {
  const isSame = (kind: "sets" | "regions" | "secrets"): boolean =>
    grant[kind].toSorted().join() === other[kind].toSorted().join();
  const union = (kind: "sets" | "regions" | "secrets"): string[] => [...new Set([...grant[kind], ...other[kind]])];
  const either = (kind: "sets" | "regions"): string[] =>
    grant[kind].length === 0 || other[kind].length === 0 ? [] : union(kind);
  if (grant.role !== other.role || !(isSame("sets") || isSame("regions"))) return grant;
  const [sets, regions] = [either("sets"), either("regions")];
  return { role: grant.role, sets, regions, secrets: sets.length + regions.length > 0 ? union("secrets") : [] };
}
