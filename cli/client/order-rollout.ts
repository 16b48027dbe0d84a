import { rolloutView } from "../../proto/views/objects.ts";
import type { GlobalFlags, WaitFlags } from "../flags.ts";
import { printData, type DataFormat } from "../output/data.ts";
import { describeRollout } from "../output/rollouts.ts";
import { writeLines } from "../output/terminal.ts";
import { actor } from "./actor.ts";
import { awaitRollout } from "./await-rollout.ts";
import { withHub } from "./hub.ts";

export type Verb = "start" | "pause" | "resume" | "approve" | "abort" | "undo";

export interface OrderFlags extends GlobalFlags, WaitFlags {
  revision?: number;
  region?: string[];
  customer?: string[];
  skipFailed?: boolean;
  output?: DataFormat;
}

/** As data it prints the rollout once: with `--wait`, as the wait left it. */
export async function orderRollout(verb: Verb, set: string, flags: OrderFlags): Promise<void> {
  const { revision, region: regions, customer: customers, skipFailed, output } = flags;
  await withHub(flags.context, async ({ fleet }) => {
    const ordered = await fleet[`${verb}Rollout`]({ set, actor: actor(), revision, regions, customers, skipFailed });
    if (!output) await writeLines([describeRollout(ordered)]);
    const { rollout, failure } = flags.wait
      ? await awaitRollout(fleet, ordered, { timeoutMs: flags.timeout, origin: "order" })
      : { rollout: ordered };
    if (output) await printData(output, rolloutView(rollout));
    if (failure) throw failure;
  });
}
