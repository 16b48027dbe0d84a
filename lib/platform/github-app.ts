import { createPrivateKey, sign, type KeyObject } from "node:crypto";
import { readFile } from "node:fs/promises";
import { FleetError, messageOf } from "../model/errors.ts";
import { digestOf } from "../model/json.ts";
import type { GitHubApp } from "./git-credentials.ts";

const REQUEST_TIMEOUT_MS = 15_000;
/** A token lasts an hour, and must outlast the fetch that it is taken for. */
const TOKEN_REUSE_MS = 30 * 60_000;

const tokens = new Map<string, { token: string; madeAtMs: number }>();

/** A token with which the app may read the repositories of its installation on the GitHub at `origin`. */
export async function installationToken(origin: string, app: GitHubApp, signal: AbortSignal): Promise<string> {
  const madeAtMs = Date.now();
  for (const [key, held] of tokens) if (madeAtMs - held.madeAtMs > TOKEN_REUSE_MS) tokens.delete(key);
  const key = digestOf([origin, app]);
  const held = tokens.get(key) ?? { token: await requestToken(origin, app, signal), madeAtMs };
  tokens.set(key, held);
  return held.token;
}

export function forgetInstallationToken(origin: string, app: GitHubApp): void {
  tokens.delete(digestOf([origin, app]));
}

/** It follows from the repository's host, so that an app's signature goes only to those who run that host. */
export function gitHubApiOf(origin: string): string {
  const host = new URL(origin).hostname.replace(/^www\./, "");
  return host === "github.com" || host.endsWith(".ghe.com") ? `https://api.${host}` : `${origin}/api/v3`;
}

async function requestToken(origin: string, app: GitHubApp, signal: AbortSignal): Promise<string> {
  if (!/^\d+$/.test(app.installationId)) {
    throw new FleetError("invalid", "githubApp's installationID is not a number. It ends the installation's URL.");
  }
  const api = gitHubApiOf(origin);
  const url = `${api}/app/installations/${app.installationId}/access_tokens`;
  const { status, text } = await post(url, signedClaim(app), signal).catch((cause: unknown) => {
    signal.throwIfAborted();
    throw new FleetError("unavailable", `${api} gave the GitHub App no token: ${messageOf(cause)}`, { cause });
  });
  const { token, message } = parseAnswer(text);
  if (status === 201 && typeof token === "string") return token;
  const answer = `${api} gave the GitHub App no token (${status}${typeof message === "string" ? `, ${message}` : ""}).`;
  if (status >= 500 || status === 429) throw new FleetError("unavailable", answer);
  throw new FleetError(
    "denied",
    `${answer} Check appID, installationID and privateKey, and that it may read contents.`,
  );
}

/** Goes the way that git does, through its proxy and with its CAs, which Node's own fetch would not. */
async function post(url: string, claim: string, signal: AbortSignal): Promise<{ status: number; text: string }> {
  const { EnvHttpProxyAgent, request } = await import("undici");
  const caFile = process.env.GIT_SSL_CAINFO;
  const tls = caFile ? { ca: await readFile(caFile) } : {};
  const dispatcher = new EnvHttpProxyAgent({ connect: tls, requestTls: tls });
  try {
    const { statusCode, body } = await request(url, {
      dispatcher,
      method: "POST",
      headers: {
        accept: "application/vnd.github+json",
        authorization: `Bearer ${claim}`,
        "content-type": "application/json",
        "user-agent": "stackfleet",
      },
      body: JSON.stringify({ permissions: { contents: "read" } }),
      signal: AbortSignal.any([signal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)]),
    });
    return { status: statusCode, text: await body.text() };
  } finally {
    await dispatcher.destroy();
  }
}

/** A JSON Web Token. It starts in the past, in case GitHub's clock is behind, and may last ten minutes at most. */
function signedClaim({ appId, privateKey }: GitHubApp): string {
  const now = Math.floor(Date.now() / 1000);
  const issuer = /^\d+$/.test(appId) ? Number(appId) : appId;
  const parts = [
    { alg: "RS256", typ: "JWT" },
    { iss: issuer, iat: now - 60, exp: now + 300 },
  ];
  const text = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${text}.${sign("sha256", Buffer.from(text), rsaKeyOf(privateKey)).toString("base64url")}`;
}

function rsaKeyOf(pem: string): KeyObject {
  try {
    const key = createPrivateKey(pem);
    if (key.asymmetricKeyType === "rsa") return key;
  } catch {
    // Text that is no key is refused as a key of another kind is.
  }
  throw new FleetError("invalid", "githubApp's privateKey is not an RSA key. Give the .pem file that GitHub made.");
}

function parseAnswer(text: string): { token?: unknown; message?: unknown } {
  try {
    return (JSON.parse(text) as object | null) ?? {};
  } catch {
    return {};
  }
}
