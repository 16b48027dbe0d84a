import type * as api from "../../proto/gen/stackfleet/v1/fleet.ts";
import { conditionOf } from "../plan/condition.ts";
import { nextStep, waveState, type Release } from "../rollout/waves.ts";
import { progress } from "../store/collections.ts";
import { readReleases, slotField, stacks } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";

/** The latest rollout of each of these sets that has one. */
export async function rolloutViews(store: Store, sets: string[]): Promise<api.Rollout[]> {
  const views = [...(await store.getMany(progress, sets))].map(
    async ([
      set,
      {
        value: { rollout },
      },
    ]): Promise<api.Rollout[]> => {
      if (!rollout) return [];
      const found = (await readReleases(store, set)).find(
        ({ lane, id }) => lane === "rollout" && id === rollout.release,
      );
      const release = found ?? { lane: "rollout", id: rollout.release, waves: [] };
      const step = nextStep(release);
      const isFinished = rollout.waves !== undefined && step.kind === "finished";
      const waves = release.waves.map((wave) => {
        const { name, pending, released, ready, failed } = wave;
        return { name, state: waveState(wave), total: pending + released + ready + failed, ready, failed, deferred: 0 };
      });
      const { revision, startedAt, finishedAt } = rollout;
      const state = isFinished ? "Succeeded" : step.kind === "paused" ? "Paused" : "Progressing";
      return [{ set, revision, state, blockedBy: await blockerOf(store, set, release), waves, startedAt, finishedAt }];
    },
  );
  return (await Promise.all(views)).flat();
}

/** What a release is waiting for, in a sentence. */
export async function blockerOf(store: Store, set: string, release: Release): Promise<string | undefined> {
  const step = nextStep(release);
  if (step.kind === "finished") return undefined;
  const { name, pending, released, failed } = step.wave;
  if (step.kind !== "paused")
    return `Waiting for ${pending + released} ${pending + released === 1 ? "stack" : "stacks"} in wave ${name}.`;
  const [example] = await store.find(
    stacks,
    "slot",
    { is: `${set}/${slotField(release.lane, release.id, name, "failed")}` },
    1,
  );
  if (!example) {
    const id = (await store.get(progress, set))?.value.rollout?.halt?.id ?? "a stack";
    return `In wave ${name}, ${id} stalled and has since been retired or deleted. A new revision starts again.`;
  }
  const { reason = "", message = "" } = conditionOf(example.value);
  const others = failed > 1 ? ` and ${failed - 1} more` : "";
  return `In wave ${name}, ${example.value.id}${others} stalled (${reason}): ${message.split("\n")[0] ?? ""}`;
}
