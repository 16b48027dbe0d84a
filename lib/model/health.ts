// What a stack's health is judged by, beyond a successful run, and what its agent says of it.
import * as z from "zod";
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
  output: z
    .string()
    .min(1)
    .describe("The stack's output that holds an `http` or `https` URL. A missing one is a failure."),
  path: z
    .string()
    .startsWith("/", 'expected a path that starts with "/".')
    .optional()
    .describe("Is added to the URL's own path, and may have a query."),
  status: z.int().min(100).max(599).optional().describe("The status that passes. Default: any 2xx."),
});

const prometheus = fields({
  url: withNames
    .regex(/^https?:\/\/[^\s/@]+(\/\S*)?$/, "expected an http or https URL with no password in it.")
    .describe("The server, with any path prefix. The agent adds `/api/v1/query`."),
  query: withNames.min(1).describe("An instant query that gives a vector or a scalar."),
  min: z.number().optional().describe("The least value that passes, for every series. Give this, `max` or both."),
  max: z.number().optional().describe("The greatest value that passes, for every series."),
}).refine(({ min, max }) => (min ?? max) !== undefined, "give a threshold: min, max or both.");

export const checkSchema = fields({
  http: http
    .optional()
    .describe("A GET of a URL that the stack gives out. Give this or `prometheus`. See docs/health.md#http."),
  prometheus: prometheus.optional().describe("A query with bounds. See docs/health.md#prometheus."),
  interval: duration
    .optional()
    .describe("The wait between tries, give or take a tenth. At least 50 ms. Default: `10s`."),
  failureThreshold: z
    .int()
    .min(1)
    .optional()
    .describe("This many failures with no pass between them make the stack unhealthy. Default: 3."),
})
  .refine((check) => (check.http === undefined) !== (check.prometheus === undefined), "give either http or prometheus.")
  .meta({ title: "Check" });

export type HealthCheck = z.infer<typeof checkSchema>;
