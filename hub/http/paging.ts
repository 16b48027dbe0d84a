// A list is an array, and its next page is in the header `Link`.
import * as z from "zod";
import { sortedBy } from "../../lib/model/order.ts";
import { wholeNumber, type Answer } from "./route.ts";

export const pagingShape = {
  limit: wholeNumber(1, 5000).default(500).describe("The most that a page holds."),
  cursor: z
    .base64url("take it from the Link header of the page before.")
    .transform((text) => Buffer.from(text, "base64url").toString())
    .optional()
    .describe("From the Link header of the page before."),
};

export interface Paging {
  limit: number;
  cursor?: string;
}

/** For the lists that do not grow with the number of customers, and are read whole. */
export function pageOf<T>(all: T[], keyOf: (item: T) => string, { limit, cursor = "" }: Paging): Answer<T[]> {
  const rest = sortedBy(all, keyOf).filter((item) => keyOf(item) > cursor);
  const last = rest[limit - 1];
  return { body: rest.slice(0, limit), next: last && rest.length > limit ? keyOf(last) : undefined };
}

/** `url` is the request's own. The link is relative, so that it holds behind a proxy. */
export function linkToNext(url: string, cursor: string): string {
  const query = new URLSearchParams(url.split("?")[1]);
  query.set("cursor", Buffer.from(cursor).toString("base64url"));
  return `<?${query.toString()}>; rel="next"`;
}
