// Creates, lists and revokes people's tokens.
import * as z from "zod";
import { FleetError } from "../../lib/model/errors.ts";
import { sortedBy } from "../../lib/model/order.ts";
import { formatPath } from "../../lib/model/problem.ts";
import { describeGrant } from "../../lib/model/roles.ts";
import { check, dnsLabel } from "../../lib/model/schema.ts";
import type * as api from "../../proto/gen/stackfleet/v1/access.ts";
import { checkGrant, grantShape } from "../auth/limit.ts";
import { isSession, issueToken, KEY_FILE_NAME, type Caller, type Issued } from "../auth/tokens.ts";
import type { Store } from "../store/store.ts";
import { tokens, type TokenRecord } from "../store/tokens.ts";
import { audited } from "./audit.ts";

const MAX_TTL_SECONDS = 366 * 24 * 3600;
const ID_LENGTH = 12;

const wantedSchema = z
  .object({
    name: dnsLabel.refine(
      (name) => name !== KEY_FILE_NAME,
      "that is the name of the key file's token. Choose another.",
    ),
    ...grantShape,
  })
  .superRefine(checkGrant);

export async function createToken(store: Store, by: string, request: api.CreateTokenRequest): Promise<api.IssuedToken> {
  // On the wire, a list that is absent is an empty one.
  const given = Object.entries(request).filter(([, item]) => !Array.isArray(item) || item.length > 0);
  const { value, problems } = check(wantedSchema, Object.fromEntries(given));
  if (problems)
    throw new FleetError("invalid", problems.map(({ path, message }) => `${formatPath(path)}: ${message}`).join("\n"));
  if (request.ttlSeconds < 1 || request.ttlSeconds > MAX_TTL_SECONDS)
    throw new FleetError("invalid", `A token lasts from 1s to ${MAX_TTL_SECONDS / 3600}h. Give another --ttl.`);
  const attempt = { action: "token create", objects: [`token/${value.name}`], detail: describeGrant(value) };
  const issued = await audited(
    store,
    by,
    attempt,
    () => issueToken(store, { ...value, createdBy: by }, request.ttlSeconds * 1000),
    ({ key, record }) => [{ ...attempt, detail: `id ${idOf(key)}, until ${record.expiresAt}, ${attempt.detail}` }],
  );
  return wireIssued(issued);
}

export async function listTokens(store: Store): Promise<api.Token[]> {
  const live = await store.find(tokens, "expiry", { from: (await store.now()).toISOString() });
  return sortedBy(live, ({ value }) => `${value.name} ${value.createdAt}`).map(({ key, value }) =>
    wireToken(key, value),
  );
}

export async function revokeTokens(store: Store, by: string, nameOrId: string): Promise<api.Token[]> {
  if (nameOrId === KEY_FILE_NAME)
    throw new FleetError(
      "invalid",
      `The token of ${KEY_FILE_NAME} is in the key file, and can only be replaced there.`,
    );
  const meant = [...(await store.values(tokens))].filter(([key, { name }]) => [name, idOf(key)].includes(nameOrId));
  if (meant.length === 0)
    throw new FleetError("not-found", `No token has the name or id ${nameOrId}. "stackfleet token list" lists them.`);
  const keys = meant.map(([key]) => key);
  return remove(store, by, "token revoke", keys);
}

/** A token that an admin has made may be in use elsewhere, so only a session ends with its holder's sign-out. */
export function logOut(store: Store, caller: Caller): Promise<api.Token[]> {
  return isSession(caller) ? remove(store, caller.name, "logout", [caller.key]) : Promise.resolve([]);
}

function remove(store: Store, by: string, action: string, keys: string[]): Promise<api.Token[]> {
  const act = (): Promise<api.Token[]> =>
    store.transact(async (transaction) => {
      const found = [...(await store.getMany(tokens, keys)).values()];
      for (const before of found) transaction.write(tokens, before.key, before, undefined);
      return found.map(({ key, value }) => wireToken(key, value));
    });
  return audited(store, by, { action, objects: [], detail: `id ${keys.map(idOf).join(", ")}` }, act, (removed) =>
    removed.map(({ name, id = "" }) => ({ action, objects: [`token/${name}`], detail: `id ${id}` })),
  );
}

export function wireIssued({ secret, key, record }: Issued): api.IssuedToken {
  return { secret, token: wireToken(key, record) };
}

export function wireToken(key: string | undefined, holder: TokenRecord | Caller): api.Token {
  const { name, role, sets, regions, secrets, createdAt, expiresAt, createdBy } = holder;
  return { id: key && idOf(key), name, role, sets, regions, secrets, createdAt, expiresAt, createdBy };
}

function idOf(key: string): string {
  return key.slice(0, ID_LENGTH);
}
