// Which names each set or customer answers to after an apply. One name means one object.
import { namesOf } from "../../lib/model/aliases.ts";
import type { Problem } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Aliased } from "../plan/inputs.ts";
import type { Edit } from "./check-edits.ts";
import { problem } from "./documents.ts";

export type Noun = "set" | "customer";

/** A document that was sent, with the stored records that its aliases name. */
export interface Claim<T> {
  sent: Edit<T>;
  formers: T[];
}

/** The aliases that it would lose, and that nothing was ever named. */
export function droppedAliases({ sent, formers }: Claim<Aliased>): string[] {
  const kept = namesOf(sent.after);
  return [sent.before?.value, ...formers]
    .flatMap((record) => record?.aliases?.filter((name) => !record.formerNames?.includes(name)) ?? [])
    .filter((name) => !kept.includes(name));
}

/** `referredTo` has those of the dropped aliases that something else still uses. */
export function namesAfter(claim: Claim<Aliased>, referredTo: ReadonlySet<string>): Omit<Aliased, "name"> {
  const { before, after } = claim.sent;
  const list = (names: string[]): string[] | undefined => {
    const others = [...new Set(names)].filter((name) => name !== after.name).sort();
    return others.length > 0 ? others : undefined;
  };
  const formerNames = list([
    ...(before?.value.formerNames ?? []),
    ...claim.formers.flatMap(({ name, formerNames = [] }) => [name, ...formerNames]),
    ...droppedAliases(claim).filter((name) => referredTo.has(name)),
  ]);
  return { formerNames, aliases: list([...(after.aliases ?? []), ...(formerNames ?? [])]) };
}

/** `stored` has the object that has each alias now. */
export function nameProblems(
  noun: Noun,
  claims: Claim<Aliased>[],
  referredTo: ReadonlySet<string>,
  stored: ReadonlyMap<string, string>,
): Problem[] {
  const sentNames = new Set(claims.map(({ sent }) => sent.after.name));
  const replaced = new Set(claims.flatMap(({ formers }) => formers.map(({ name }) => name)));
  const holders = new Map([...stored].filter(([, holder]) => !sentNames.has(holder) && !replaced.has(holder)));
  // What an object keeps goes before what another asks for, so that the fault is found where it can be mended.
  for (const claim of claims)
    for (const name of namesAfter(claim, referredTo).formerNames ?? []) holders.set(name, claim.sent.after.name);
  for (const { after } of claims.map(({ sent }) => sent))
    for (const name of after.aliases ?? []) if (!holders.has(name)) holders.set(name, after.name);
  const listed = new Set(claims.flatMap(({ sent }) => sent.after.aliases ?? []));

  return claims.flatMap(({ sent: { document, after } }) => {
    const faultOf = (alias: string): string | undefined => {
      const holder = holders.get(alias) ?? after.name;
      if (alias === after.name) return `${alias} is its own name. List only the names that it had before.`;
      if (sentNames.has(alias))
        return `${noun} ${alias} is being applied too, so it cannot be a former name. Remove its manifest, or this alias.`;
      if (holder === after.name) return undefined;
      return `${alias} is an alias of ${noun} ${holder}, and a name means one ${noun}. Remove it here or, if this is ${holder} renamed, add ${holder} and apply it no more.`;
    };
    const problems = (after.aliases ?? []).flatMap((alias, index) => {
      const fault = faultOf(alias);
      return fault === undefined ? [] : problem(document, ["spec", "aliases", index], fault);
    });
    const holder = holders.get(after.name);
    if (holder === undefined || listed.has(after.name)) return problems;
    const message =
      `${after.name} is a former name of ${noun} ${holder}, so this would duplicate its stacks or share their state. ` +
      `Apply ${holder}'s manifest instead, or choose another name. To rename it back, add "aliases: [${holder}]".`;
    return [...problems, problem(document, ["metadata", "name"], message)];
  });
}
