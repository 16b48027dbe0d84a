// The commands that start and stop runs, and clear the way for them.
import type { Command } from "commander";
import { FleetError } from "../lib/model/errors.ts";
import { countOf } from "../lib/model/text.ts";
import { AGENT_CALL_TIMEOUT_MS, withHub } from "./client/hub.ts";
import { addFilters, FILTERS, stackFilterOf, type FilterFlags } from "./filters.ts";
import { examples, idArgument, outputOption, timeoutOption, type GlobalFlags, type WaitFlags } from "./flags.ts";
import { printResult, type DataFormat } from "./output/data.ts";
import { canAsk, confirm, printNote } from "./output/terminal.ts";

interface RunFlags extends GlobalFlags {
  output?: DataFormat;
}

type ReconcileFlags = RunFlags & FilterFlags & WaitFlags & { all?: boolean; acceptChanges?: boolean };

export function registerRuns(program: Command): void {
  const reconcileCommand = program
    .command("reconcile")
    .description("Run stacks now, on their current intent, even if they are Ready or Stalled.")
    .argument("[ids...]", "only these stacks")
    .option("--all", "every stack of the fleet")
    .option("--accept-changes", "let the deletes and replacements that the stacks have stalled on go ahead")
    .option("--wait", "end when the stacks are Ready again, or one stalls")
    .addOption(timeoutOption().implies({ wait: true }))
    .addOption(outputOption("json", "yaml"));
  addFilters(reconcileCommand, { byPhase: true })
    .addHelpText(
      "after",
      examples(
        "stackfleet reconcile shop/acme/eu-west-1 --wait",
        "stackfleet reconcile --set shop --phase Stalled",
        "stackfleet reconcile --drifted --wait",
        "stackfleet reconcile shop/acme/eu-west-1 --accept-changes",
      ),
    )
    .action(reconcile);

  program
    .command("cancel")
    .description("Stop a stack's run. The stack stalls until it is changed or reconciled.")
    .addArgument(idArgument())
    .addOption(outputOption("json", "yaml"))
    .addHelpText("after", examples("stackfleet cancel shop/acme/eu-west-1"))
    .action(async (id: string, { context, output }: RunFlags) => {
      await withHub(context, ({ fleet }) => fleet.cancel({ id }, { timeoutMs: AGENT_CALL_TIMEOUT_MS }));
      await printResult(output, { id, cancelled: true }, `The run of ${id} has been stopped.`);
    });

  program
    .command("unlock")
    .description("Show a stack's lock, or its interrupted creates, and after a question clear them.")
    .addArgument(idArgument())
    .addOption(outputOption("json", "yaml"))
    .addHelpText(
      "after",
      examples("stackfleet unlock shop/acme/eu-west-1", "stackfleet unlock shop/acme/eu-west-1 --yes"),
    )
    .action(unlock);
}

async function reconcile(ids: string[], flags: ReconcileFlags): Promise<void> {
  // A script's empty variable must not run the whole fleet.
  if (ids.length === 0 && !flags.all && FILTERS.every((filter) => flags[filter] === undefined)) {
    throw new FleetError("invalid", "Name the stacks to run: by id, by a filter such as --set, or with --all.");
  }
  await withHub(flags.context, async ({ fleet }) => {
    const { stacks, scope } = await fleet.reconcile({
      filter: stackFilterOf(flags, ids),
      acceptChanges: flags.acceptChanges,
    });
    await printResult(flags.output, { stacks }, `${countOf(stacks, "stack")} to run`);
    if (!flags.wait || !scope) return;
    const { awaitScope } = await import("./client/await-scope.ts");
    await awaitScope(fleet, scope, { timeoutMs: flags.timeout, origin: "change" });
  });
}

async function unlock(id: string, { context, yes, output }: RunFlags): Promise<void> {
  await withHub(context, async ({ fleet }) => {
    const locksAfter = async (confirmed?: string): Promise<string> =>
      (await fleet.unlock({ id, confirmed }, { timeoutMs: AGENT_CALL_TIMEOUT_MS })).description;
    const lock = await locksAfter();
    if (lock === "") return printResult(output, { id, unlocked: false, lock: null }, `${id} is not locked.`);
    printNote(
      `${id} is locked: ${lock}\nUnlock only if no other Pulumi run on this stack is alive: two writers damage its state.`,
    );
    // Unlike a delete, the command alone does not say what goes: the holder is known only now.
    if (!yes && !canAsk()) throw new FleetError("invalid", "The lock stays. To remove it with no question, add --yes.");
    if (!yes && !(await confirm("Unlock?"))) throw new FleetError("failed", "Not confirmed. The lock stays.");
    const left = await locksAfter(lock);
    if (left !== "") throw new FleetError("failed", `${id} is still locked, and not as was shown:\n${left}`);
    await printResult(output, { id, unlocked: true, lock }, `${id} is unlocked.`);
  });
}
