import { digestOf } from "../../lib/model/json.ts";
import type { Site } from "../plan/render.ts";

export interface Group<T> {
  value: T;
  ids: string[];
}

/** Describes one stack, passing each text that may hold the stack's own names through `generalise`. */
export type Describe<T> = (generalise: (text: string) => string) => T;

/** Gathers the stacks whose descriptions differ at most by their own names. */
export class Groups<T> {
  /** `literal` lasts while it is true of every member, and is then the more useful to read. */
  readonly #groups = new Map<string, { general: T; literal?: { value: T; digest: string }; ids: string[] }>();

  add(site: Site, describe: Describe<T>): void {
    const [general, value] = [describe(generaliserOf(site)), describe((text) => text)];
    const [key, digest] = [digestOf(general), digestOf(value)];
    const group = this.#groups.get(key) ?? { general, literal: { value, digest }, ids: [] };
    if (group.literal?.digest !== digest) group.literal = undefined;
    group.ids.push(site.id);
    this.#groups.set(key, group);
  }

  /** The largest first. */
  list(): Group<T>[] {
    return [...this.#groups.values()]
      .map(({ general, literal, ids }) => ({ value: literal?.value ?? general, ids: ids.sort() }))
      .sort((a, b) => b.ids.length - a.ids.length || ((a.ids[0] ?? "") < (b.ids[0] ?? "") ? -1 : 1));
  }
}

function generaliserOf({ customer, region, cluster }: Site): (text: string) => string {
  const names = Object.entries({ customer: customer?.name, region, cluster: cluster.name })
    .flatMap(([placeholder, name]) => (name === undefined ? [] : { name, placeholder: `\${${placeholder}}` }))
    // One name may hold another, as the cluster eu-1 does the region eu.
    .sort((a, b) => b.name.length - a.name.length);
  const isWordAt = (text: string, at: number): boolean => /[a-zA-Z0-9]/.test(text.charAt(at));
  return (whole) =>
    names.reduce(
      (text, { name, placeholder }) =>
        text.replaceAll(name, (_, at: number) =>
          isWordAt(text, at - 1) || isWordAt(text, at + name.length) ? name : placeholder,
        ),
      whole,
    );
}
