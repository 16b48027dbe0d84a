import { createHmac, hash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { FleetError } from "../../lib/model/errors.ts";
import { valueAt, type Json } from "../../lib/model/json.ts";
import type { Hub } from "../hub.ts";
import { pollTargetsOf, repositoryOf } from "../jobs/sources.ts";
import { sets } from "../store/collections.ts";

/** Where GitHub and GitLab name the repository. */
const URL_PATHS = [
  ["repository", "clone_url"],
  ["repository", "ssh_url"],
  ["project", "git_http_url"],
  ["project", "git_ssh_url"],
];

/** Polls the repository that a push names. Nothing else of the payload is believed, so a replay does no harm. */
export async function receivePush(
  hub: Hub,
  secret: string | undefined,
  headers: IncomingHttpHeaders,
  body: Buffer,
): Promise<{ sets: string[] }> {
  if (!secret) throw new FleetError("denied", "This hub takes no webhooks. Start it with STACKFLEET_WEBHOOK_SECRET.");
  const signature = `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`;
  if (!isSame(headers["x-hub-signature-256"], signature) && !isSame(headers["x-gitlab-token"], secret)) {
    throw new FleetError("denied", "Neither X-Hub-Signature-256 nor X-Gitlab-Token matches the hub's webhook secret.");
  }
  const payload = parsePayload(body.toString(), headers["content-type"]);
  const pushed = new Set(
    URL_PATHS.map((path) => valueAt(payload, path))
      .filter((url) => typeof url === "string")
      .map(repositoryOf),
  );
  const followers = [...(await hub.store.values(sets)).values()].flatMap((set) =>
    pollTargetsOf(set)
      .filter((target) => pushed.has(target))
      .map((target) => ({ set: set.name, target })),
  );
  await Promise.all([...new Set(followers.map(({ target }) => target))].map((target) => hub.pollNow(target)));
  return { sets: [...new Set(followers.map(({ set }) => set))] };
}

function isSame(given: string | string[] | undefined, expected: string): boolean {
  return (
    typeof given === "string" && timingSafeEqual(hash("sha256", given, "buffer"), hash("sha256", expected, "buffer"))
  );
}

function parsePayload(text: string, contentType = ""): Json {
  // GitHub's default is a form with the JSON in one field.
  const json = contentType.startsWith("application/x-www-form-urlencoded")
    ? new URLSearchParams(text).get("payload")
    : text;
  try {
    return JSON.parse(json ?? text) as Json;
  } catch {
    throw new FleetError("invalid", "The payload is not JSON.");
  }
}
