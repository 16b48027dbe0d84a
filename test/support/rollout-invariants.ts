// Checks each commit to a simulated world against the design's invariants. It works from the stored documents and the
// agents' own knowledge, and shares no code with the decisions that it checks.
import assert from "node:assert/strict";
import type { Slot, Stack } from "../../hub/plan/stack.ts";
import type { Rollout } from "../../hub/rollout/state.ts";
import { parseDurationMs } from "../../lib/model/duration.ts";
import type { RolloutPolicy } from "../../lib/model/rollout-policy.ts";
import { nextOpening } from "../../lib/model/windows.ts";
import type { RolloutWorld } from "./rollout-world.ts";

type Lane = "rollout" | "inputs";

export function watchInvariants(world: RolloutWorld, set: string) {
  const ofSet = () => world.stacks.filter((stack) => stack.set === set);
  let [stacks, rollouts] = [ofSet(), world.progressOf(set)?.rollouts ?? []];
  /** By uid: since when the hub has known it to be healthy in its rollout. */
  const healthySince = new Map<string, number>();
  /** The stacks that have been pinned, retired or taken out of an undo or a catching up, and so may have to find their way back by themselves. */
  const astray = new Set<string>();
  const violations: unknown[] = [];

  const check = (now: Stack[], rolloutsNow: Rollout[]) => {
    const policy = JSON.parse(world.redis.hash("fleet:doc:set").get(set)?.slice(12) ?? "{}") as {
      spec?: { rollout?: RolloutPolicy };
    };
    for (const after of now.filter((stack) => !stacks.includes(stack))) {
      const before = stacks.find(({ uid }) => uid === after.uid);
      const turn = after.slots.rollout;
      const waves = rolloutsNow.find(({ id, isWithdrawn }) => id === turn?.release && !isWithdrawn)?.waves;
      assert.ok(waves?.includes(turn!.wave) ?? true, `invariant 9: ${after.id} waits in a wave that never comes`);
      const last = before?.slots.rollout;
      const hasEnded = rollouts.some(
        ({ id, end, isUndo }) => id === last?.release && (isUndo ?? end?.state === "Succeeded"),
      );
      const isOwed =
        hasEnded && last?.state !== "ready" && after.slots.rollout && after.slots.rollout.release !== last?.release;
      if (after.pinnedRevision !== undefined || after.lifecycle !== "active" || isOwed) astray.add(after.uid);
      const isUndoOver = ({ id }: { id: number }) => !rollouts.some((each) => each.id === id && !each.end);
      const undone = world
        .progressOf(set)
        ?.rolledBack?.filter(isUndoOver)
        .flatMap(({ revisions }) => revisions);
      if (undone?.includes(before?.released?.revision ?? 0)) astray.add(after.uid);
      if (before?.released && before.released.revision !== after.released?.revision && !astray.has(after.uid))
        assert.equal(
          before.slots.rollout?.revision,
          after.released?.revision,
          `${after.id} changed its revision in no rollout`,
        );
      if (isHealthyIn(after) && !(before && isHealthyIn(before))) {
        assert.equal(outcomeOf(after), "healthy", `invariant 4: ${after.id} passed on no report of its exact intent`);
        // A job may have decided already to pass the wave without a failed stack that recovers just then.
        const mayBeOverlooked = world.jobs > 0 && before?.slots.rollout?.hasFailed;
        healthySince.set(after.uid, mayBeOverlooked ? 0 : world.redis.nowMs);
      }
      if (after.released?.serial === before?.released?.serial) continue;
      assert.ok(before, `${after.id} was released with no turn`);
      const lane =
        before.slots.rollout?.state === "pending" && after.slots.rollout?.state !== "pending" ? "rollout" : "inputs";
      const slot = before.slots[lane];
      assert.equal(slot?.state, "pending", `${after.id} was released with no turn`);
      assert.equal(after.released?.revision, after.pinnedRevision ?? slot.revision, `${after.id} is pinned`);
      const rollout = lane === "rollout" ? rollouts.find(({ id }) => id === slot.release) : undefined;
      assert.ok(
        slot.isUrgent ?? world.redis.hash("fleet:doc:freeze").size === 0,
        `${after.id} was released in a freeze`,
      );
      const isChange = before.released && before.released.digest !== after.released.digest && !slot.isUrgent;
      const { nowMs } = world.redis;
      if (isChange)
        assert.equal(
          nextOpening([policy.spec?.rollout?.windows], after.region, nowMs),
          nowMs,
          `${after.id} was changed outside its window`,
        );
      if (lane === "rollout") checkRolloutTurn(after.id, slot, rollout, stacks);
      if (!slot.wave.startsWith("("))
        checkConcurrency(lane, slot, rollout?.policy ?? policy.spec?.rollout ?? {}, now, rollout);
    }
    for (const after of rolloutsNow) {
      const passed = after.waves?.slice(rollouts.find(({ id }) => id === after.id)?.passed ?? 0, after.passed) ?? [];
      for (const wave of passed)
        checkPass(after, wave, inWave(now, "rollout", after.id, wave), healthySince, world.redis.nowMs);
    }
  };

  world.redis.afterCommit = () => {
    const [now, rolloutsNow] = [ofSet(), world.progressOf(set)?.rollouts ?? []];
    // A throw from here would read as a fault of Redis, which the hub rides out.
    try {
      check(now, rolloutsNow);
    } catch (error) {
      violations.push(error);
    }
    [stacks, rollouts] = [now, rolloutsNow];
  };
  return () => {
    if (violations.length > 0) throw violations[0];
  };
}

