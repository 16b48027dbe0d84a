import { namesOf } from "./aliases.ts";
import { FleetError } from "./errors.ts";
import { own } from "./json.ts";
import { LABEL_KEY, LABEL_VALUE, type Labels } from "./names.ts";
import { rememberEach } from "./remember.ts";
import { clip } from "./text.ts";

const MAX_SELECTOR_LENGTH = 65_536;

export interface Requirement {
  key: string;
  operator: "In" | "NotIn" | "Exists" | "DoesNotExist";
  values?: string[];
}

export interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: Requirement[];
}

/** A list of names, or a Kubernetes label selector. */
export type Selector = string[] | LabelSelector;

export interface Selectable {
  name: string;
  aliases?: string[];
  labels: Labels;
}

/** A list may name thousands, and is asked about each of them. */
const setOf = rememberEach((names: string[]) => new Set(names));

/** An absent selector selects everything; an empty list of names, nothing. */
export function selects(selector: Selector | undefined, item: Selectable): boolean {
  if (selector === undefined) return true;
  if (Array.isArray(selector)) return namesOf(item).some((name) => setOf(selector).has(name));
  return matchesLabels(selector, item.labels);
}

export function matchesLabels({ matchLabels = {}, matchExpressions = [] }: LabelSelector, labels: Labels): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => own(labels, key) === value) &&
    matchExpressions.every((requirement) => meets(requirement, own(labels, requirement.key)))
  );
}

function meets({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  switch (operator) {
    case "In":
      return value !== undefined && values.includes(value);
    case "NotIn":
      return value === undefined || !values.includes(value);
    case "Exists":
      return value !== undefined;
    case "DoesNotExist":
      return value === undefined;
  }
}

/** `globs` hold names, with `*` for any run of characters and `?` for one. Absent, they match every region. */
export function matchesRegion(globs: readonly string[] | undefined, region: string): boolean {
  return globs === undefined || globs.some((glob) => matchesGlob(glob, region));
}

// No regular expression: one made from a glob with many stars can take exponential time.
function matchesGlob(glob: string, text: string): boolean {
  let [inGlob, inText, lastStar, resumeAt] = [0, 0, -1, 0];
  while (inText < text.length) {
    if (glob[inGlob] === "*") [lastStar, resumeAt] = [inGlob++, inText];
    else if (glob[inGlob] === "?" || glob[inGlob] === text[inText]) [inGlob, inText] = [inGlob + 1, inText + 1];
    else if (lastStar >= 0) [inGlob, inText] = [lastStar + 1, ++resumeAt];
    else return false;
  }
  return /^\**$/.test(glob.slice(inGlob));
}

/** Reads kubectl's `-l` form: `a=b,c!=d,e in (f,g),h,!i`. */
export function parseLabelSelector(text: string): LabelSelector {
  if (text.length > MAX_SELECTOR_LENGTH)
    throw new FleetError("invalid", `A label selector may have at most ${MAX_SELECTOR_LENGTH} characters.`);
  // Each runs to a comma that is not in parentheses.
  const terms = Array.from(`,${text}`.matchAll(/,((?:[^,(]+|\([^)]*\)?)*)/g), ([, term = ""]) => term.trim());
  return {
    matchExpressions: terms.map((term) => {
      const requirement = parseRequirement(term);
      if (LABEL_KEY.test(requirement.key) && (requirement.values ?? []).every((value) => LABEL_VALUE.test(value))) {
        return requirement;
      }
      throw new FleetError(
        "invalid",
        `"${clip(term, 200)}" is not a label requirement. Write key=value, key!=value, key in (a,b), key notin (a,b), key or !key.`,
      );
    }),
  };
}

function parseRequirement(term: string): Requirement {
  const match = /^([^\s=!]+)\s*(==?|!=)\s*(\S*)$/.exec(term) ?? /^(\S+)\s+(in|notin)\s*\((.*)\)$/.exec(term);
  if (!match) {
    return term.startsWith("!")
      ? { key: term.slice(1).trim(), operator: "DoesNotExist" }
      : { key: term, operator: "Exists" };
  }
  const [, key = "", operator, values = ""] = match;
  return {
    key,
    operator: operator === "!=" || operator === "notin" ? "NotIn" : "In",
    values: values.split(",").map((value) => value.trim()),
  };
}
