import type { Command } from "commander";
import { FleetError } from "../lib/model/errors.ts";
import { withHub } from "./client/hub.ts";
import { selectorOption } from "./filters.ts";
import {
  addInputFlags,
  examples,
  outputOption,
  timeoutOption,
  type GlobalFlags,
  type InputFlags,
  type WaitFlags,
} from "./flags.ts";
import { describeApplied, nameOf, noteNotStarted } from "./output/applied.ts";
import { printResult, type DataFormat } from "./output/data.ts";
import { printNote, printWarning } from "./output/terminal.ts";
import { registerPlan } from "./plan.ts";

interface ApplyFlags extends GlobalFlags, InputFlags, WaitFlags {
  output?: DataFormat;
}

export function registerApply(program: Command): void {
  const command = program
    .command("apply")
    .description("Store customers, sets, Stacks and Programs, all or none, and roll out what changed.");
  addInputFlags(command)
    .addOption(selectorOption())
    .option("--wait", "end when every stack that this touches is Ready, or one stalls")
    .addOption(timeoutOption().implies({ wait: true }))
    .addOption(outputOption("json", "yaml"))
    .addHelpText(
      "after",
      examples(
        "stackfleet apply -f fleet/ --wait",
        "stackfleet apply -f fleet/ --prune -l repo=fleet",
        "stackfleet apply -f shop.yaml -f customers.yaml -o json",
        "stackfleet apply -f shop.yaml --commit shop=$(git rev-parse HEAD) --no-rollout",
        "kubectl get stacks,programs -n team -o yaml | stackfleet apply -f - --cluster eu1",
        "./list-customers | stackfleet apply -f - --wait --timeout 10m",
      ),
    )
    .action(apply);
  registerPlan(program);
}

async function apply(flags: ApplyFlags): Promise<void> {
  const { context, wait, timeout, output } = flags;
  if (flags.selector !== undefined && !flags.prune)
    throw new FleetError("invalid", "-l only says what --prune may retire. Add --prune, or leave -l out.");
  const { readValidManifests, submit } = await import("./client/submit.ts");
  const manifests = await readValidManifests(flags);
  await withHub(context, async (hub) => {
    const { applied, scope } = await submit(hub, manifests, flags);
    const revisions = applied.flatMap(({ set, revision }) => (revision === undefined ? [] : { set, revision }));
    await printResult(output, revisions, applied.map(describeApplied).join("\n"));
    noteNotStarted(applied);
    if (applied.some(({ action }) => action === "retired"))
      printNote('What is retired stays deployed. "stackfleet delete" removes it, and applying it again takes it back.');
    if (wait && scope) {
      const { awaitScope } = await import("./client/await-scope.ts");
      return awaitScope(hub.fleet, scope, { timeoutMs: timeout, origin: "change" });
    }
    for (const each of applied) {
      if (each.sourceError !== undefined)
        printWarning(`${nameOf(each)} is stored, and gets no revision until its source is found: ${each.sourceError}`);
    }
  });
}
