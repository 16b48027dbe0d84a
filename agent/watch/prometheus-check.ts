import { setMaxListeners } from "node:events";
import * as z from "zod";
import { CHECK_PLACEHOLDERS, type HealthCheck } from "../../lib/model/health.ts";
import type { Intent } from "../../lib/model/intent.ts";
import type { Outcome } from "./check-judge.ts";
import { get } from "./get.ts";
import { Slots } from "./slots.ts";

const TIMEOUT_MS = 10_000;
const MAX_BYTES = 2 ** 20;
const PARALLEL_QUERIES = 8;
const SHARED_FOR_MS = 10_000;

type PrometheusCheck = NonNullable<HealthCheck["prometheus"]>;
type Samples = { labels: Record<string, string>; value: number }[];
/** `fault` goes on from "The query ...". */
export type QueryAnswer = Samples | { fault: string };

// Prometheus writes +Inf, -Inf and NaN.
const point = z.tuple([z.number(), z.string().min(1)]).transform(([, text]) => Number(text.replace("Inf", "Infinity")));
const series = z.object({ metric: z.record(z.string(), z.string()), value: point });
const reply = z.union([
  z.object({ status: z.literal("error"), error: z.string() }),
  z.object({ status: z.literal("success"), data: z.object({ resultType: z.string(), result: z.unknown() }) }),
]);

/** Throws if a placeholder has no value for this stack. */
export function prometheusTarget(check: PrometheusCheck, intent: Intent): { url: URL; query: string } {
  const fill = (text: string, escape: (name: string) => string): string =>
    text.replace(/\$\{([^}]*)\}/g, (token, given) => {
      const known = CHECK_PLACEHOLDERS.find((name) => name === given);
      const value = known && intent[known];
      if (value === undefined) throw new Error(`${token} has no value for this stack. Take it out of the check.`);
      return escape(value);
    });
  // Names are DNS labels, which need no escape in PromQL.
  const query = fill(check.query, String);
  const url = URL.parse(fill(check.url, encodeURIComponent));
  if (!url) throw new Error("its Prometheus URL is not valid. Correct it.");
  url.pathname = `${url.pathname.replace(/\/$/, "")}/api/v1/query`;
  url.searchParams.set("query", query);
  return { url, query };
}

export function judgeSamples(answer: QueryAnswer, query: string, { min, max }: PrometheusCheck): Outcome {
  // The query comes last, since a long message is cut.
  const says = (what: string): string => `The Prometheus query ${what}. It is: ${query}`;
  if ("fault" in answer) return { result: "unknown", message: says(answer.fault) };
  for (const { labels, value } of answer) {
    const pairs = Object.entries(labels).map(([name, text]) => `${name}=${JSON.stringify(text)}`);
    const gave = `gave ${value}${pairs.length > 0 ? ` for {${pairs.join(",").slice(0, 200)}}` : ""}`;
    if (min !== undefined && value < min)
      return { result: "failed", message: says(`${gave}, below the min of ${min}`) };
    if (max !== undefined && value > max)
      return { result: "failed", message: says(`${gave}, above the max of ${max}`) };
  }
  if (answer.length === 0) return { result: "unknown", message: says("has no data") };
  if (answer.some(({ value }) => Number.isNaN(value))) return { result: "unknown", message: says("gave NaN") };
  return { result: "passed" };
}

/** Asks each query once for all the stacks that want it at about the same time. */
export class PrometheusQueries {
  readonly #slots = new Slots(PARALLEL_QUERIES);
  readonly #latest = new Map<string, { sentAtMs: number; answer: Promise<QueryAnswer> }>();
  readonly #stopping = new AbortController();

  constructor() {
    setMaxListeners(0, this.#stopping.signal);
  }

  /** The request is one sent after `notBeforeMs`, so no stack is judged by the time before its run, or twice by one answer. */
  ask(url: URL, notBeforeMs: number): Promise<QueryAnswer> {
    const latest = this.#latest.get(url.href);
    if (latest && latest.sentAtMs > notBeforeMs) return latest.answer;
    const send = async (): Promise<QueryAnswer> => {
      entry.sentAtMs = performance.now();
      const answer = await query(url, this.#stopping.signal);
      setTimeout(() => this.#latest.get(url.href) === entry && this.#latest.delete(url.href), SHARED_FOR_MS).unref();
      return answer;
    };
    const entry = { sentAtMs: Infinity, answer: this.#slots.run(send) };
    this.#latest.set(url.href, entry);
    return entry.answer;
  }

  stop(): void {
    this.#stopping.abort();
  }
}

async function query(url: URL, signal: AbortSignal): Promise<QueryAnswer> {
  const answer = await get(url, { timeoutMs: TIMEOUT_MS, maxBytes: MAX_BYTES, signal });
  if ("fault" in answer) return { fault: `to ${url.origin} failed: ${answer.fault}` };
  const { data: parsed } = reply.safeParse(parseJson(answer.body));
  if (parsed?.status === "error") return { fault: `was refused: ${parsed.error.slice(0, 300)}` };
  if (!parsed || answer.status !== 200) {
    return { fault: `got ${answer.status} and no result from ${url.origin}${url.pathname}. Check the url` };
  }
  const { resultType, result } = parsed.data;
  const samples = z.array(series).safeParse(resultType === "scalar" ? [{ metric: {}, value: result }] : result).data;
  if (!samples)
    return { fault: `gave a ${resultType} that cannot be compared. Make it give one number for each series` };
  return samples.map(({ metric, value }) => ({ labels: metric, value }));
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
