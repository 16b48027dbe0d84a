import type { Command } from "commander";
import type { CallOptions } from "nice-grpc";
import { countOf } from "../lib/model/text.ts";
import type { Removal } from "../proto/gen/stackfleet/v1/fleet.ts";
import { withHub, type Hub } from "./client/hub.ts";
import type { Target } from "./client/targets.ts";
import { addFilters, stackFilterOf, type FilterFlags } from "./filters.ts";
import {
  clusterOption,
  examples,
  fileOption,
  namespaceOption,
  outputOption,
  timeoutOption,
  type ObjectFlags,
} from "./flags.ts";
import { printResult } from "./output/data.ts";
import { addModeFlags, confirmedMode, type RemovalFlags } from "./removal-flags.ts";

export function registerDelete(program: Command): void {
  const remove = program
    .command("delete")
    .description("Remove sets or customers with their stacks, or Stacks and Programs.")
    .argument(
      "[objects...]",
      "set/NAME, customer/NAME, stack/NAME or program/NAME; the last two also as NAMESPACE.NAME[/CLUSTER]",
    )
    .addOption(fileOption())
    .addOption(clusterOption())
    .addOption(namespaceOption());
  addRemovalFlags(remove)
    .addHelpText(
      "after",
      examples(
        "stackfleet delete customer/acme --destroy --wait",
        "stackfleet delete -f shop.yaml --orphan",
        "stackfleet delete stack/app program/app -n team --cluster eu1",
      ),
    )
    .action(deleteObjects);

  const prune = program
    .command("prune")
    .description("Remove the stacks that are Retired: no longer selected, still deployed.");
  addFilters(addRemovalFlags(prune), { byPhase: false })
    .addHelpText(
      "after",
      examples("stackfleet get stacks --phase Retired", "stackfleet prune --customer acme --destroy --wait"),
    )
    .action((flags: RemovalFlags & FilterFlags) =>
      removeStacks("the Retired stacks that match", flags, ({ fleet }, terms, options) =>
        fleet.prune({ filter: stackFilterOf(flags), ...terms }, options),
      ),
    );
}

function addRemovalFlags(command: Command): Command {
  return addModeFlags(command)
    .option("--wait", "end when the stacks are gone, or a destroy stalls")
    .addOption(timeoutOption().implies({ wait: true }))
    .addOption(outputOption("json", "yaml"));
}

async function deleteObjects(
  objects: string[],
  flags: RemovalFlags & ObjectFlags & { filename?: string[] },
): Promise<void> {
  const targets = await (await import("./client/targets.ts")).readTargets(objects, flags);
  const namesOf = (kind: Target["kind"]): string[] =>
    targets.filter((target) => target.kind === kind).map(({ name }) => name);
  const names = {
    sets: namesOf("set"),
    customers: namesOf("customer"),
    stacks: namesOf("stack"),
    programs: namesOf("program"),
  };
  const listed = targets
    .slice(0, 5)
    .map(({ kind, name }) => `${kind}/${name}`)
    .join(", ");
  const more = targets.length > 5 ? ` and ${targets.length - 5} more` : "";
  const what = `${names.sets.length + names.customers.length > 0 ? "the stacks of " : ""}${listed}${more}`;
  const also =
    flags.destroy && names.customers.length > 0
      ? ", and the customers' namespaces that stackfleet created, with all that is in them"
      : "";
  await removeStacks(what + also, flags, ({ fleet }, terms, options) => fleet.delete({ ...names, ...terms }, options));
}

async function removeStacks(
  what: string,
  flags: RemovalFlags,
  request: (hub: Hub, terms: { mode?: string; confirmed?: number }, options: CallOptions) => Promise<Removal>,
): Promise<void> {
  const { context, yes, wait, timeout, output } = flags;
  await withHub(context, async (hub) => {
    const mode = await confirmedMode(what, flags);
    const { callConfirmed } = await import("./client/confirmed.ts");
    const { destroyed, orphaned, namespaces, scope } = await callConfirmed(yes, (confirmed, options) =>
      request(hub, { mode, confirmed }, options),
    );
    const more = namespaces > 0 ? `, up to ${countOf(namespaces, "namespace")} to remove` : "";
    const summary = `${countOf(destroyed, "stack")} to destroy, ${orphaned} to orphan${more}`;
    await printResult(output, { destroyed, orphaned, ...(namespaces > 0 && { namespaces }) }, summary);
    if (!wait || !scope) return;
    const { awaitScope } = await import("./client/await-scope.ts");
    await awaitScope(hub.fleet, scope, { timeoutMs: timeout, origin: "change" });
  });
}
