// Signing in and out, as the dashboard does it.
import * as z from "zod";
import { fields } from "../../lib/model/schema.ts";
import { text, time } from "../../lib/model/views/fields.ts";
import { identityViewSchema } from "../../lib/model/views/identity.ts";
import { logOut } from "../api/tokens.ts";
import { ANY_ROLE, OPEN } from "../auth/rules.ts";
import { openRoute, route, type AnyRoute } from "./route.ts";

export const ACCESS_ROUTES: AnyRoute[] = [
  route({
    method: "GET",
    path: "/identity",
    operationId: "getIdentity",
    summary: "Whose token this is, with its role and limit",
    access: ANY_ROLE,
    result: identityViewSchema,
    handle: ({ caller: { name, role, sets, regions, secrets, expiresAt = null } }) =>
      Promise.resolve({ body: { name, role, sets, regions, secrets, expiresAt } }),
  }),
  route({
    method: "POST",
    path: "/logout",
    operationId: "logOut",
    summary: "Revoke this token, if single sign-on made it",
    access: ANY_ROLE,
    result: z.object({ revoked: z.boolean() }),
    handle: async ({ hub, caller }) => ({ body: { revoked: (await logOut(hub.store, caller)).length > 0 } }),
  }),
  openRoute({
    method: "GET",
    path: "/login",
    operationId: "getLogin",
    summary: "Whether the hub has single sign-on",
    access: OPEN,
    result: z.object({ singleSignOn: z.boolean() }),
    handle: ({ singleSignOn }) => Promise.resolve({ body: { singleSignOn: singleSignOn.isEnabled } }),
  }),
  openRoute({
    method: "POST",
    path: "/login/begin",
    operationId: "beginLogin",
    summary: "Where to send the browser, and a ticket to keep until it is back at the dashboard",
    access: OPEN,
    result: z.object({ url: text, ticket: text }),
    handle: async ({ singleSignOn }) => ({ body: await singleSignOn.begin() }),
  }),
  openRoute({
    method: "POST",
    path: "/login/finish",
    operationId: "finishLogin",
    summary: "A token, for the ticket and the query string that the browser came back with",
    access: OPEN,
    body: fields({ ticket: text, query: text }),
    result: z.object({ token: text, expiresAt: time }),
    async handle({ singleSignOn, body }) {
      const { secret, record } = await singleSignOn.finish(body.ticket, body.query);
      return { body: { token: secret, expiresAt: record.expiresAt } };
    },
  }),
];
