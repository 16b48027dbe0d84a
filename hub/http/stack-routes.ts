import * as z from "zod";
import type { JsonObject } from "../../lib/model/json.ts";
import { fields } from "../../lib/model/schema.ts";
import { descriptionViewSchema } from "../../lib/model/views/description.ts";
import { data } from "../../lib/model/views/fields.ts";
import { runViewSchema, stackViewSchema } from "../../lib/model/views/objects.ts";
import { statusViewSchema } from "../../lib/model/views/status.ts";
import { descriptionView } from "../../proto/views/description.ts";
import { runView } from "../../proto/views/objects.ts";
import { statusView } from "../../proto/views/status.ts";
import { StackQuery, within } from "../api/stack-query.ts";
import { ANY_ROLE, VIEW } from "../auth/rules.ts";
import { pagingShape } from "./paging.ts";
import { flag, route, type Route } from "./route.ts";
import { fieldsShape, filterOf, filterShape, projected } from "./stack-filter.ts";

export const STACK_ROUTES: Route[] = [
  route({
    method: "GET",
    path: "/status",
    operationId: "getStatus",
    summary: "Counts per region, versions, the rollouts under way, and what needs attention",
    access: VIEW,
    query: fields(filterShape),
    result: statusViewSchema,
    handle: async ({ views, query }) => ({ body: statusView(await views.status(filterOf(query))) }),
  }),
  route({
    method: "GET",
    path: "/stacks",
    operationId: "listStacks",
    summary: "The stacks that match, in no particular order",
    access: ANY_ROLE,
    query: fields({ ...filterShape, ...fieldsShape, ...pagingShape }),
    result: z.array(stackViewSchema.partial()),
    async handle({ hub, caller, query }) {
      const stacks = await StackQuery.open(hub.store);
      const { items, next } = await stacks.page(within(caller.limit, filterOf(query)), query);
      return { body: items.map((stack) => projected(stacks, stack, query.fields)), next };
    },
  }),
  route({
    method: "GET",
    path: "/stacks/{id}",
    operationId: "describeStack",
    summary: "One stack in depth",
    access: VIEW,
    result: descriptionViewSchema,
    handle: async ({ views, name: id }) => ({ body: descriptionView(await views.describe({ id })) }),
  }),
  route({
    method: "GET",
    path: "/outputs/{id}",
    operationId: "getOutputs",
    summary: "A stack's outputs",
    access: ANY_ROLE,
    query: fields({ showSecrets: flag }),
    result: data,
    async handle({ operations, name: id, query }) {
      const chunks = await Array.fromAsync(operations.getOutputs({ id, ...query }), (chunk) => chunk.data);
      return { body: JSON.parse(Buffer.concat(chunks).toString()) as JsonObject };
    },
  }),
  route({
    method: "GET",
    path: "/history/{id}",
    operationId: "getHistory",
    summary: "A stack's runs, the newest first",
    access: VIEW,
    result: z.array(runViewSchema),
    handle: async ({ views, name: id }) => ({ body: (await views.history({ id })).runs.map(runView) }),
  }),
  route({
    method: "GET",
    path: "/logs/{id}",
    operationId: "readLogs",
    summary: "The log of a stack's latest run, as the program wrote it",
    access: VIEW,
    query: fields({ follow: flag.describe("Go on until the run ends.") }),
    result: "text/plain",
    async *handle({ views, name: id, query }) {
      for await (const chunk of views.logs({ id, ...query })) yield chunk.data;
    },
  }),
];
