// The measurements that are made on a fleet which is deployed.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { STEADY_AFTER_MS } from "../../../agent/link/hub-link.ts";
import { RETRY } from "../../../agent/link/identity-keeper.ts";
import { connections } from "../../../hub/store/clusters.ts";
import { customerMarks } from "../../../hub/store/notices.ts";
import { HEARTBEAT_MS } from "../../../hub/sync/connections.ts";
import { eventually } from "../../support/poll.ts";
import { secondsOf } from "../harness/bench.ts";
import { requestsOf, type BenchFleet } from "./bench-fleet.ts";

const CALL_GAP_MS = 25;

export async function repeated<Result>(times: number, measure: (index: number) => Promise<Result>) {
  const results: Result[] = [];
  for (let index = 0; index < times; index++) results.push(await measure(index));
  return results;
}

/** As `stackfleet plan` asks, for a new image. */
export function plan(fleet: BenchFleet) {
  return fleet.timed("plan", async () => {
    const requests = [...requestsOf([fleet.nextSet()])].map((apply) => ({ apply }));
    let stacks = 0;
    for await (const { body } of fleet.api.plan(ReadableStream.from(requests)))
      if (body?.$case === "ids") stacks += body.value.ids.length;
    assert.equal(stacks, fleet.size.stacks);
  });
}

/** Milliseconds from the apply until the hub has both of the customer's stacks as Ready. */
export async function changeCustomer(fleet: BenchFleet, index: number) {
  return 1000 * (await secondsOf(() => fleet.deploy([fleet.customer(index, "paid")], 2)));
}

/** Milliseconds for each of the two calls, which take turns for as long as a rollout lasts. */
export async function callsDuringRollout(fleet: BenchFleet) {
  const calls = { status: () => fleet.api.getStatus({}), nothing: () => fleet.access.getIdentity({}) };
  const taken = { status: [] as number[], nothing: [] as number[] };
  const rollout = { isOver: false };
  const ask = async () => {
    while (!rollout.isOver)
      for (const name of ["status", "nothing"] as const) {
        taken[name].push(1000 * (await secondsOf(calls[name])));
        await setTimeout(CALL_GAP_MS);
      }
  };
  await Promise.all([fleet.rollOut("status").finally(() => (rollout.isOver = true)), ask()]);
  return taken;
}

/** Creation is not over for the hub before this. */
export function untilAnnounced(fleet: BenchFleet) {
  const isAnnounced = async () => assert.equal(await fleet.store.size(customerMarks), 0);
  return eventually(isAnnounced, { timeoutMs: 300_000, intervalMs: 500 });
}

/** What a second costs, in each of several periods of heartbeats. */
export async function idle(fleet: BenchFleet, periods: number) {
  await untilAnnounced(fleet);
  // The first heartbeat after a change gets a new memo.
  await Promise.all([setTimeout(HEARTBEAT_MS), fleet.agents.call("untilDirected", fleet.size.clusters)]);
  return repeated(periods, () => idlePeriod(fleet));
}

async function idlePeriod(fleet: BenchFleet) {
  const read = async () => ({
    bytes: await fleet.agents.call("bytes"),
    commands: await fleet.redisInfo("total_commands_processed"),
  });
  const before = await read();
  const { seconds, cpu } = await fleet.timed("idle", () => setTimeout(HEARTBEAT_MS));
  const after = await read();
  assert.ok(after.bytes > before.bytes, "No traffic was seen.");
  return {
    bytes: (after.bytes - before.bytes) / seconds,
    commands: (after.commands - before.commands) / seconds,
    hubPercent: (100 * cpu.hub) / seconds,
  };
}

/** From SIGKILL until a new hub has found every agent's checksum equal to its own. */
export async function restartHub(fleet: BenchFleet) {
  // An agent's pauses start afresh only after a connection that has lasted.
  await setTimeout(STEADY_AFTER_MS);
  const links = await fleet.store.values(connections);
  const isInSync = async () => {
    for (const [cluster, { number, hasAllStacks }] of await fleet.store.values(connections))
      assert.ok(hasAllStacks && number > links.get(cluster)!.number);
  };
  const awaySeconds = await secondsOf(async () => {
    await fleet.hubs[0]!.kill();
    await fleet.startHub(0);
  });
  const { seconds, cpu } = await fleet.timed("restart", async () => {
    await fleet.agents.call("untilConnected");
    await eventually(isInSync, { timeoutMs: 120_000, intervalMs: 50 });
  });
  return { seconds: awaySeconds + seconds, cpu, awaySeconds, jitterSeconds: longestPauseMs(1000 * awaySeconds) / 1000 };
}

/** The assignments and reports that are sent during `work`, and until each agent's next heartbeat. */
export async function countMessages(fleet: BenchFleet, work: () => Promise<unknown>) {
  const before = await fleet.agents.call("counts");
  await work();
  await setTimeout(HEARTBEAT_MS);
  const after = await fleet.agents.call("counts");
  return after.assignments - before.assignments + after.reports - before.reports;
}

/** The longest that an agent can be waiting when a hub is back. Each pause is at least half of its ceiling. */
function longestPauseMs(awayMs: number) {
  let ceilingMs = RETRY.firstMs;
  for (let triedAtMs = ceilingMs / 2; triedAtMs < awayMs; triedAtMs += ceilingMs / 2)
    ceilingMs = Math.min(RETRY.maxMs, 2 * ceilingMs);
  return ceilingMs;
}
