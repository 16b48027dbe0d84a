import type { RunSpec } from "../../lib/model/template.ts";

export type Operation = "up" | "preview" | "destroy" | "refresh";

/** An operation's flags. Users' text is joined to its flag by "=", so it is never read as one. */
export function operationFlags(operation: Operation, spec: RunSpec): string[] {
  const update = spec.updateTemplate?.spec ?? {};
  const runsProgram = operation === "up" || operation === "preview";
  const changes = operation === "up" || operation === "destroy";
  const targets = targetsOf(operation, spec);
  const refreshes = runsProgram ? refreshesFirst(spec) : operation === "destroy" && update.refresh;
  const logLevel = spec.workspaceTemplate?.spec?.pulumiLogLevel ?? 0;
  const flags = [
    ...(changes ? ["--yes", "--skip-preview"] : []),
    // A refresh that saved what it found would pass when it is retried.
    ...(operation === "refresh" ? ["--preview-only", "--expect-no-changes"] : []),
    ...targets.map((urn) => `--target=${urn}`),
    ...(runsProgram ? (update.replace ?? []).map((urn) => `--replace=${urn}`) : []),
    ...(logLevel > 0 ? [`--verbose=${logLevel}`, "--logtostderr"] : []),
    operation !== "refresh" &&
      targets.length > 0 &&
      (update.targetDependents ?? (runsProgram && spec.targetDependents)) &&
      "--target-dependents",
    refreshes && "--refresh",
    (operation === "destroy" ? destroyRunsProgram(spec) : (refreshes || !runsProgram) && update.runProgram) &&
      "--run-program",
    runsProgram && update.expectNoChanges && "--expect-no-changes",
    changes && update.continueOnError && "--continue-on-error",
    update.parallel !== undefined && `--parallel=${update.parallel}`,
    update.message !== undefined && `--message=${update.message}`,
  ];
  return flags.filter((flag) => typeof flag === "string");
}

/** `updateTemplate` reaches a destroy too; the spec's own `targets` do not. */
export function targetsOf(operation: Operation, { targets, updateTemplate }: RunSpec): string[] {
  return updateTemplate?.spec?.target ?? (operation === "destroy" ? undefined : targets) ?? [];
}

export function refreshesFirst({ refresh, updateTemplate }: RunSpec): boolean {
  return updateTemplate?.spec?.refresh ?? refresh ?? false;
}

export function destroyRunsProgram({ runProgram, updateTemplate }: RunSpec): boolean {
  return updateTemplate?.spec?.runProgram ?? runProgram ?? false;
}
