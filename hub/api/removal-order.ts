// Dependents are destroyed first. These are checked and arranged before a removal is ordered.
import { FleetError } from "../../lib/model/errors.ts";
import { removalMode, type Stack } from "../plan/stack.ts";
import { stacks, writeStack } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import type { Mode } from "./removal.ts";

export async function prepareRemoval(store: Store, affected: Stack[], mode: Mode): Promise<void> {
  const destroyed = affected.filter((stack) => removalMode(stack, mode) === "destroy");
  await refuseIfNeeded(store, destroyed, new Set(affected.map(({ uid }) => uid)));

  // An orphan goes at once, so a stack that depends on another through it must do so directly from now on.
  const orphans = affected.filter((stack) => removalMode(stack, mode) === "orphan");
  const needsOfOrphan = new Map(orphans.map(({ id, needs }) => [id, needs]));
  for (const { uid, needs: direct = [] } of destroyed) {
    const needs = new Set(direct);
    for (const id of needs) for (const further of needsOfOrphan.get(id) ?? []) needs.add(further);
    if (needs.size === direct.length) continue;
    await store.transact(async (transaction) => {
      const before = await store.get(stacks, uid);
      if (before) writeStack(transaction, before, { ...before.value, needs: [...needs] });
    });
  }
}

/** Such a destroy would wait for ever, and then strike at a moment that nobody chose. */
async function refuseIfNeeded(store: Store, destroyed: Stack[], leaving: ReadonlySet<string>): Promise<void> {
  const ids = new Set(destroyed.filter(({ lifecycle }) => lifecycle !== "deleting").map(({ id }) => id));
  for (const prefix of new Set([...ids].map((id) => id.slice(0, id.indexOf("/") + 1)))) {
    for await (const entries of store.scan(stacks, "needs", { prefix })) {
      for (const { value: id, key } of entries.filter((entry) => ids.has(entry.value) && !leaving.has(entry.key))) {
        const dependent = (await store.get(stacks, key))?.value;
        if (!dependent || dependent.lifecycle === "deleting") continue;
        const fix =
          dependent.lifecycle === "retired"
            ? "It is Retired: prune it first."
            : "Remove it too, or take the dependency out of its set and wait until it is Ready.";
        throw new FleetError("invalid", `Nothing was deleted, since ${dependent.id} still needs ${id}. ${fix}`);
      }
    }
  }
}
