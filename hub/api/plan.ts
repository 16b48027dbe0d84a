import type { ApplyRequest, PlanEvent, StackFilter, StackGroup } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Hub } from "../hub.ts";
import { namesOf } from "../../lib/model/aliases.ts";
import { displayName } from "../plan/ids.ts";
import type { SetRecord } from "../plan/inputs.ts";
import { inWaveOrder } from "../rollout/policy.ts";
import { currentGeneration } from "../store/fleet-changes.ts";
import { pagesOf } from "../store/store.ts";
import { Transaction } from "../store/transaction.ts";
import { openDrafter, type Outcome } from "./draft.ts";
import { differencesBetween } from "./plan-differences.ts";
import { Groups, type Group } from "./plan-groups.ts";
import { Previews } from "./plan-previews.ts";
import { PlanRehearsal } from "./plan-rehearsal.ts";
import type { StackChange } from "./plan-stack-changes.ts";
import { awaitPlanned } from "./removal.ts";

const IDS_PER_MESSAGE = 2000;
const ACTIONS = ["add", "change", "hold", "retire"];

type Body = NonNullable<PlanEvent["body"]>;

/** What an apply would do. It reads without a lock, so it holds up no other change. */
export async function* plan(
  hub: Hub,
  request: ApplyRequest,
  previewed: StackFilter | undefined,
  signal: AbortSignal,
): AsyncGenerator<PlanEvent> {
  const { store } = hub;
  const previews = previewed && new Previews(hub, previewed);
  const draftInto = await openDrafter(hub, request, signal);
  const generation = await currentGeneration(store);
  await awaitPlanned(store, generation, signal);
  const ignore = (): void => undefined;
  const dropped = { generation: generation + 1, transaction: new Transaction(), note: ignore, rename: ignore };
  const { outcome, ...objects } = await draftInto(dropped);
  yield { body: { $case: "objects", value: { ...objects, scope: undefined } } };
  if (!outcome) return;

  const rehearsal = await PlanRehearsal.open(hub, outcome);
  for (const set of [...outcome.sets.values()].sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const groups = new Groups<StackGroup>();
    let changesAny = false;
    for await (const change of rehearsal.changesIn(set)) {
      signal.throwIfAborted();
      groups.add(change.site, (generalise) => describe(change, generalise));
      previews?.consider(set, change);
      changesAny ||= change.action === "change";
    }
    for (const { value, ids } of inTurnOrder(set, groups.list())) yield* withIds({ $case: "stacks", value }, ids);
    const caveat = changesAny ? caveatOnOutputs(set, outcome) : undefined;
    if (caveat !== undefined) yield { body: { $case: "caveat", value: caveat } };
  }
  if (!previews) return;
  for await (const value of previews.run(signal)) yield { body: { $case: "previewing", value } };
  for (const { value, ids } of previews.groups.list()) yield* withIds({ $case: "previews", value }, ids);
}

function describe(change: StackChange, generalise: (text: string) => string): StackGroup {
  const { site, wave, action, revision, note, from, to } = change;
  const differences = to ? differencesBetween(from, to, generalise) : { differences: [], moreDifferences: 0 };
  return { set: site.set, wave, action, revision, note: note && generalise(note), ...differences };
}

function inTurnOrder({ spec }: SetRecord, groups: Group<StackGroup>[]): Group<StackGroup>[] {
  const waves = inWaveOrder(
    spec.rollout ?? {},
    groups.flatMap(({ value }) => value.wave ?? []),
  );
  const rankOf = ({ value: { wave, action } }: Group<StackGroup>): number =>
    (wave === undefined ? waves.length : waves.indexOf(wave)) * ACTIONS.length + ACTIONS.indexOf(action);
  return groups.toSorted((a, b) => rankOf(a) - rankOf(b));
}

function* withIds(body: Body, ids: string[]): Generator<PlanEvent> {
  yield { body };
  for (const page of pagesOf(ids, IDS_PER_MESSAGE)) yield { body: { $case: "ids", value: { ids: page } } };
}

function caveatOnOutputs(set: SetRecord, { sets }: Outcome): string | undefined {
  const takers = [...sets.values()].filter(({ spec }) =>
    spec.dependsOn?.some((dependency) => dependency.config && namesOf(set).includes(dependency.set)),
  );
  if (takers.length === 0) return undefined;
  const names = takers.map(({ name }) => displayName(name)).join(", ");
  return `Where this changes the outputs of ${displayName(set.name)}, stacks of ${names} run with the new ones. This plan has today's.`;
}
