import type { Command } from "commander";
import { actor } from "./client/actor.ts";
import { withHub } from "./client/hub.ts";
import { examples, outputOption, type GlobalFlags } from "./flags.ts";
import { printResult, type DataFormat } from "./output/data.ts";

interface FreezeFlags extends GlobalFlags {
  reason?: string;
  output?: DataFormat;
}

export function registerFreeze(program: Command): void {
  program
    .command("freeze")
    .description("Hold back the releases of every set. Runs in flight finish, and an undo still goes ahead.")
    .option("--reason <text>", "why, for whoever finds a rollout waiting")
    .addOption(outputOption("json", "yaml"))
    .addHelpText("after", examples('stackfleet freeze --reason "Incident 4711"'))
    .action((flags: FreezeFlags) => setFreeze(true, flags));

  program
    .command("unfreeze")
    .description("End the freeze, so that what it has held back goes on.")
    .addOption(outputOption("json", "yaml"))
    .addHelpText("after", examples("stackfleet unfreeze"))
    .action((flags: FreezeFlags) => setFreeze(false, flags));
}

async function setFreeze(frozen: boolean, { context, reason, output }: FreezeFlags): Promise<void> {
  await withHub(context, ({ fleet }) =>
    fleet.setFreeze({ frozen, actor: actor(), reason: reason?.trim() || undefined }),
  );
  const line = frozen ? 'The fleet is frozen, until "stackfleet unfreeze".' : "The fleet is not frozen.";
  await printResult(output, { frozen }, line);
}
