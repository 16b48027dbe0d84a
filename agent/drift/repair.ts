// What makes an update a repair.
import { targetsOf } from "../run/flags.ts";
import type { OpenRun, Site } from "../run/lay-out.ts";

/** Whoever has changed a field manages it, and server-side apply refuses to take it back unless it is forced. */
export function overridingConflicts({ cli, projectDir }: Site): Site {
  return { projectDir, cli: cli.withVariables({ PULUMI_K8S_ENABLE_PATCH_FORCE: "true" }) };
}

/** Shows the state what has drifted, and nothing else: a finished Job that Kubernetes has removed must not run again. */
export async function refreshDrifted({ session, state, run }: OpenRun, site: Site, urns: string[]): Promise<void> {
  const { spec } = session.intent;
  const targets = targetsOf("up", spec);
  // If the update then left a resource out, the state would keep the drift as its own.
  const isUpdated = (urn: string): boolean => targets.length === 0 || targets.includes(urn);
  const drifted = state.resources.map(({ urn }) => urn).filter((urn) => urns.includes(urn) && isUpdated(urn));
  run.log(`Repairing drift in:\n${urns.map((urn) => `  ${urn}\n`).join("")}`);
  if (drifted.length === 0) return;
  const flags = ["--yes", "--skip-preview", "--suppress-outputs", ...drifted.map((urn) => `--target=${urn}`)];
  await site.cli.operate(site.projectDir, "refresh", spec, run, flags);
}
