// The page of metrics, from the registries that hub and agent serve.
import { collectDefaultMetrics, Registry } from "prom-client";
import { AgentMetrics, type MeasuredParts } from "../../agent/metrics.ts";
import { FleetGauges } from "../../hub/fleet-gauges.ts";
import { HubMetrics } from "../../hub/metrics.ts";
import { code, page, prose, required, table } from "./markdown.ts";

/** prom-client's typings leave the labels out, and have the type as a number. */
interface Described {
  name: string;
  help: string;
  type: string;
  labelNames: string[];
}

export function daemonRegistries(): Record<string, Registry> {
  const agent = new AgentMetrics();
  // An agent with every part. Nothing is scraped here, so the parts are never read.
  agent.watch(new Proxy({} as MeasuredParts, { get: () => ({}) }));
  return { "The hub": new HubMetrics().registryWith(new FleetGauges()), "The agent": agent.registry };
}

export function metricsPage(registries: Record<string, Registry>): string {
  // These differ by operating system and by Node's version.
  const ofNode = new Registry();
  collectDefaultMetrics({ register: ofNode });
  const rowsOf = (registry: Registry): Record<string, string>[] =>
    (registry.getMetricsAsArray() as unknown as Described[])
      .filter(({ name }) => !ofNode.getSingleMetric(name))
      .toSorted((a, b) => (a.name < b.name ? -1 : 1))
      .map(({ name, type, labelNames, help }) => ({
        Metric: code(name),
        Type: type,
        Labels: labelNames.map(code).join(", "),
        Meaning: prose(required(help, `The metric ${name}`)),
      }));
  return page([
    "# Metric names",
    "[metrics.md](../metrics.md) says how to read them. Hub and agent also serve Node's own `process_*` and `nodejs_*`. Of the event loop's lag, an agent has only the one at the scrape.",
    ...Object.entries(registries).flatMap(([title, registry]) => [`## ${title}`, table(rowsOf(registry))]),
  ]);
}
