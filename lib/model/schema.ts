// The pieces that the manifests' schemas are made of, and their error messages.
// A field's description goes to editors, `kubectl explain` and docs/reference. There, a `title` names its type.
import * as z from "zod";
import { parseDurationMs } from "./duration.ts";
import { isJsonObject, own, type Json } from "./json.ts";
import { MAX_PROBLEMS } from "./limits.ts";
import { nestingProblem } from "./measure.ts";
import { DNS_LABEL, DNS_LABEL_RULE, LABEL_KEY, LABEL_RULE, LABEL_VALUE } from "./names.ts";
import type { Path, Problem } from "./problem.ts";
import { mayHoldSecret } from "./secret-fields.ts";
import { suggestion } from "./suggest.ts";

export const dnsLabel = z.string().regex(DNS_LABEL, {
  error: ({ input }) => `${describe(input)} is not a valid name. Use ${DNS_LABEL_RULE}.`,
});

const labelKey = z.string().regex(LABEL_KEY, `not a valid label key. Use an optional "domain/", then ${LABEL_RULE}.`);
const labelValue = z.string().regex(LABEL_VALUE, `not a valid label value. Use ${LABEL_RULE}.`);
export const labels = z.record(labelKey, labelValue);

export const duration = z
  .string()
  .refine((text) => (parseDurationMs(text) ?? 0) > 0, "expected a duration such as 90s or 1h30m.")
  .meta({ title: "duration" });

export const jsonMap = z.record(z.string(), z.unknown()) as z.ZodType<Record<string, Json>>;

/** An object that refuses unknown fields, and knows which one was probably meant. */
export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) => (issue.code === "unrecognized_keys" ? Object.keys(shape).join(" ") : undefined),
  });
}

const requirement = fields({
  key: labelKey.describe("The label's key."),
  operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]).describe("How the label is tested."),
  values: z.array(labelValue).optional().describe("Required with `In` and `NotIn`, and refused with the others."),
}).refine(({ operator, values = [] }) => operator.endsWith("In") === values.length > 0, {
  path: ["values"],
  error: "In and NotIn need values; Exists and DoesNotExist take none.",
});

const labelSelector = fields({
  matchLabels: labels.optional().describe("Labels that must all be there, with these values."),
  matchExpressions: z.array(requirement).optional().describe("Tests that must all hold, as in Kubernetes."),
}).meta({ title: "Label selector" });

export const selector = z.union(
  [z.array(dnsLabel), labelSelector],
  "expected a list of names, or a label selector with matchLabels or matchExpressions.",
);

export const regionGlobs = z.array(
  z.string().regex(/^[-a-z0-9*?]{1,63}$/, "expected a region's name, with * or ? as wildcards."),
);

export type Checked<T> = { value: T; problems?: undefined } | { value?: undefined; problems: Problem[] };

/** `check` for an object of many optional and independent fields, at the cost of those that are present. */
export function checkPresent<T>(schema: z.ZodType<T> & { shape: Record<string, z.ZodType> }, input: Json): Checked<T> {
  if (!isJsonObject(input) || nestingProblem(input)) return check(schema, input);
  const value: Record<string, unknown> = {};
  for (const name in input) {
    const field = own(schema.shape, name);
    const checked = field && parse(field, input[name]);
    if (!checked || checked.problems) return check(schema, input);
    value[name] = checked.value;
  }
  return { value: value as T };
}

export function check<T>(schema: z.ZodType<T>, input: unknown): Checked<T> {
  const tooDeep = nestingProblem(input);
  return tooDeep ? { problems: [tooDeep] } : parse(schema, input);
}

function parse<T>(schema: z.ZodType<T>, input: unknown): Checked<T> {
  try {
    const result = schema.safeParse(input, { error: explain });
    return result.success ? { value: result.data } : { problems: problemsOf(result.error.issues, []) };
  } catch (error) {
    // The library passes its findings as arguments, of which a call takes some 100,000.
    if (!(error instanceof RangeError)) throw error;
    return { problems: [{ path: [], message: "it has too many mistakes to list. Look at its longest list or map." }] };
  }
}

const TYPE_WORDS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a map",
  record: "a map",
};

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "this field is required.";
  if (issue.code === "invalid_value")
    return `expected ${issue.values.map(String).join(" or ")}, found ${describe(issue.input)}.`;
  if (issue.code === "too_small" && issue.origin === "number") return `expected at least ${issue.minimum}.`;
  if (issue.code === "too_big") return `expected at most ${issue.maximum}.`;
  if (issue.code === "too_small") return "this field may not be empty.";
  if (issue.code !== "invalid_type") return undefined;
  const expected = TYPE_WORDS[issue.expected] ?? issue.expected;
  if (issue.input !== null && mayHoldSecret(issue.path ?? [])) return `expected ${expected}.`;
  return `expected ${expected}, found ${describe(issue.input)}.${spellingHint(issue.expected, issue.input)}`;
}

function spellingHint(expected: string, input: unknown): string {
  if (expected === "string" && typeof input !== "object") return " Put it in quotes.";
  const isNumeric = typeof input === "string" && input.trim() !== "" && Number.isFinite(Number(input));
  return expected === "number" && isNumeric ? ` Write it as ${Number(input)}, without quotes.` : "";
}

function describe(input: unknown): string {
  if (input === null) return "no value";
  if (Array.isArray(input)) return "a list";
  return isJsonObject(input) ? "a map" : JSON.stringify(input).slice(0, 80);
}

function problemsOf(issues: readonly z.core.$ZodIssue[], base: Path): Problem[] {
  return issues.slice(0, MAX_PROBLEMS).flatMap((issue): Problem[] => {
    const path = [...base, ...issue.path.map((step) => (typeof step === "number" ? step : String(step)))];
    if (issue.code === "unrecognized_keys") {
      const known = issue.message.split(" ");
      return issue.keys
        .slice(0, MAX_PROBLEMS)
        .map((key) => ({ path: [...path, key], message: `unknown field. ${suggestion(key, known)}` }));
    }
    if (issue.code === "invalid_key") return problemsOf(issue.issues, path);
    if (issue.code === "invalid_union") {
      // The alternative of the right type says what is really wrong.
      const meant = issue.errors.find(
        (errors) => !errors.some((e) => e.code === "invalid_type" && e.path.length === 0),
      );
      if (meant) return problemsOf(meant, path);
    }
    return [{ path, message: issue.message }];
  });
}
