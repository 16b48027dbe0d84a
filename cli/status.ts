import type { Command } from "commander";
import type { StatusFlags } from "./client/show-status.ts";
import { withHub } from "./client/hub.ts";
import { addFilters, stackFilterOf, type FilterFlags } from "./filters.ts";
import { examples, outputOption, timeoutOption, watchOption, type GlobalFlags, type WaitFlags } from "./flags.ts";

export function registerStatus(program: Command): void {
  const status = program
    .command("status")
    .description("Show counts per region, the rollouts under way, and what needs attention.")
    .addOption(outputOption("json", "yaml", "wide"))
    .addOption(watchOption());
  addFilters(status, { byPhase: true })
    .addHelpText("after", examples("stackfleet status", "stackfleet status --set shop --watch"))
    .action(async (flags: StatusFlags) => (await import("./client/show-status.ts")).showStatus(flags));

  const wait = program
    .command("wait")
    .description("Wait until the stacks that match are Ready on their current intent.")
    .argument("[ids...]", "only these stacks")
    .addOption(timeoutOption());
  addFilters(wait, { byPhase: false })
    .addHelpText(
      "after",
      examples("stackfleet wait --customer acme --timeout 10m", "stackfleet wait shop/acme/eu-west-1"),
    )
    .action(waitForStacks);
}

async function waitForStacks(ids: string[], flags: GlobalFlags & FilterFlags & WaitFlags): Promise<void> {
  const { awaitScope } = await import("./client/await-scope.ts");
  const scope = { filters: [stackFilterOf(flags, ids)], deletion: false, touchedSince: 0, sets: [], unpinned: [] };
  await withHub(flags.context, ({ fleet }) =>
    awaitScope(fleet, scope, { timeoutMs: flags.timeout, origin: "filters" }),
  );
}
