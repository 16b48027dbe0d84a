// A route of /api/v1 is described once, by schemas. The server and the OpenAPI document are both made from that.
import type { IncomingHttpHeaders } from "node:http";
import * as z from "zod";
import { FleetError } from "../../lib/model/errors.ts";
import { formatPath, type Problem } from "../../lib/model/problem.ts";
import { check } from "../../lib/model/schema.ts";
import type { Operations } from "../api/operations.ts";
import type { Views } from "../api/views.ts";
import type { OPEN, Rule } from "../auth/rules.ts";
import type { SingleSignOn } from "../auth/single-sign-on.ts";
import type { Caller } from "../auth/tokens.ts";
import type { Hub } from "../hub.ts";

export const API_PREFIX = "/api/v1";

export interface Request<Query, Body> {
  hub: Hub;
  caller: Caller;
  /** These two keep within the caller's limit. A route that reads by other means must do so itself. */
  operations: Operations;
  views: Views;
  /** What stands for the placeholder in the route's path. */
  name: string;
  query: Query;
  body: Body;
  headers: IncomingHttpHeaders;
  /** Aborts when the client has gone, or its token is no longer valid. */
  signal: AbortSignal;
}

export interface Answer<Result> {
  body: Result;
  status?: number;
  etag?: string;
  /** The cursor of the next page. */
  next?: string;
}

export interface Route<Query = unknown, Body = unknown, Result = unknown> {
  method: "GET" | "PUT" | "POST" | "DELETE";
  /** It has at most one `{name}`, or ends in `{id}`, which may hold slashes. */
  path: string;
  operationId: string;
  summary: string;
  access: Rule;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  /** Request headers that it heeds, with what each does. */
  headers?: Record<string, string>;
  /** The schema of a JSON answer, or the media type of a stream of text. */
  result: z.ZodType<Result> | "text/plain" | "text/event-stream";
  /** Those of its successes, if that is not just 200. */
  statuses?: number[];
  handle(request: Request<Query, Body>): Promise<Answer<NoInfer<Result>>> | AsyncIterable<string | Uint8Array>;
}

export function route<Query, Body, Result>(definition: Route<Query, Body, Result>): Route {
  return definition;
}

/** One that needs no token, and so gets nothing of the fleet. */
export interface OpenRoute<Body = unknown, Result = unknown> extends Omit<
  Route<unknown, Body, Result>,
  "access" | "handle"
> {
  access: typeof OPEN;
  handle(request: { singleSignOn: SingleSignOn; body: Body }): Promise<Answer<NoInfer<Result>>>;
}

export function openRoute<Body, Result>(definition: OpenRoute<Body, Result>): OpenRoute {
  return definition;
}

export type AnyRoute = Route | OpenRoute;

/** The object is not as `If-Match` or `If-None-Match` says. */
export class PreconditionFailed extends FleetError {
  constructor(message: string) {
    super("failed", message);
  }
}

export function parsed<T>(schema: z.ZodType<T>, input: unknown, what: string): T {
  const { value, problems } = check(schema, input);
  if (problems) throw refusal(problems, what);
  return value;
}

export function refusal(problems: Problem[], what: string): FleetError {
  const lines = problems.map(({ path, message }) => `${path.length > 0 ? formatPath(path) : what}: ${message}`);
  return new FleetError("invalid", lines.join("\n"));
}

// A query string holds only text, which these read.

/** Repeated, or with commas. */
export function listOf<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  const split = (given: unknown): unknown => [given ?? []].flat().flatMap((text) => (text as string).split(","));
  return z.preprocess(split, z.array(item)).optional().default([]);
}

export function wholeNumber(min: number, max = 2 ** 32 - 1): z.ZodType<number> {
  const read = (given: unknown): unknown => (typeof given === "string" && /^\d+$/.test(given) ? Number(given) : given);
  return z.preprocess(read, z.int().min(min).max(max));
}

export const flag: z.ZodType<boolean> = z
  .preprocess((given) => (given === "true" || given === "" ? true : given === "false" ? false : given), z.boolean())
  .default(false);
