import { canonicalJson, own } from "../../lib/model/json.ts";
import { concernOf, conditionOf, isUnsettled } from "../plan/condition.ts";
import { upstreamId, type Output, type Upstream } from "../plan/dependencies.ts";
import type { Dependency } from "../plan/inputs.ts";
import type { RenderInputs, Site } from "../plan/render.ts";
import type { Cause, Stack } from "../plan/stack.ts";
import { progress, secrets, sets } from "../store/collections.ts";
import { readOutputs } from "../store/outputs.ts";
import { readLiveStack } from "../store/subjects.ts";
import type { SetJob } from "./set-job.ts";

/**
 * Runs a pure computation that renders intents. Which secrets and stacks it needs shows only as it runs, so it is
 * run again once those that it asked for have been read.
 */
export async function withRenderInputs<T>(job: SetJob, compute: (inputs: RenderInputs) => T): Promise<T> {
  const loaded = new Map<string, unknown>();
  for (;;) {
    const wanted = new Map<string, () => Promise<unknown>>();
    const lookUp = <Value>(key: unknown[], load: () => Promise<Value>): Value | undefined => {
      const text = JSON.stringify(key);
      if (!loaded.has(text)) wanted.set(text, load);
      return loaded.get(text) as Value | undefined;
    };
    const result = compute({
      secret: (name) => lookUp([name], () => job.store.get(secrets, name))?.value.sealed,
      upstream: (dependency, site) =>
        lookUp([dependency, site.id, site.region, site.cluster.name], () => readUpstream(job, dependency, site)) ?? {
          id: "",
        },
    });
    if (wanted.size === 0) return result;
    await Promise.all([...wanted].map(async ([key, load]) => loaded.set(key, await load())));
  }
}

async function readUpstream(job: SetJob, dependency: Dependency, site: Site): Promise<Upstream> {
  const { store } = job;
  const [set, plan] = await Promise.all([store.get(sets, dependency.set), store.get(progress, dependency.set)]);
  const id = upstreamId(dependency.set, set?.value.spec.per ?? "cluster", site);
  if (!set) return { id, unmet: waiting(`${dependency.set}, which has not been applied`) };
  if (set.value.sourceError !== undefined && !set.value.revision)
    return { id, unmet: stalled(id, set.value.sourceError) };

  // Read after the plan's progress: until that has caught up, the stack may be about to get a change.
  const stack = (await readLiveStack(store, id))?.value;
  if (!stack) return { id, unmet: waiting(`${id}, which set ${dependency.set} does not have`) };
  const outputs = dependency.config && stack.report && (await sealedOutputs(job, stack));
  const { phase, message = "" } = conditionOf(stack);
  if ((plan?.value.planned ?? 0) < job.generation) return { id, outputs, unmet: waiting(id) };
  if (concernOf(stack) === "stalled") return { id, outputs, unmet: stalled(id, message) };
  if (phase === "Retired") return { id, outputs, unmet: waiting(`${id}, which is Retired`) };
  if (phase !== "Ready" || isUnsettled(stack) || (dependency.config && !outputs))
    return { id, outputs, unmet: waiting(id) };

  const ageMs =
    dependency.withinMs === undefined ? 0 : (await store.now()).getTime() - Date.parse(stack.succeededAt ?? "");
  if (dependency.withinMs === undefined || ageMs <= dependency.withinMs) return { id, outputs };
  return {
    id,
    outputs,
    unmet: waiting(`${id} to run again, since its last success is too old`),
    staleRun: stack.report?.lastRun?.id ?? "",
  };
}

async function sealedOutputs({ blobs, sealer }: SetJob, stack: Stack): Promise<Record<string, Output> | undefined> {
  const found = await readOutputs(blobs, stack);
  if (!found) return undefined;
  const entries = Object.entries(found.revealed).map(([name, value]): [string, Output] => {
    if (canonicalJson(value) === canonicalJson(own(found.masked, name))) return [name, { plain: value }];
    return [name, { sealed: sealer.sealText(typeof value === "string" ? value : canonicalJson(value)) }];
  });
  return Object.fromEntries(entries);
}

function waiting(what: string): Cause {
  return { reason: "AwaitingDependency", message: `Waiting for ${what}.` };
}

function stalled(id: string, cause: string): Cause {
  return {
    reason: "DependencyStalled",
    message: `It depends on ${id}, which has stalled: ${cause.split("\n")[0] ?? ""}`,
  };
}
