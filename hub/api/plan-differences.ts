import type { Intent } from "../../lib/model/intent.ts";
import { canonicalJson, digestOf, isJsonObject } from "../../lib/model/json.ts";
import { SECRET_MASK } from "../../lib/model/report.ts";
import { mapSecretValues } from "../../lib/model/secret-fields.ts";
import type { StackGroup } from "../../proto/gen/stackfleet/v1/fleet.ts";

const MAX_DIFFERENCES = 100;
const MAX_TEXT_LENGTH = 300;
/** A new stack's id says as much. */
const EVIDENT = new Set(["set", "customer", "region", "cluster", "pulumiStack", "source.kind"]);

/** Secrets are compared as they are sealed, which is the same for the same text, and are never opened (invariant 7). */
export function differencesBetween(
  from: Intent | undefined,
  to: Intent,
  generalise: (text: string) => string,
): Pick<StackGroup, "differences" | "moreDifferences"> {
  const [before, after] = [fieldsOf(from), fieldsOf(to)];
  const paths = [...new Set([...before.keys(), ...after.keys()])]
    .filter((path) => before.get(path) !== after.get(path) && (from !== undefined || !EVIDENT.has(path)))
    .sort();
  const [maskedBefore, maskedAfter] = [fieldsOf(from && masked(from)), fieldsOf(masked(to))];
  const show = (json: string | undefined): string | undefined => json && shorten(generalise(withoutPasswords(json)));
  const differences = paths.slice(0, MAX_DIFFERENCES).map((path) => ({
    path: shorten(path),
    before: show(maskedBefore.get(path)),
    after: show(maskedAfter.get(path)),
  }));
  return { differences, moreDifferences: paths.length - differences.length };
}

/** The digest keeps two texts apart that differ only past the cut. */
export function shorten(text: string, maxLength = MAX_TEXT_LENGTH): string {
  return text.length <= maxLength
    ? text
    : `${text.slice(0, maxLength).toWellFormed()}... (${digestOf(text).slice(0, 8)})`;
}

function masked(intent: Intent): Intent {
  return { ...intent, spec: mapSecretValues(intent.spec, () => SECRET_MASK) };
}

/** As a backend's URL may have. */
function withoutPasswords(json: string): string {
  return json.replace(/(\/\/[^\s"/:@]*:)[^\s"/]*@/g, `$1${SECRET_MASK}@`);
}

/** The JSON of each value, by its path. The spec's fields are at the top, as in a template. */
function fieldsOf(intent: Intent | undefined): Map<string, string> {
  const fields = new Map<string, string>();
  const visit = (value: unknown, path: string): void => {
    if (!isJsonObject(value) || (Object.keys(value).length === 0 && path.includes("."))) {
      if (value !== undefined) fields.set(path, canonicalJson(value));
      return;
    }
    for (const [key, item] of Object.entries(value)) {
      const step = /^[^.[\]\s]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
      visit(item, path === "" ? key : path + step);
    }
  };
  const { spec, ...rest } = intent ?? {};
  visit({ ...spec, ...rest }, "");
  return fields;
}
