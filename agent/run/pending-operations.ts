import { StackFailure, type ActiveRun } from "../schedule/runner.ts";
import { OpenState } from "./open-state.ts";
import { finishAdoptions, isAdopted, isSpare, isUnread, planSettlement, type Deployment } from "./pending-plan.ts";
import type { PulumiCli } from "./pulumi-cli.ts";

/**
 * Makes the state agree with what a killed run did, or stalls if that cannot be known. Each step finds its work in the
 * state and leaves the next one's there, so this can itself be killed at any point.
 */
export async function settlePendingOperations(cli: PulumiCli, projectDir: string, run: ActiveRun): Promise<void> {
  const state = new OpenState(cli, projectDir, run);
  const { pending_operations: operations } = await state.read();
  if (operations?.length) await replaceOperations(state, operations, run);
  await state.operateOn(isUnread, "refresh");
  if (state.resources.some(isAdopted)) await state.write(finishAdoptions(state.resources));
  await state.operateOn(isSpare, "destroy");
  // A person's word covers the creates that they were shown, and not a later one with the same URN.
  if (!run.history.wasSettled || run.history.pendingCreates) {
    await run.remember({ wasSettled: true, pendingCreates: undefined });
  }
}

async function replaceOperations(
  state: OpenState,
  operations: NonNullable<Deployment["pending_operations"]>,
  run: ActiveRun,
): Promise<void> {
  run.log("An earlier run was interrupted. Looking up what it did.\n");
  // This refresh also takes the lock, and so fails if the operations are those of someone's live run.
  const changing = new Set(operations.filter(({ type }) => type !== "creating").map(({ resource }) => resource.urn));
  await state.operateOn(({ urn, parent }) => changing.has(urn) || parent === undefined, "refresh");

  const { resources, unknown } = planSettlement(await state.read(), run.history.wasSettled === true);
  const { pendingCreates } = run.history;
  if (unknown.some((urn) => !pendingCreates?.isChecked || !pendingCreates.urns.includes(urn))) {
    // Nothing is written for the same list again, since a person may be confirming it just now.
    const isKnown = unknown.every((urn) => pendingCreates?.urns.includes(urn));
    if (!isKnown) await run.remember({ pendingCreates: { urns: unknown, isChecked: false } });
    const cause = "A run was interrupted while it created these, so another could duplicate or leak them:";
    throw new StackFailure("repairable", "PendingOperations", [cause, ...unknown].join("\n  "));
  }
  for (const urn of unknown) run.log(`Forgetting the interrupted create of ${urn}, as asked.\n`);
  await state.write(resources);
}
