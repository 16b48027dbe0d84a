import { collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { REPORTED_PHASES, type Run } from "../lib/model/report.ts";
import type { Copier } from "./copies/copier.ts";
import { registerCopyGauge } from "./copies/gauge.ts";
import type { LinkedStacks } from "./link/linked-stacks.ts";
import { MEASURES } from "./measures.ts";
import { registerGauges } from "./operator/gauges.ts";
import type { Operator } from "./operator/operator.ts";

/** What the gauges read at each scrape. A part that the agent lacks has no gauges. */
export interface MeasuredParts {
  stacks: LinkedStacks;
  link: { connected: boolean } | undefined;
  copier: Copier | undefined;
  operator: Operator | undefined;
}

export class AgentMetrics {
  readonly registry = new Registry();
  readonly #runSeconds = new Histogram({
    name: "stackfleet_agent_run_duration_seconds",
    help: "How long finished runs took. `operation` is `up`, `preview` or `destroy`, and `result` is `succeeded` or `failed`.",
    labelNames: ["operation", "result"],
    buckets: [1, 2, 5, 10, 30, 60, 300, 1800],
    registers: [this.registry],
  });

  readonly #leading = new Gauge({
    name: "stackfleet_agent_leading",
    help: "1 while the agent holds the Lease, and so may start runs.",
    registers: [this.registry],
  });

  constructor() {
    // The lag's distribution is sampled by a timer, which at 10 ms is most of an idle agent's work. The lag at a scrape stays.
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 3_600_000 });
    for (const { name } of this.registry.getMetricsAsArray())
      if (/^nodejs_eventloop_lag_.+_seconds$/.test(name)) this.registry.removeSingleMetric(name);
    for (const measure of MEASURES) this.registry.registerMetric(measure);
  }

  setLeading(isLeading: boolean): void {
    this.#leading.set(isLeading ? 1 : 0);
  }

  countRun({ operation, result, startedAt, finishedAt = startedAt }: Run): void {
    this.#runSeconds.observe({ operation, result }, (Date.parse(finishedAt) - Date.parse(startedAt)) / 1000);
  }

  watch({ stacks, link, copier, operator }: MeasuredParts): void {
    new Gauge({
      name: "stackfleet_agent_stacks",
      help: "The stacks that the agent holds.",
      labelNames: ["phase"],
      registers: [this.registry],
      collect() {
        const phases = Array.from(stacks.inventory(), ({ uid }) => stacks.report(uid)?.phase);
        for (const phase of REPORTED_PHASES) this.set({ phase }, phases.filter((found) => found === phase).length);
      },
    });
    new Gauge({
      name: "stackfleet_agent_drift_stacks",
      help: "The stacks that have `drifted`, those of them whose repair is `backing-off`, and those that are `unchecked` because their check fails.",
      labelNames: ["state"],
      registers: [this.registry],
      collect() {
        const drifts = [...stacks.inventory()].flatMap(({ uid }) => stacks.report(uid)?.drift ?? []);
        this.set({ state: "drifted" }, drifts.filter(({ count }) => count > 0).length);
        this.set({ state: "backing-off" }, drifts.filter(({ repair }) => repair === "backing-off").length);
        this.set({ state: "unchecked" }, drifts.filter(({ error }) => error !== undefined).length);
      },
    });
    if (copier) registerCopyGauge(this.registry, copier);
    if (operator) registerGauges(this.registry, operator);
    if (!link) return;
    new Gauge({
      name: "stackfleet_agent_hub_connected",
      help: "1 while the stream to the hub is up. Absent without a hub.",
      registers: [this.registry],
      collect() {
        this.set(link.connected ? 1 : 0);
      },
    });
  }
}
