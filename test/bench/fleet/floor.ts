// The least that a fleet's traffic can cost: the same messages and certificates, with none of the product's logic.
import assert from "node:assert/strict";
import path from "node:path";
import { issueServerCredentials } from "../../../hub/auth/authority.ts";
import { eventually } from "../../support/poll.ts";
import type { BenchFleet } from "./bench-fleet.ts";
import type { FloorAgents } from "./floor-agents-main.ts";
import type { FloorHub } from "./floor-hub-main.ts";
import { timed } from "./timing.ts";

export const FLOOR = "the floor";

export type Floor = Awaited<ReturnType<typeof startFloor>>;

/** It has processes and a Redis of its own, which end with the fleet. */
export async function startFloor(fleet: BenchFleet) {
  const redis = await fleet.startRedis("floor-redis");
  const hub = fleet.spawn<FloorHub>([path.join(import.meta.dirname, "floor-hub-main.ts")]);
  const agents = fleet.spawn<FloorAgents>([path.join(import.meta.dirname, "floor-agents-main.ts")]);
  const port = await hub.call("listen", redis.url, fleet.ca.certificate, await issueServerCredentials(fleet.ca));
  const measure = (work: () => Promise<unknown>) =>
    fleet.whileFrozen(() => timed({ hubs: [hub], redis, agents }, undefined, work));

  return {
    /** All agents at once, each until it has an answer to its first message. */
    async connect() {
      await agents.call("disconnect");
      await eventually(async () => assert.equal(await hub.call("connections"), 0));
      return measure(() => agents.call("connect", port, fleet.identities));
    },

    /** With copies of an assignment and a report that the fleet has exchanged. */
    async rollOut() {
      const { stacks } = fleet.size;
      const { assignment, report } = await fleet.agents.call("sample");
      await Promise.all([agents.call("answerWith", report), redis.client.del("assignments", "reports")]);
      const timing = await measure(() => hub.call("rollOut", assignment, stacks));
      assert.equal(await redis.client.hlen("reports"), stacks);
      return timing;
    },
  };
}
