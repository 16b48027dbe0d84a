// What makes an update a repair.
import type { RunSpec } from "../../lib/model/template.ts";
import { describeStep, listing, lossesOf } from "../checks/plan.ts";
import { targetsOf } from "../run/flags.ts";
import type { OpenRun, Site } from "../run/lay-out.ts";
import { providerUrnOf, type StateResource, type Step } from "../run/resources.ts";

/** By URN: what the repair of that resource would destroy. */
export type Refusals = Record<string, string>;

export interface RepairPlan {
  /** The resources to refresh. */
  urns: string[];
  refusals: Refusals;
  /** For the update that follows. */
  spec: RunSpec;
}

/** Whoever has changed a field manages it, and server-side apply refuses to take it back unless it is forced. */
export function overridingConflicts(site: Site): Site {
  return { ...site, cli: site.cli.withVariables({ PULUMI_K8S_ENABLE_PATCH_FORCE: "true" }) };
}

/** Otherwise the provider replaces a ConfigMap or a Secret whose data differs, and the workloads that mount it too. */
export function repairingInPlace(site: Site): Site {
  const variables = { PULUMI_K8S_ENABLE_CONFIGMAP_MUTABLE: "true", PULUMI_K8S_ENABLE_SECRET_MUTABLE: "true" };
  return overridingConflicts({ ...site, cli: site.cli.withVariables(variables) });
}

/** With no replacement that is only asked for. */
export function withRefresh(spec: RunSpec, refresh: boolean | undefined): RunSpec {
  const given = spec.updateTemplate?.spec;
  return { ...spec, updateTemplate: { spec: { ...given, refresh: refresh ?? given?.refresh, replace: [] } } };
}

/**
 * A change by hand must not get anything destroyed (invariant 1). This is decided before the refresh, since any later
 * update would act on what that has put in the state.
 */
export async function planRepair(
  { session, state, run }: OpenRun,
  drifted: string[],
  preview: (spec: RunSpec) => Promise<Step[]>,
): Promise<RepairPlan> {
  const { spec } = session.intent;
  const lossesWith = async (refresh: boolean): Promise<Step[]> =>
    lossesOf({ steps: await preview(withRefresh(spec, refresh)) });
  run.log(`Repairing drift in:\n${drifted.map((urn) => `  ${urn}\n`).join("")}`);
  const refreshed = await lossesWith(true);
  const anyway = new Set(refreshed.length > 0 ? (await lossesWith(false)).map(({ urn }) => urn) : []);
  const losses = refreshed.filter(({ urn }) => !anyway.has(urn));
  const refusals = refusalsAmong(drifted, losses, state.resources, session.redact);
  const refused = Object.entries(refusals).map(([urn, loss]) => `${urn}: it would ${loss}`);
  if (refused.length > 0) run.log(`${listing("warning: these are not repaired:", refused, run.log)}\n`);

  const targets = targetsOf("up", spec);
  // If the update then left a resource out, the state would keep the drift as its own.
  const isUpdated = (urn: string): boolean => targets.length === 0 || targets.includes(urn);
  const urns = state.resources
    .map(({ urn }) => urn)
    .filter((urn) => drifted.includes(urn) && isUpdated(urn) && !Object.hasOwn(refusals, urn));
  return { urns, refusals, spec: withRefresh(spec, losses.length > 0 ? false : undefined) };
}

/** A resource answers for its own loss, and for that of whatever depends on it. */
export function refusalsAmong(
  drifted: string[],
  losses: Step[],
  state: StateResource[],
  redact: (text: string) => string,
): Refusals {
  const resources = new Map(state.map((resource) => [resource.urn, resource]));
  const refusals: Refusals = {};
  for (const loss of losses) {
    const causes = new Set([loss.urn]);
    for (const urn of causes) {
      const resource = resources.get(urn);
      const direct = resource ? [...(resource.dependencies ?? []), providerUrnOf(resource)] : [];
      for (const cause of direct) if (cause !== undefined) causes.add(cause);
    }
    for (const urn of drifted) if (causes.has(urn)) refusals[urn] ??= redact(describeStep(loss));
  }
  return refusals;
}

/** Shows the state what has drifted, and nothing else: a finished Job that Kubernetes has removed must not run again. */
export async function refreshDrifted({ run }: OpenRun, site: Site, { urns, spec }: RepairPlan): Promise<void> {
  if (urns.length === 0) return;
  const flags = ["--yes", "--skip-preview", "--suppress-outputs", ...urns.map((urn) => `--target=${urn}`)];
  await site.cli.operate(site.projectDir, "refresh", spec, run, flags);
}
