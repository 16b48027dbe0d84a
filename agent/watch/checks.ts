import { parseDurationMs } from "../../lib/model/duration.ts";
import { messageOf } from "../../lib/model/errors.ts";
import type { HealthCheck } from "../../lib/model/health.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { MAX_TIMER_MS } from "../schedule/failure.ts";
import type { HeldStack } from "../schedule/held-stack.ts";
import { CheckJudge, type Outcome } from "./check-judge.ts";
import { httpTarget, tryHttp } from "./http-check.ts";
import { judgeSamples, PrometheusQueries, prometheusTarget } from "./prometheus-check.ts";
import { Slots } from "./slots.ts";
import { isSameVerdict, worstOf, type Verdict } from "./verdict.ts";

const DEFAULT_INTERVAL_MS = 10_000;
const SHORTEST_INTERVAL_MS = 50;
/** The share of its interval by which a try may come early or late, so that stacks released together drift apart. */
const JITTER = 0.1;
const PARALLEL_HTTP_TRIES = 64;

type Try = () => Promise<Outcome>;

/** Runs the checks of all the agent's stacks. */
export class Checks {
  readonly #httpSlots = new Slots(PARALLEL_HTTP_TRIES);
  readonly #queries = new PrometheusQueries();

  /** Tries each check of the stack's assignment until `signal` aborts. What it gives tells their verdict. */
  run(stack: HeldStack, onChange: () => void, signal: AbortSignal): () => Verdict | undefined {
    const judges = (stack.record.assignment.checks ?? []).map((check) => {
      const judge = new CheckJudge(check.failureThreshold);
      void repeat(this.#tryOf(check, stack, signal), check.interval, signal, (outcome) => {
        const before = judge.verdict;
        judge.see(outcome);
        if (!isSameVerdict(before, judge.verdict)) onChange();
      });
      return judge;
    });
    return () => worstOf(judges.map(({ verdict }) => verdict));
  }

  stop(): void {
    this.#queries.stop();
  }

  #tryOf({ http, prometheus }: HealthCheck, stack: HeldStack, signal: AbortSignal): Try {
    if (http) {
      let target: ReturnType<typeof httpTarget> | undefined;
      return async () => {
        const found = (target ??= httpTarget(http, await stack.outputs()));
        return "result" in found ? found : this.#httpSlots.run(() => tryHttp(found, http.status, signal));
      };
    }
    let notBeforeMs = performance.now();
    return async () => {
      if (!prometheus) throw new Error("this agent does not know its kind. Upgrade the agent.");
      const target = prometheusTarget(prometheus, stack.record.assignment.intent);
      const answer = await this.#queries.ask(target.url, notBeforeMs);
      notBeforeMs = performance.now();
      return judgeSamples(answer, target.query, prometheus);
    };
  }
}

async function repeat(
  tryOnce: Try,
  interval: string | undefined,
  signal: AbortSignal,
  onOutcome: (outcome: Outcome) => void,
): Promise<void> {
  const intervalMs = Math.max(SHORTEST_INTERVAL_MS, parseDurationMs(interval ?? "") ?? DEFAULT_INTERVAL_MS);
  while (!signal.aborted) {
    const outcome = await tryOnce().catch((error: unknown): Outcome => ({
      result: "unknown",
      message: `A check cannot be tried: ${messageOf(error)}`,
    }));
    onOutcome(outcome);
    await pause(Math.min(MAX_TIMER_MS, intervalMs * (1 + JITTER * (2 * Math.random() - 1))), signal);
  }
}
