import type { HealthCheck } from "../../lib/model/health.ts";
import { own } from "../../lib/model/json.ts";
import type { OutputsBlob } from "../../lib/model/report.ts";
import type { Outcome } from "./check-judge.ts";
import { get } from "./get.ts";

const TIMEOUT_MS = 5000;
/** What a load balancer or an ingress answers until it knows the route and has a backend. */
const NOT_UP_YET = [404, 502, 503, 504];

export interface HttpTarget {
  url: URL;
  /** What messages call it. */
  shown: string;
}

/** Where the check goes, or the failure of outputs that do not say. */
export function httpTarget(
  { output, path }: NonNullable<HealthCheck["http"]>,
  { masked, revealed }: Pick<OutputsBlob, "masked" | "revealed">,
): HttpTarget | Outcome {
  const value = own(revealed, output);
  const url = typeof value === "string" ? URL.parse(value) : null;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    const fault = value === undefined ? "the stack has no such output" : "it is not an http or https URL";
    const fix = "Export a URL under that name, or correct the check.";
    return { result: "failed", message: `The HTTP check cannot use the output "${output}": ${fault}. ${fix}` };
  }
  if (path !== undefined) {
    const [pathname = "", ...query] = path.split("?");
    url.pathname = url.pathname.replace(/\/$/, "") + pathname;
    url.search = [url.search.slice(1), query.join("?")].filter((part) => part !== "").join("&");
  }
  // Even in an output that is not marked as a secret, a password or a query may be one.
  const isSecret = own(masked, output) !== value;
  return { url, shown: isSecret ? `the URL in the secret output "${output}"` : url.origin + url.pathname };
}

export async function tryHttp(
  { url, shown }: HttpTarget,
  wanted: number | undefined,
  signal: AbortSignal,
): Promise<Outcome> {
  const answer = await get(url, { timeoutMs: TIMEOUT_MS, signal });
  if ("fault" in answer) {
    return answer.isOwn
      ? { result: "unknown", message: `The HTTP check of ${shown} cannot be tried: ${answer.fault}.` }
      : { result: "absent", message: `The HTTP check of ${shown} failed: ${answer.fault}.` };
  }
  const { status } = answer;
  if (wanted === undefined ? status >= 200 && status < 300 : status === wanted) return { result: "passed" };
  const hint = status >= 300 && status < 400 ? " Redirects are not followed." : "";
  const message = `The HTTP check of ${shown} got ${status}, not ${wanted ?? "2xx"}.${hint}`;
  return { result: NOT_UP_YET.includes(status) ? "absent" : "failed", message };
}
