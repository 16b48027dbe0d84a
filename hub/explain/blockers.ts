// What a release is waiting for, in one sentence, followed to its root.
import { formatDuration } from "../../lib/model/duration.ts";
import { countOf } from "../../lib/model/text.ts";
import { conditionOf, queuedSlot } from "../plan/condition.ts";
import { displayName } from "../plan/ids.ts";
import { slotsOf, type Stack } from "../plan/stack.ts";
import { isReachable } from "../rollout/presence.ts";
import {
  count,
  failedWave,
  failuresIn,
  holdsSlot,
  holdsWaveUp,
  inState,
  isDeferred,
  isHealthy,
  isOffline,
  releasesOf,
  type Group,
  type Release,
  type Situation,
  type Wave,
} from "../rollout/standing.ts";
import { stepOf, type Step } from "../rollout/step.ts";
import { readSituationOf } from "../store/situation.ts";
import { groupRange } from "../store/slots.ts";
import { stacks } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import { readLiveStack } from "../store/subjects.ts";

/** Stacks on different revisions can wait for each other. */
const MAX_DEPTH = 5;

interface Inquiry {
  store: Store;
  situation: Situation;
  release: Release;
  depth: number;
}

export async function describeStep(store: Store, situation: Situation, release: Release, step: Step): Promise<string> {
  return sentence(await clauseOf({ store, situation, release, depth: 0 }, step));
}

export async function describeFailure(
  store: Store,
  situation: Situation,
  release: Release,
): Promise<string | undefined> {
  const wave = failedWave(release);
  return wave && describeStep(store, situation, release, { kind: "failed", wave });
}

/** For a rollout that has ended with stacks left behind. */
export async function describeLeftovers(
  store: Store,
  situation: Situation,
  release: Release,
): Promise<string | undefined> {
  const all = { groups: release.waves.flatMap(({ groups }) => groups) };
  const kinds: [string, number][] = [
    ["failed", count(all, inState("stopped", "blocked"))],
    ["offline", count(all, isOffline)],
    ["outside a window", count(all, inState("closed"))],
    ["pinned", count(all, inState("pinned"))],
    ["catching up", count(all, holdsWaveUp)],
  ];
  const left = kinds.filter(([, number]) => number > 0).map(([kind, number]) => `${number} ${kind}`);
  if (left.length === 0) return undefined;
  const failure = await describeFailure(store, situation, release);
  const stop =
    failure === undefined
      ? release.rollout?.isPaused
        ? " Catching up is paused."
        : ""
      : ` Catching up has stopped. ${failure}`;
  return `Stacks left: ${left.join(", ")}.${stop}`;
}

async function clauseOf(inquiry: Inquiry, step: Step): Promise<string> {
  const { situation, release } = inquiry;
  const command = (verb: string): string => `"stackfleet rollout ${verb} ${displayName(situation.set.name)}"`;
  switch (step.kind) {
    case "planning":
      return "waiting for the hub to put the stacks into waves";
    case "finished":
    case "pass":
      return "waiting for the hub to take the next step";
    case "paused": {
      const by = release.rollout?.events.findLast(({ action }) => action === "paused")?.by ?? "";
      return `paused by ${by}, until ${command("resume")}`;
    }
    case "approval":
      return `waiting for approval of wave ${step.wave.name}, by ${command("approve")}`;
    case "failed":
      return failureClause(inquiry, step.wave, command("resume"));
    case "mending": {
      const groups = step.wave.groups.filter(({ trouble }) => trouble === "mending");
      return `waiting for ${countOf(count({ groups }), "stack")} that failed in wave ${step.wave.name} to recover: ${await rootOf(inquiry, groups)}`;
    }
    case "work": {
      const groups = step.wave.groups.filter(holdsWaveUp);
      return `waiting for ${countOf(count({ groups }), "stack")} in wave ${step.wave.name}: ${await rootOf(inquiry, groups)}`;
    }
    case "deferred": {
      const waits = release.rollout?.policy.whenOffline === "wait" && count(step.wave, isOffline) > 0;
      const groups = step.wave.groups.filter((group) =>
        waits ? isOffline(group) : isDeferred(group) && group.state !== "pinned",
      );
      const why = waits
        ? ", since whenOffline is wait"
        : release.rollout?.isProved
          ? ""
          : ", since no wave has proved the revision yet";
      const awaited = why === "" ? groups.filter(inState("closed")) : groups;
      return `waiting for wave ${step.wave.name}${why}: ${await rootOf(inquiry, awaited)}`;
    }
    case "soak": {
      if (!step.isBlind)
        return `soaking wave ${step.wave.name} for another ${formatDuration(step.endsAtMs - situation.nowMs)}`;
      const unheard = step.wave.groups.find((group) => isHealthy(group) && group.presence !== "connected");
      const unseen = `whether ${countOf(situation.counts.unseen(release.id, step.wave.name), "stack")} with the reason AwaitingHealth stayed healthy`;
      return `waiting to hear ${unheard ? `from cluster ${unheard.cluster}` : unseen}, to end the soak of wave ${step.wave.name}`;
    }
  }
}

