// What a sign-up service uses. What GET gives can be changed and PUT back.
import type { IncomingHttpHeaders } from "node:http";
import * as z from "zod";
import { digestOf } from "../../lib/model/json.ts";
import { API_VERSION, customerManifest } from "../../lib/model/manifests.ts";
import { fields, labels } from "../../lib/model/schema.ts";
import { matchesLabels, parseLabelSelector } from "../../lib/model/selector.ts";
import { count } from "../../lib/model/views/fields.ts";
import { customerViewSchema, type CustomerView } from "../../lib/model/views/objects.ts";
import { ApplyRequest, DeleteRequest } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { customerView } from "../../proto/views/objects.ts";
import { wireCustomer } from "../api/listings.ts";
import { noneInside } from "../api/names.ts";
import { Reach } from "../api/reach.ts";
import { seenCustomers } from "../api/views.ts";
import { Limit } from "../auth/limit.ts";
import { ANY_ROLE, EDIT_CUSTOMERS } from "../auth/rules.ts";
import type { CustomerRecord } from "../plan/inputs.ts";
import { customers } from "../store/collections.ts";
import { labelRanges, neededLabelOf } from "../store/labels.ts";
import { readPage } from "../store/paging.ts";
import type { Store } from "../store/store.ts";
import { pagingShape } from "./paging.ts";
import { listOf, PreconditionFailed, refusal, route, wholeNumber, type Answer, type Route } from "./route.ts";
import { selectorShape } from "./stack-filter.ts";

const IF_MATCH = { "If-Match": "Refuse with 412 unless the customer has this ETag or, for *, exists." };
const confirmed = wholeNumber(0).optional().describe("The count of an earlier answer with the code unconfirmed.");
const ignored = z.unknown().optional().describe("Ignored.");

export const CUSTOMER_ROUTES: Route[] = [
  route({
    method: "GET",
    path: "/customers",
    operationId: "listCustomers",
    summary: "The customers that match",
    access: ANY_ROLE,
    query: fields({ region: listOf(z.string().min(1)), ...selectorShape, ...pagingShape }),
    result: z.array(customerViewSchema),
    async handle({ hub, caller, query }) {
      const reach = await Reach.open(hub.store, caller.limit);
      const selector = query.selector === undefined ? {} : parseLabelSelector(query.selector);
      const label = neededLabelOf(selector);
      const isWanted = ({ labels: own, regions }: CustomerRecord): boolean =>
        matchesLabels(selector, own) &&
        (query.region.length === 0 || regions.some((one) => query.region.includes(one) && caller.limit.hasRegion(one)));
      const { items, next } = await readPage(hub.store, customers, {
        ...query,
        ranges: label
          ? labelRanges(label).map((range) => ({ index: "label", range }))
          : [{ index: "all", range: { prefix: "" } }],
        keep: (read) => read.filter(({ value }) => isWanted(value) && reach.seesCustomer(value)),
      });
      return { body: seenCustomers(reach, items.map(wireCustomer)).map(customerView), next };
    },
  }),
  route({
    method: "GET",
    path: "/customers/{name}",
    operationId: "getCustomer",
    summary: "One customer, with its ETag",
    access: ANY_ROLE,
    result: customerViewSchema,
    handle: ({ hub, caller, name }) => readCustomer(hub.store, name, caller.limit),
  }),
  route({
    method: "PUT",
    path: "/customers/{name}",
    operationId: "putCustomer",
    summary: "Create or replace a customer, as apply does",
    access: EDIT_CUSTOMERS,
    query: fields({ confirmed }),
    headers: { ...IF_MATCH, "If-None-Match": "With *, refuse with 412 if the customer exists." },
    body: fields({ ...customerManifest.shape.spec.shape, labels: labels.optional(), name: ignored, retired: ignored }),
    result: customerViewSchema,
    statuses: [200, 201],
    async handle({ hub, operations, name, query, headers, body }) {
      const { labels: own, name: _name, retired, ...spec } = body;
      const given = Object.entries(spec).filter(([field, value]) => field === "regions" || !isEmptyList(value));
      const manifest = {
        apiVersion: API_VERSION,
        kind: "Customer",
        metadata: { name, labels: own },
        spec: Object.fromEntries(given),
      };
      const request = ApplyRequest.fromPartial({ ...query, documents: [{ manifestJson: JSON.stringify(manifest) }] });
      const { problems, applied } = await operations.apply(request, () => checkConditions(hub.store, name, headers));
      if (problems.length > 0)
        throw refusal(
          problems.map((each) => ({ ...each, path: each.path.slice(1) })),
          "the customer",
        );
      // It is what the caller has just sent, even if none of its sets selects it yet.
      return {
        ...(await readCustomer(hub.store, name, Limit.NONE)),
        status: applied[0]?.action === "created" ? 201 : 200,
      };
    },
  }),
  route({
    method: "DELETE",
    path: "/customers/{name}",
    operationId: "deleteCustomer",
    summary: "Delete a customer, and order its stacks removed",
    access: EDIT_CUSTOMERS,
    query: fields({
      mode: z.enum(["destroy", "orphan"]).optional().describe("Default: as each set's destroyOnFinalize says."),
      confirmed,
    }),
    headers: IF_MATCH,
    result: z.object({ destroyed: count, orphaned: count, namespaces: count }),
    statuses: [202],
    async handle({ hub, operations, name, query, headers }) {
      const request = DeleteRequest.fromPartial({ ...query, customers: [name] });
      const { scope, ...counts } = await operations.delete(request, () => checkConditions(hub.store, name, headers));
      return { status: 202, body: counts };
    },
  }),
];

/** A list that is absent reads as an empty one, which must not count as a change when it is put back. */
function isEmptyList(value: unknown): boolean {
  return Array.isArray(value) && value.length === 0;
}

/** It differs for a customer that was deleted and made again. */
function etagOf(record: CustomerRecord): string {
  return `"${digestOf(record).slice(0, 24)}"`;
}

async function readCustomer(store: Store, name: string, limit: Limit): Promise<Answer<CustomerView>> {
  const found = await store.get(customers, name);
  const [seen] = seenCustomers(await Reach.open(store, limit), found ? [wireCustomer(found.value)] : []);
  if (!found || !seen) throw await noneInside(store, "customer", name, limit);
  return { body: customerView(seen), etag: etagOf(found.value) };
}

async function checkConditions(store: Store, name: string, headers: IncomingHttpHeaders): Promise<void> {
  const found = await store.get(customers, name);
  // A proxy that compresses marks an ETag as weak.
  const fits = (header: string): boolean =>
    found !== undefined &&
    header.split(",").some((tag) => ["*", etagOf(found.value)].includes(tag.trim().replace(/^W\//, "")));
  const { "if-match": wanted, "if-none-match": unwanted } = headers;
  if (wanted !== undefined && !fits(wanted))
    throw new PreconditionFailed(`Customer ${name} ${found ? "has changed. Get it again" : "does not exist"}.`);
  if (unwanted !== undefined && fits(unwanted)) throw new PreconditionFailed(`Customer ${name} exists already.`);
}
