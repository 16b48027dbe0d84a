import type { Command } from "commander";
import type { OrderFlags, Verb } from "./client/order-rollout.ts";
import type { HistoryFlags, RolloutStatusFlags } from "./client/show-rollout.ts";
import { examples, outputOption, timeoutOption, watchOption } from "./flags.ts";
import {
  guardOption,
  namesOption,
  readCounter,
  regionGlobsOption,
  revisionOption,
  setArgument,
} from "./rollout-flags.ts";

export function registerRollout(program: Command): void {
  const rollout = program.command("rollout").description("Start, follow, steer and undo the rollouts of a set.");

  waiting(order(rollout, "start", "Release a revision to all or part of the set, through its waves and gates."))
    .addOption(revisionOption("the revision to release; by default the newest"))
    .addOption(regionGlobsOption())
    .addOption(namesOption("customer"))
    .addHelpText(
      "after",
      examples(
        "stackfleet rollout start shop --region eu-west-1 --wait",
        "stackfleet rollout start shop --revision 4 --region 'us-*'",
      ),
    );

  waiting(rollout.command("status").description("Show a rollout's waves, and what it is waiting for."))
    .addArgument(setArgument())
    .option("--id <number>", "the rollout, from the history; by default the newest under way, or the last", readCounter)
    .addOption(watchOption())
    .addOption(outputOption("json", "yaml", "wide"))
    .addHelpText(
      "after",
      examples("stackfleet rollout status shop --watch", "stackfleet rollout status shop --wait --timeout 2h"),
    )
    .action(async (set: string, flags: RolloutStatusFlags) =>
      (await import("./client/show-rollout.ts")).showRollout(set, flags),
    );

  order(rollout, "pause", "Release nothing more until resumed. Runs in flight finish.")
    .addOption(guardOption())
    .addHelpText("after", examples("stackfleet rollout pause shop"));

  waiting(order(rollout, "resume", "Go on after a pause, and run the stacks that have failed again."))
    .option("--skip-failed", "go on past the stacks that have failed, and leave them as they are")
    .addOption(guardOption())
    .addHelpText(
      "after",
      examples("stackfleet rollout resume shop --wait", "stackfleet rollout resume shop --skip-failed"),
    );

  waiting(order(rollout, "approve", "Let the wave that is waiting for approval begin."))
    .addOption(guardOption())
    .addHelpText("after", examples("stackfleet rollout approve shop --revision 4 --wait"));

  order(rollout, "abort", "End the rollout where it stands. Runs in flight finish, and nothing is taken back.")
    .addOption(guardOption())
    .addHelpText("after", examples("stackfleet rollout abort shop"));

  waiting(
    order(rollout, "undo", "Return the stacks on the revision last started to the one they had, last wave first."),
  )
    .addOption(regionGlobsOption())
    .addOption(guardOption())
    .addHelpText(
      "after",
      examples("stackfleet rollout undo shop --wait", "stackfleet rollout undo shop --revision 4 --region eu-west-1"),
    );

  rollout
    .command("history")
    .description("List the set's rollouts and undos, the newest first.")
    .addArgument(setArgument())
    .addOption(outputOption("json", "yaml", "wide"))
    .addHelpText("after", examples("stackfleet rollout history shop"))
    .action(async (set: string, flags: HistoryFlags) =>
      (await import("./client/show-rollout.ts")).showHistory(set, flags),
    );
}

function order(rollout: Command, verb: Verb, description: string): Command {
  return rollout
    .command(verb)
    .description(description)
    .addArgument(setArgument())
    .addOption(outputOption("json", "yaml"))
    .action(async (set: string, flags: OrderFlags) =>
      (await import("./client/order-rollout.ts")).orderRollout(verb, set, flags),
    );
}

function waiting(command: Command): Command {
  return command
    .option("--wait", "end when the rollout has ended, has failed, or needs an approval")
    .addOption(timeoutOption().implies({ wait: true }));
}
