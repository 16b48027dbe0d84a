// Sets, rollouts, clusters and the audit log.
import * as z from "zod";
import { parseDurationMs } from "../../lib/model/duration.ts";
import { agentCommand, MAX_JOIN_TOKEN_TTL_SECONDS } from "../../lib/model/join-token.ts";
import { dnsLabel, duration, fields, labels, regionGlobs } from "../../lib/model/schema.ts";
import { text, time } from "../../lib/model/views/fields.ts";
import { auditViewSchema, clusterViewSchema, rolloutViewSchema, setViewSchema } from "../../lib/model/views/objects.ts";
import { RolloutOrder } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { auditView, clusterView, rolloutView, setView } from "../../proto/views/objects.ts";
import { readAuditPage } from "../api/audit.ts";
import { noneInside } from "../api/names.ts";
import type { RolloutVerb } from "../api/operations.ts";
import { ADMINISTER, OPERATE, VIEW } from "../auth/rules.ts";
import { sortable } from "../store/collections.ts";
import { pageOf, pagingShape } from "./paging.ts";
import { listOf, route, wholeNumber, type Route } from "./route.ts";
import { selectorShape } from "./stack-filter.ts";

const listing = fields({ name: listOf(z.string().min(1)), ...selectorShape, ...pagingShape });
const seconds = duration.transform((given) => Math.ceil((parseDurationMs(given) ?? 0) / 1000));
const revision = z
  .int()
  .min(1)
  .max(2 ** 32 - 1)
  .optional();
const guard = {
  revision: revision.describe("Refuse unless the rollout is of this revision."),
  id: revision.describe("Only this rollout is meant."),
};
// A script's list that comes out empty must not mean every stack.
const regions = regionGlobs.min(1).optional();

const ORDERS: Record<RolloutVerb, [summary: string, shape: z.ZodRawShape]> = {
  start: [
    "Release a revision, by default the newest",
    { revision, regions, customers: z.array(dnsLabel).min(1).optional() },
  ],
  pause: ["Release nothing more until it is resumed", guard],
  resume: ["Go on, and run the failed stacks again or skip them", { ...guard, skipFailed: z.boolean().optional() }],
  approve: [
    "Let the wave that waits for approval begin",
    { ...guard, wave: z.string().optional().describe("Refuse unless it is this one.") },
  ],
  abort: ["Release nothing more, for good", guard],
  undo: ["Return the stacks on the revision last started to the one that they had", { ...guard, regions }],
};

export const FLEET_ROUTES: Route[] = [
  route({
    method: "GET",
    path: "/sets",
    operationId: "listSets",
    summary: "The sets, by name",
    access: VIEW,
    query: listing,
    result: z.array(setViewSchema),
    handle: async ({ views, query }) =>
      pageOf((await views.sets({ ...query, names: query.name })).map(setView), ({ name }) => name, query),
  }),
  route({
    method: "GET",
    path: "/sets/{name}",
    operationId: "getSet",
    summary: "One set",
    access: VIEW,
    result: setViewSchema,
    async handle({ hub, caller, views, name }) {
      const [set] = await views.sets({ names: [name] });
      if (!set) throw await noneInside(hub.store, "set", name, caller.limit);
      return { body: setView(set) };
    },
  }),
  route({
    method: "GET",
    path: "/rollouts",
    operationId: "listRollouts",
    summary: "Each set's rollouts that are under way, and its latest",
    access: VIEW,
    query: listing,
    result: z.array(rolloutViewSchema),
    async handle({ views, query }) {
      const rollouts = await views.rollouts({ ...query, names: query.name });
      return pageOf(rollouts.map(rolloutView), ({ set, id }) => `${set} ${sortable(id)}`, query);
    },
  }),
  route({
    method: "GET",
    path: "/rollouts/{name}",
    operationId: "getRollout",
    summary: "A set's newest rollout under way, or else its last",
    access: VIEW,
    query: fields({ id: wholeNumber(1).optional().describe("That rollout instead.") }),
    result: rolloutViewSchema,
    handle: async ({ views, name: set, query }) => ({
      body: rolloutView(await views.rollout({ set, ...query })),
    }),
  }),
  route({
    method: "GET",
    path: "/rollouts/{name}/history",
    operationId: "getRolloutHistory",
    summary: "A set's rollouts and undos, the newest first",
    access: VIEW,
    result: z.array(rolloutViewSchema),
    handle: async ({ views, name: set }) => ({
      body: (await views.rolloutHistory({ set })).map(rolloutView),
    }),
  }),
  ...Object.entries(ORDERS).map(([verb, [summary, shape]]) =>
    route({
      method: "POST",
      path: `/rollouts/{name}/${verb}`,
      operationId: `${verb}Rollout`,
      summary,
      access: OPERATE,
      body: fields(shape),
      result: rolloutViewSchema,
      async handle({ operations, name: set, body }) {
        const order = RolloutOrder.fromPartial({ ...body, set });
        return { body: rolloutView(await operations.orderRollout(verb as RolloutVerb, order)) };
      },
    }),
  ),
  route({
    method: "GET",
    path: "/clusters",
    operationId: "listClusters",
    summary: "The clusters, by name",
    access: VIEW,
    query: listing,
    result: z.array(clusterViewSchema),
    async handle({ views, query }) {
      const clusters = await views.clusters({ ...query, names: query.name });
      return pageOf(clusters.map(clusterView), ({ name }) => name, query);
    },
  }),
  route({
    method: "GET",
    path: "/clusters/{name}",
    operationId: "getCluster",
    summary: "One cluster",
    access: VIEW,
    result: clusterViewSchema,
    async handle({ hub, caller, views, name }) {
      const [cluster] = await views.clusters({ names: [name] });
      if (!cluster) throw await noneInside(hub.store, "cluster", name, caller.limit);
      return { body: clusterView(cluster) };
    },
  }),
  route({
    method: "POST",
    path: "/clusters/{name}/token",
    operationId: "createJoinToken",
    summary: "A join token that works once, and the command that runs the cluster's agent",
    access: ADMINISTER,
    body: fields({
      region: dnsLabel,
      labels: labels.default({}),
      cordoned: z.boolean().default(false),
      ttl: seconds.refine((ttl) => ttl <= MAX_JOIN_TOKEN_TTL_SECONDS, "expected at most 8760h.").prefault("1h"),
    }),
    result: z.object({ token: text, expiresAt: time, command: text }),
    statuses: [201],
    async handle({ operations, name: cluster, body: { ttl, ...rest } }) {
      const { token, expiresAt } = await operations.createJoinToken({ ...rest, cluster, ttlSeconds: ttl });
      return { status: 201, body: { token, expiresAt, command: agentCommand(token) } };
    },
  }),
  route({
    method: "GET",
    path: "/audit",
    operationId: "listAudit",
    summary: "Who did what, the newest first",
    access: VIEW,
    query: fields({
      object: listOf(z.string().min(1)).describe("Such as set/shop. An entry must be about all of them."),
      actor: z.string().optional(),
      since: seconds.optional().describe("A duration, such as 24h."),
      ...pagingShape,
    }),
    result: z.array(auditViewSchema),
    async handle({ hub, caller, query }) {
      const filter = { objects: query.object, actor: query.actor, maxAgeSeconds: query.since };
      const { entries, next } = await readAuditPage(hub.store, filter, query, caller.limit);
      return { body: entries.map(auditView), next };
    },
  }),
];
