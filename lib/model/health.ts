// What a stack's health is judged by, beyond a successful run, and what its agent says of it.
import { z } from "zod";
import { duration, fields } from "./schema.ts";

/** Only names are filled in, since a label or a config value could change what a query means. */
export const CHECK_PLACEHOLDERS = ["set", "customer", "region", "cluster"] as const;

const withNames = z
  .string()
  .refine(
    (text) =>
      [...text.matchAll(/\$\{([^}]*)\}?/g)].every(([, name]) => CHECK_PLACEHOLDERS.some((known) => known === name)),
    `only these placeholders work here: ${CHECK_PLACEHOLDERS.map((name) => `\${${name}}`).join(", ")}.`,
  );

const http = fields({
  /** The name of the stack's output that holds the URL. */
  output: z.string().min(1),
  path: z.string().startsWith("/", 'expected a path that starts with "/".').optional(),
  /** Default: any 2xx. */
  status: z.int().min(100).max(599).optional(),
});

const prometheus = fields({
  url: withNames.regex(/^https?:\/\/[^\s/@]+(\/\S*)?$/, "expected an http or https URL with no password in it."),
  query: withNames.min(1),
  min: z.number().optional(),
  max: z.number().optional(),
}).refine(({ min, max }) => (min ?? max) !== undefined, "give a threshold: min, max or both.");

export const checkSchema = fields({
  http: http.optional(),
  prometheus: prometheus.optional(),
  interval: duration.optional(),
  /** How many tries in a row must fail. */
  failureThreshold: z.int().min(1).optional(),
}).refine(
  (check) => (check.http === undefined) !== (check.prometheus === undefined),
  "give either http or prometheus.",
);

export type HealthCheck = z.infer<typeof checkSchema>;
