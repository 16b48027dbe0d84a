import * as z from "zod";
import { version } from "../../lib/platform/installation.ts";
import { OPEN } from "../auth/rules.ts";
import { API_PREFIX, type AnyRoute } from "./route.ts";

export const errorSchema = z.object({
  code: z.enum([
    "invalid",
    "denied",
    "forbidden",
    "throttled",
    "not-found",
    "failed",
    "unconfirmed",
    "precondition",
    "timeout",
    "unavailable",
    "internal",
  ]),
  message: z.string(),
  count: z.int().optional().describe("With the code unconfirmed: how many stacks the request would retire or destroy."),
});

export const ACTOR_HEADER = "Stackfleet-Actor";

export function openApiDocument(routes: AnyRoute[]): object {
  const byPath = [...Map.groupBy(routes, ({ path }) => path)].map(([path, alike]) => [
    path,
    Object.fromEntries(alike.map((each) => [each.method.toLowerCase(), operationOf(each)])),
  ]);
  return {
    openapi: "3.1.0",
    info: { title: "stackfleet", version },
    servers: [{ url: API_PREFIX }],
    security: [{ token: [] }],
    paths: Object.fromEntries(byPath) as object,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Error: { description: "What went wrong, and the fix.", content: jsonOf(errorSchema, "output") } },
    },
  };
}

function operationOf({
  method,
  path,
  operationId,
  summary,
  access,
  query,
  body,
  headers,
  result,
  statuses = [200],
}: AnyRoute): object {
  const text = { type: "string" };
  const inPath = /\{(\w+)\}/.exec(path)?.slice(1) ?? [];
  const inQuery = Object.entries(query ? (schemaOf(query, "input").properties ?? {}) : {});
  const inHeaders = {
    ...headers,
    ...(method !== "GET" &&
      access !== OPEN && { [ACTOR_HEADER]: "Noted in the audit log beside the token's name. Percent-encoded." }),
  };
  const success = {
    description: summary,
    content: typeof result === "string" ? { [result]: { schema: text } } : jsonOf(result, "output"),
    ...(inQuery.some(([name]) => name === "cursor") && {
      headers: { Link: { description: 'With rel="next", unless this is the last page.', schema: text } },
    }),
  };
  return {
    operationId,
    summary,
    ...(access === OPEN ? { security: [] } : { description: `Roles: ${access.roles.join(", ")}.` }),
    parameters: [
      ...inPath.map((name) => ({ name, in: "path", required: true, schema: text })),
      ...inQuery.map(([name, schema]) => ({ name, in: "query", schema })),
      ...Object.entries(inHeaders).map(([name, description]) => ({ name, in: "header", description, schema: text })),
    ],
    ...(body && { requestBody: { required: !body.safeParse({}).success, content: jsonOf(body, "input") } }),
    responses: {
      ...Object.fromEntries(statuses.map((status) => [status, success])),
      default: { $ref: "#/components/responses/Error" },
    },
  };
}

function jsonOf(type: z.ZodType, io: "input" | "output"): object {
  return { "application/json": { schema: schemaOf(type, io) } };
}

function schemaOf(type: z.ZodType, io: "input" | "output"): z.core.JSONSchema.JSONSchema {
  const { $schema, ...schema } = z.toJSONSchema(type, {
    io,
    unrepresentable: "any",
    // A later version may add fields, which a generated client must not refuse.
    override({ jsonSchema }) {
      if (io === "output" && jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
    },
  });
  return schema;
}
