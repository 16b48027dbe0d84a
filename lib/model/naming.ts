// A set's `naming`: the default namespace, and the pattern for the names that Pulumi makes.
import * as z from "zod";
import { isJsonObject, type Json } from "./json.ts";
import { DNS_LABEL, DNS_LABEL_RULE } from "./names.ts";
import { checkPlaceholders, fillPlaceholders, hasPlaceholder, type PlaceholderValues } from "./placeholders.ts";
import type { Problem } from "./problem.ts";
import { fields, type Checked } from "./schema.ts";

export const namingSchema = fields({
  namespace: z.string().min(1).optional().describe("Where objects go that name no namespace. It is created if absent."),
  pattern: z.string().min(1).optional().describe("How Pulumi names each new resource that the program leaves unnamed."),
});

export type Naming = z.infer<typeof namingSchema>;

const PULUMIS_OWN =
  /(?<!\$)\$\{(?:name|stack|project|organization|uuid|config\.[^{}]+|(?:hex|alphanum|string|num)\([1-9]\d*\))\}/g;
const PULUMIS_LIST = "${name}, ${stack}, ${project}, ${config.KEY}, ${hex(4)}, ${alphanum(4)} and ${uuid}";

/** It reads a value that may be malformed, so that one pass reports everything. */
export function namingProblems(naming: Json | undefined, hasCustomer: boolean): Problem[] {
  const { namespace, pattern } = isJsonObject(naming) ? naming : {};
  const problems: Problem[] = [];
  if (typeof namespace === "string" && namespace !== "") {
    problems.push(...checkPlaceholders(namespace, ["spec", "naming", "namespace"], hasCustomer));
    if (!hasPlaceholder(namespace)) problems.push(...namespaceProblems(namespace));
  }
  if (typeof pattern === "string") {
    const faults = checkPlaceholders(pattern.replaceAll(PULUMIS_OWN, ""), ["spec", "naming", "pattern"], hasCustomer);
    const hint = `Pulumi's own work too, such as ${PULUMIS_LIST}.`;
    problems.push(...faults.map(({ path, message }) => ({ path, message: message.replace(/Write "\$\$.*/, hint) })));
  }
  return problems;
}

/** One stack's naming. The pattern keeps Pulumi's own placeholders. */
export function fillNaming({ namespace, pattern }: Naming, values: PlaceholderValues): Checked<Naming> {
  const problems: Problem[] = [];
  const fill = (field: keyof Naming, text: string): string => {
    const path = ["spec", "naming", field];
    const { value, problems: faults } = fillPlaceholders(text, values);
    problems.push(...faults.map(({ message }) => ({ path, message })));
    const filled = typeof value === "object" ? undefined : String(value);
    // Pulumi would read a customer's text for placeholders of its own.
    if (filled === undefined || hasPlaceholder(filled)) {
      problems.push({ path, message: `${text} gives ${JSON.stringify(value)}, which cannot be part of a name.` });
    }
    return filled ?? "";
  };
  const value: Naming = {};
  if (namespace !== undefined) {
    value.namespace = fill("namespace", namespace);
    if (problems.length === 0) problems.push(...namespaceProblems(value.namespace));
  }
  if (pattern !== undefined) {
    const parts = pattern.split(new RegExp(`(${PULUMIS_OWN.source})`));
    value.pattern = parts.map((part, index) => (index % 2 === 1 ? part : fill("pattern", part))).join("");
  }
  return problems.length > 0 ? { problems } : { value };
}

/** Whether a filled pattern could have given this name. */
export function fitsPattern(name: string, pattern: string): boolean {
  const [first = "", ...literals] = pattern.split(PULUMIS_OWN);
  let position = first.length;
  const hasAll = literals.every((literal) => {
    const found = name.indexOf(literal, position);
    position = found + literal.length;
    return found >= 0;
  });
  return name.startsWith(first) && hasAll;
}

function namespaceProblems(namespace: string): Problem[] {
  const message = `"${namespace}" is no name for a namespace. Use ${DNS_LABEL_RULE}.`;
  return DNS_LABEL.test(namespace) ? [] : [{ path: ["spec", "naming", "namespace"], message }];
}