async function failureClause(inquiry: Inquiry, wave: Wave, resume: string): Promise<string> {
  const failed = wave.groups.filter(({ trouble, state }) => trouble === "failed" && state !== "pinned");
  const example = await exampleOf(inquiry, failed);
  const failures = failuresIn(wave);
  if (!example) {
    const fate = `${failures === 1 ? "has" : "have"} since been pinned, retired, deleted or superseded`;
    return `in wave ${wave.name}, ${countOf(failures, "stack")} failed and ${fate}, which ${resume} goes past`;
  }
  const { phase, reason = "", message = "" } = conditionOf(example);
  const others = failures > 1 ? ` and ${failures - 1} more` : "";
  return `in wave ${wave.name}, ${example.id}${others} ${phase === "Stalled" ? "stalled" : "failed"} (${reason}): ${firstLine(message)}`;
}

/** What holds these groups up. That which will not pass by itself comes first. */
async function rootOf(inquiry: Inquiry, groups: Group[]): Promise<string> {
  const { situation, release } = inquiry;
  const { freeze } = situation;
  if (freeze && !release.rollout?.isUndo && groups.some(inState("pending", "requeued")))
    return `${freeze.by} has frozen the fleet${freeze.reason === undefined ? "" : ` (${firstLine(freeze.reason)})`}`;
  const silent = groups.find(({ presence, state }) => !isReachable(presence) && state !== "closed");
  if (silent) return `cluster ${silent.cluster} is not connected`;
  for (const test of [
    inState("retrying"),
    holdsSlot,
    inState("ready", "stopped", "blocked"),
    inState("waiting"),
    inState("closed"),
  ]) {
    const example = await exampleOf(inquiry, groups.filter(test));
    if (example) return stackClause(inquiry, example);
  }
  // The room may be taken by another release of the lane, or by a superseded run in a silent cluster.
  const alike = releasesOf(situation).flatMap(({ lane, waves }) => (lane === release.lane ? waves : []));
  const holders = alike
    .flatMap((wave) => (wave.name === groups[0]?.wave ? wave.groups : []))
    .filter(inState("running", "retrying", "requeued"));
  const unheard = holders.find(({ presence }) => !isReachable(presence));
  if (unheard) return `a run on cluster ${unheard.cluster}, which is not connected, has the wave's room`;
  const holder = await exampleOf(inquiry, holders);
  return holder ? stackClause(inquiry, holder) : "the hub is about to release them";
}

async function stackClause(inquiry: Inquiry, stack: Stack): Promise<string> {
  const slots = slotsOf(stack);
  const closedUntilMs = slots.find((slot) => slot.closedUntilMs)?.closedUntilMs;
  if (closedUntilMs !== undefined)
    return `${stack.id} is outside its windows until ${new Date(closedUntilMs).toISOString()}`;
  const awaited = slots.find(({ refusal }) => refusal?.reason === "AwaitingDependency")?.refusal?.awaited;
  const upstream =
    awaited === undefined || inquiry.depth >= MAX_DEPTH ? undefined : await readLiveStack(inquiry.store, awaited);
  if (upstream)
    return `${stack.id} depends on ${upstream.value.id}, and ${await upstreamClause(inquiry, upstream.value)}`;
  const { phase, reason, message } = conditionOf(stack);
  return `${stack.id} is ${phase}${reason ? ` (${[reason, message && firstLine(message)].filter(Boolean).join(": ")})` : ""}`;
}

async function upstreamClause({ store, depth }: Inquiry, stack: Stack): Promise<string> {
  const situation = await readSituationOf(store, stack.set);
  const slot = queuedSlot(stack);
  const lane = slot === stack.slots.rollout ? "rollout" : "inputs";
  const release = situation && releasesOf(situation).find((each) => each.lane === lane && each.id === slot?.release);
  if (!situation) return "that is being deleted";
  const inquiry = { store, situation, release: release ?? { lane, id: 0, waves: [] }, depth: depth + 1 };
  if (!slot || slot.closedUntilMs !== undefined) return stackClause(inquiry, stack);
  if (!release?.rollout || release.rollout.end) return "a change to that is waiting for its turn";
  const step = stepOf(situation, release, release.rollout);
  return `the rollout of set ${displayName(stack.set)} is ${step.kind === "failed" ? "paused: " : ""}${await clauseOf(inquiry, step)}`;
}

async function exampleOf({ store, situation }: Inquiry, [group]: Group[]): Promise<Stack | undefined> {
  return group && (await store.find(stacks, "slot", groupRange(situation.set.name, group), 1))[0]?.value;
}

function firstLine(text: string): string {
  return (text.split("\n")[0] ?? "").replace(/[.:]$/, "");
}

function sentence(clause: string): string {
  return `${clause.charAt(0).toUpperCase()}${clause.slice(1)}.`;
}
