import type { Command } from "commander";
import { withHub } from "./client/hub.ts";
import { examples, outputOption, timeoutOption, type GlobalFlags, type WaitFlags } from "./flags.ts";
import { printResult, type DataFormat } from "./output/data.ts";
import { namesOption, revisionOption, setArgument } from "./rollout-flags.ts";

interface PinFlags extends GlobalFlags, WaitFlags {
  customer?: string[];
  region?: string[];
  cluster?: string[];
  revision?: number;
  output?: DataFormat;
}

export function registerPins(program: Command): void {
  pinCommand(program, "pin")
    .description("Hold stacks at their revision, or move them to another and hold them there.")
    .addOption(revisionOption("move them to this revision now, past the waves and gates"))
    .addHelpText(
      "after",
      examples(
        "stackfleet pin shop --customer acme",
        "stackfleet pin shop --customer acme --region eu-west-1 --revision 5 --wait",
        "stackfleet pin baseline --cluster eu1",
      ),
    );
  pinCommand(program, "unpin")
    .description("Let pinned stacks follow their set's rollouts again.")
    .addHelpText("after", examples("stackfleet unpin shop --customer acme --wait"));
}

function pinCommand(program: Command, verb: "pin" | "unpin"): Command {
  return program
    .command(verb)
    .addArgument(setArgument())
    .addOption(namesOption("customer"))
    .addOption(namesOption("region"))
    .addOption(namesOption("cluster"))
    .option("--wait", "end when the stacks are Ready, or one stalls")
    .addOption(timeoutOption().implies({ wait: true }))
    .addOption(outputOption("json", "yaml"))
    .action((set: string, flags: PinFlags) => changePins(verb, set, flags));
}

async function changePins(verb: "pin" | "unpin", set: string, flags: PinFlags): Promise<void> {
  const { customer: customers, region: regions, cluster: clusters, revision } = flags;
  await withHub(flags.context, async ({ fleet }) => {
    const { ids, scope } = await fleet[verb]({ set, customers, regions, clusters, revision });
    const done = verb === "unpin" ? "unpinned" : `pinned${revision === undefined ? "" : ` at revision ${revision}`}`;
    const lines = ids.map((id) => `${id} ${done}`).join("\n");
    await printResult(flags.output, { stacks: ids }, lines || "None of these stacks is pinned.");
    if (!flags.wait || !scope || ids.length === 0) return;
    const { awaitScope } = await import("./client/await-scope.ts");
    await awaitScope(fleet, scope, { timeoutMs: flags.timeout, origin: "change" });
  });
}