function settingOf<Key extends "maxConcurrent" | "maxFailures" | "soak">(
  policy: RolloutPolicy,
  wave: string,
  key: Key,
) {
  return policy.waves?.find(({ name }) => name === wave)?.[key] ?? policy[key];
}

function amount(setting: number | string, size: number) {
  return typeof setting === "number" ? setting : Math.floor((size * parseFloat(setting)) / 100);
}

function inWave(stacks: Stack[], lane: Lane, release: number, wave: string) {
  return stacks.filter(({ slots }) => slots[lane]?.release === release && slots[lane].wave === wave);
}

function isHealthyIn({ slots: { rollout } }: Stack) {
  return rollout?.state === "ready" && !rollout.hasFailed;
}

function outcomeOf({ released, report, deadline }: Stack) {
  const isCurrent = report?.serial === released?.serial && report?.digest === released?.digest;
  if (isCurrent && report?.phase === "Ready" && report.health?.state === "healthy") return "healthy";
  const isLate = deadline?.isMissed && deadline.serial === released?.serial;
  return (isLate ?? (isCurrent && (report?.phase === "Stalled" || report?.health?.state === "unhealthy")))
    ? "failed"
    : "open";
}

function checkRolloutTurn(id: string, slot: Slot, rollout: Rollout | undefined, stacks: Stack[]) {
  assert.ok(
    rollout?.waves && !rollout.isPaused && !rollout.isWithdrawn,
    `${id} was released by a rollout that has stopped`,
  );
  assert.ok(rollout.waves.indexOf(slot.wave) <= rollout.passed, `${id} was released before its wave`);
  const needsApproval = rollout.policy.waves?.some(({ name, approval }) => name === slot.wave && approval);
  const isApproved = rollout.events.some(({ action, wave }) => action === "approved" && wave === slot.wave);
  assert.ok(!needsApproval || isApproved, `${id} was released with no approval`);
  for (const wave of slot.hasFailed ? [] : rollout.waves) {
    const members = inWave(stacks, "rollout", rollout.id, wave);
    const failed = members.filter((stack) => {
      const { state, hasFailed } = stack.slots.rollout!;
      return state === "ready"
        ? hasFailed && !rollout.end
        : (hasFailed ?? (state === "released" && outcomeOf(stack) === "failed"));
    });
    const dropouts = rollout.dropouts?.[wave] ?? 0;
    const budget =
      amount(settingOf(rollout.policy, wave, "maxFailures") ?? 0, members.length + dropouts) +
      (rollout.tolerated?.[wave] ?? 0);
    assert.ok(failed.length + dropouts <= budget, `invariant 5: ${id} was released with wave ${wave} over its budget`);
  }
}

function checkConcurrency(
  lane: Lane,
  { release, wave }: Slot,
  policy: RolloutPolicy,
  stacks: Stack[],
  rollout?: Rollout,
) {
  const members = rollout
    ? inWave(stacks, lane, release, wave)
    : stacks.filter(({ slots }) => slots.inputs?.wave === wave);
  const size = rollout
    ? members.length + (rollout.dropouts?.[wave] ?? 0)
    : stacks.filter((stack) => stack.wave === wave).length;
  const busy = members.filter(
    (stack) => stack.slots[lane]!.state === "released" && !stack.slots[lane]!.refusal && outcomeOf(stack) === "open",
  );
  const limit = Math.max(1, amount(settingOf(policy, wave, "maxConcurrent") ?? Infinity, size));
  assert.ok(busy.length <= limit, `invariant 5: ${busy.length} stacks of wave ${wave} are released at once`);
}

function checkPass(rollout: Rollout, wave: string, members: Stack[], healthySince: Map<string, number>, nowMs: number) {
  const soakMs = parseDurationMs(String(settingOf(rollout.policy, wave, "soak") ?? 0))!;
  for (const stack of members) {
    const { state, isLate } = stack.slots.rollout!;
    assert.ok(
      state !== "released" || outcomeOf(stack) === "failed" || stack.slots.rollout!.refusal,
      `wave ${wave} passed while ${stack.id} ran`,
    );
    if (isHealthyIn(stack) && !isLate)
      assert.ok(nowMs - healthySince.get(stack.uid)! >= soakMs, `wave ${wave} passed before ${stack.id} had soaked`);
  }
}
