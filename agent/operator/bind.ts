// Does for a Stack what a hub does for its stacks: records where the state is before any operation starts.
import type { Binding } from "../../lib/model/intent.ts";
import { canonicalJson } from "../../lib/model/json.ts";
import type { Wanted } from "./assignments.ts";
import type { Bound } from "./binding-secret.ts";
import type { Pass } from "./context.ts";
import type { StackObject } from "./objects.ts";

/** Brings the Secret up to date with what the scheduler knows, and gives what it then holds. */
export async function recordBinding({ stack, slot, secret, passphrases }: Pass): Promise<Bound | undefined> {
  const before = await secret.read();
  const { held, report } = slot;
  const binding = before?.binding ?? held?.binding ?? report?.binding;
  if (!binding) return undefined;
  const bound = {
    binding,
    isUsed: before?.isUsed === true || report?.lastRun !== undefined,
    deployed: (before?.deployed ?? showsDeployed(stack)) || report?.deployed === true,
  };
  const unsaved = (await secret.passphraseOf(binding)) === undefined ? await passphrases.read(binding) : undefined;
  if (unsaved !== undefined || canonicalJson(bound) !== canonicalJson(before ?? null))
    await secret.write(bound, unsaved);
  return bound;
}

/** The part of an update's assignment that lets it start. */
export async function grantBinding(
  pass: Pass,
  bound: Bound | undefined,
): Promise<Pick<Wanted, "binding" | "deployed">> {
  if (!bound) return { deployed: showsDeployed(pass.stack) };
  await restorePassphrase(pass, bound.binding);
  return { binding: bound.binding, deployed: bound.deployed };
}

/** For an agent that has a new disk, or takes over from another. */
export async function restorePassphrase({ secret, passphrases }: Pass, binding: Binding): Promise<void> {
  const kept = await secret.passphraseOf(binding);
  if (kept !== undefined && kept !== (await passphrases.read(binding))) await passphrases.restore(binding, kept);
}

/** Whether the status tells of a deployment, by whichever controller. An empty state is then the wrong one. */
function showsDeployed({ status: { lastUpdate, outputs = {} } = {} }: StackObject): boolean {
  const { type = "up", state, lastSuccessfulCommit } = lastUpdate ?? {};
  return Object.keys(outputs).length > 0 || (type === "up" && (state === "succeeded" || !!lastSuccessfulCommit));
}
