// When the processes of a lab's runs lived and what they used, by looking at /proc again and again.
import { readFileSync } from "node:fs";
import { rounded } from "../harness/figure.ts";
import { withDescendants } from "../harness/usage.ts";

const LOOK_EVERY_MS = 10;
const KINDS: [name: string, commandLine: RegExp][] = [
  ["provider", /pulumi-resource-kubernetes/],
  ["CLI", /^pulumi\0/],
  ["compiler", /compile-main/],
  ["program", /preserve-symlinks/],
];

/** A line for each process that `work` made the agent start, with times counted from its start. It gives its seconds. */
export async function traceAgent(agent: number, work: () => Promise<number>): Promise<string[]> {
  const seen = new Map<number, { kind: string; fromMs: number; toMs: number; ticks: number }>();
  const startMs = performance.now();
  const look = () => {
    const toMs = performance.now() - startMs;
    for (const pid of withDescendants(agent).slice(1)) {
      const commandLine = readFileSync(`/proc/${pid}/cmdline`, "utf8");
      const [kind] = KINDS.find(([, pattern]) => pattern.test(commandLine)) ?? [];
      const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
      const [user, system] = stat
        .slice(stat.lastIndexOf(")") + 2)
        .split(" ")
        .slice(11, 13);
      const ticks = Number(user) + Number(system);
      if (kind) seen.set(pid, { kind, fromMs: seen.get(pid)?.fromMs ?? toMs, toMs, ticks });
    }
  };
  const timer = setInterval(() => {
    try {
      look();
    } catch {
      // A process ended while it was read. The next look has the rest.
    }
  }, LOOK_EVERY_MS);
  const seconds = await work().finally(() => clearInterval(timer));
  const lines = [...seen.values()].map(
    ({ kind, fromMs, toMs, ticks }) =>
      `${kind}: from ${rounded(fromMs / 1000)} s to ${rounded(toMs / 1000)} s, ${ticks / 100} CPU s`,
  );
  return [...lines, `Ready at ${rounded(seconds)} s`];
}
