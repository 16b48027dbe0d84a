import { countOf } from "../../lib/model/text.ts";
import type { Applied, PreviewGroup, StackFilter, StackGroup } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { InputFlags } from "../flags.ts";
import type { LoadedManifest } from "../manifests/load.ts";
import { LiveBlock } from "../output/live-block.ts";
import { isTerminal, printNote } from "../output/terminal.ts";
import type { Hub } from "./hub.ts";
import { checkResponse, prepareRequests } from "./submit.ts";

export type WithIds<Group> = Group & { ids: string[] };

export interface Plan {
  objects: Applied[];
  stacks: WithIds<StackGroup>[];
  caveats: string[];
  previews: WithIds<PreviewGroup>[];
}

export async function readPlan(
  { fleet, blobs }: Hub,
  manifests: LoadedManifest[],
  flags: InputFlags,
  preview: StackFilter | undefined,
): Promise<Plan> {
  const requests = (await prepareRequests(blobs, manifests, flags)).map((apply) => ({ apply, preview }));
  const plan: Plan = { objects: [], stacks: [], caveats: [], previews: [] };
  const block = isTerminal(process.stderr) ? new LiveBlock(process.stderr) : undefined;
  let ids: string[] = [];
  for await (const { body } of fleet.plan(ReadableStream.from(requests))) {
    switch (body?.$case) {
      case "objects":
        plan.objects = checkResponse(body.value, manifests).applied;
        break;
      case "stacks":
        plan.stacks.push({ ...body.value, ids: (ids = []) });
        break;
      case "previews":
        plan.previews.push({ ...body.value, ids: (ids = []) });
        break;
      case "ids":
        ids.push(...body.value.ids);
        break;
      case "caveat":
        plan.caveats.push(body.value);
        break;
      case "previewing": {
        const { done, total } = body.value;
        if (block) block.draw(done < total ? [`Previewed ${done} of ${countOf(total, "stack")}`] : []);
        else if (done === 0 && total > 0) printNote(`Previewing ${countOf(total, "stack")}.`);
        break;
      }
      case undefined:
        break;
    }
  }
  return plan;
}
