// The operator's manifests were written for kubectl. Read in any other way, they would change what is deployed.
import type { Problem } from "../../lib/model/problem.ts";
import { childOf, leavesOf, removeAt, textAt, type Leaf, type Tree } from "./tree.ts";

// kubectl reads YAML 1.1, but for its times and its numbers in base 60.
const TRUE = /^(y|Y|yes|Yes|YES|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|off|Off|OFF)$/;
const INTEGER = /^([-+]?)(?:0o?([0-7]+)|(0x[\da-f]+|0b[01]+))$/i;
const DECIMAL = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

/** The API server drops a null here, and Helm's templates leave many. */
const DECLARED_FIELD =
  /^((metadata|spec|program) \S+|spec config \S+|spec (workspace|update)Template (spec )?\S+|program (resources|configuration) \S+ \S+)$/;
/** The operator takes empty text here for none. */
const OPTIONAL_TEXT = /^(metadata namespace|spec \S+)$/;
/** No schema says what type these have. */
const FREE_FORM = /^(spec config|program) /;

export function isOperatorKind(kind: string | undefined): boolean {
  return kind === "Stack" || kind === "Program";
}

/** Gives the tree the values that the operator would see. Warns of the numbers and words that lose their spelling. */
export function readAsKubectl(tree: Tree): Problem[] {
  removeAt(tree, ["status"]);
  return [...leavesOf(tree)].flatMap(([path, leaf]) => {
    const field = path.join(" ");
    if (leaf.value === null ? DECLARED_FIELD.test(field) : leaf.value === "" && OPTIONAL_TEXT.test(field)) {
      removeAt(tree, path);
    }
    const value = kubectlValue(leaf);
    if (value === undefined) return [];
    leaf.value = value;
    if (!FREE_FORM.test(field)) return [];
    const meaning = typeof value === "boolean" ? String(value) : "a number";
    return { path, message: `this is read as ${meaning}, as kubectl reads it. If it is text, put it in quotes.` };
  });
}

/** Undefined where kubectl agrees with the value as it stands. */
function kubectlValue({ value, text, isBare }: Leaf): boolean | number | undefined {
  if (!isBare || typeof value !== "string") return undefined;
  if (TRUE.test(text) || FALSE.test(text)) return TRUE.test(text);
  const digits = /^[-+\d]/.test(text) ? text.replaceAll("_", "") : text;
  const [, sign, octal, prefixed] = INTEGER.exec(digits) ?? [];
  if (sign === undefined && !DECIMAL.test(digits)) return undefined;
  const number = sign === undefined ? Number(digits) : (sign === "-" ? -1 : 1) * Number(prefixed ?? `0o${octal ?? ""}`);
  // JavaScript would round a longer integer, which as text reaches a program whole.
  const isInteger = sign !== undefined || /^[-+]?\d+$/.test(digits);
  return (isInteger ? Number.isSafeInteger(number) : Number.isFinite(number)) ? number : undefined;
}

/** As kubectl's `--namespace`: it gives one to an object that names none, and never overrules one. */
export function placeInNamespace(tree: Tree, namespace: string): Problem[] {
  const [metadata, own] = [childOf(tree, "metadata"), textAt(tree, "metadata", "namespace")];
  if (!isOperatorKind(textAt(tree, "kind")) || metadata?.kind !== "map" || own === namespace) return [];
  if (own) return [{ path: ["metadata", "namespace"], message: `it is not --namespace ${namespace}. Remove one.` }];
  const { offset } = metadata;
  metadata.entries.set("namespace", { kind: "scalar", offset, value: namespace, text: namespace, isBare: false });
  return [];
}
