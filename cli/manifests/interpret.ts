// What a document means, where YAML alone would read it otherwise than its author does.
import { parseManifest, type Manifest } from "../../lib/model/manifests.ts";
import type { Path, Problem } from "../../lib/model/problem.ts";
import type { Checked } from "../../lib/model/schema.ts";
import { childOf, deepestAt, jsonOf, type Tree } from "./tree.ts";

// Not `customers`, `regions` or a set's `clusters`: with their last name commented out, they would select everything.
const OPTIONAL_COLLECTION =
  /^(metadata (labels|annotations)|spec (config|overrides|template config)|spec (overrides \d+ match )?(customers|clusters) match(Labels|Expressions))$/;
const OVERRIDDEN_CONFIG = /^spec overrides \d+ template config$/;

export function interpret(tree: Tree): Checked<Manifest> {
  const kind = childOf(tree, "kind");
  dropEmptyCollections(tree, [], kind?.kind === "scalar" && kind.value === "Customer");
  const first = parseManifest(jsonOf(tree));
  const reread = (first.problems ?? []).filter((problem) => readAsExpected(tree, problem));
  return reread.length > 0 ? parseManifest(jsonOf(tree)) : first;
}

/** Where only text will do, as for a label or a branch, `2` and `true` are text. Where only a number will, `2.0` is 2. */
function readAsExpected(tree: Tree, { path, message }: Problem): boolean {
  const scalar = deepestAt(tree, path);
  if (scalar.kind !== "scalar") return false;
  if (message.startsWith("expected text") && scalar.value !== null) scalar.value = scalar.text;
  else if (message.startsWith("expected a number") && scalar.text.includes(".") && scalar.asNumber !== undefined) {
    scalar.value = Number.isFinite(scalar.asNumber) ? scalar.asNumber : scalar.value;
  } else return false;
  return true;
}

function dropEmptyCollections(tree: Tree, path: Path, isCustomer: boolean): void {
  if (tree.kind === "list")
    tree.items.forEach((item, index) => dropEmptyCollections(item, [...path, index], isCustomer));
  if (tree.kind !== "map") return;
  for (const [key, child] of tree.entries) {
    dropEmptyCollections(child, [...path, key], isCustomer);
    if (child.kind !== "scalar" || child.value !== null) continue;
    const field = [...path, key].join(" ");
    // In an override, removing all of the config takes a null that is spelt out.
    const isBlankOverride = OVERRIDDEN_CONFIG.test(field) && child.text === "";
    if (OPTIONAL_COLLECTION.test(field) || isBlankOverride || (isCustomer && field === "spec clusters")) {
      tree.entries.delete(key);
    }
  }
}

/** Config may hold numbers as well as text, so there the author is told which one `1.10` was taken for. */
export function ambiguousNumbers(tree: Tree, path: Path = []): Problem[] {
  if (tree.kind === "list") return tree.items.flatMap((item, index) => ambiguousNumbers(item, [...path, index]));
  if (tree.kind === "map") return [...tree.entries].flatMap(([key, child]) => ambiguousNumbers(child, [...path, key]));
  if (tree.asNumber === undefined || !path.includes("config")) return [];
  const isWritable = Math.abs(tree.asNumber) <= Number.MAX_SAFE_INTEGER;
  const fix = isWritable ? `Put it in quotes, or write ${tree.asNumber} for the number.` : "Put it in quotes.";
  return [{ path, message: `${tree.text} is kept as text, since a number would lose its spelling. ${fix}` }];
}
