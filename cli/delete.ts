import { Option, type Command } from "commander";
import { FleetError } from "../lib/model/errors.ts";
import { DNS_LABEL } from "../lib/model/names.ts";
import type { Removal } from "../proto/gen/stackfleet/v1/fleet.ts";
import { withHub, type Hub } from "./client/hub.ts";
import { addFilters, stackFilterOf, type FilterFlags } from "./filters.ts";
import { examples, fileOption, outputOption, timeoutOption, type GlobalFlags, type WaitFlags } from "./flags.ts";
import { printData, type DataFormat } from "./output/data.ts";
import { countOf } from "./output/table.ts";
import { confirm, writeData } from "./output/terminal.ts";

interface RemovalFlags extends GlobalFlags, WaitFlags {
  destroy?: boolean;
  orphan?: boolean;
  output?: DataFormat;
}

interface Target {
  kind: "set" | "customer";
  name: string;
}

export function registerDelete(program: Command): void {
  const remove = program
    .command("delete")
    .description("Remove sets or customers, with their stacks.")
    .argument("[objects...]", "set/NAME or customer/NAME")
    .addOption(fileOption());
  addRemovalFlags(remove)
    .addHelpText(
      "after",
      examples("stackfleet delete customer/acme --destroy --wait", "stackfleet delete -f shop.yaml --orphan"),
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
      removeStacks("the Retired stacks that match", flags, ({ fleet }, mode) =>
        fleet.prune({ filter: stackFilterOf(flags), mode }),
      ),
    );
}

function addRemovalFlags(command: Command): Command {
  return command
    .addOption(
      new Option("--destroy", "destroy the stacks' resources, whatever destroyOnFinalize says").conflicts("orphan"),
    )
    .option("--orphan", "leave the resources where they are; also gives up a destroy that cannot finish")
    .option("--wait", "end when the stacks are gone, or a destroy stalls")
    .addOption(timeoutOption().implies({ wait: true }))
    .addOption(outputOption("json", "yaml"));
}

async function deleteObjects(objects: string[], flags: RemovalFlags & { filename?: string[] }): Promise<void> {
  const targets = [...objects.map(readTarget), ...(flags.filename ? await targetsIn(flags.filename) : [])];
  if (targets.length === 0) throw new FleetError("invalid", "Name what to delete: set/NAME, customer/NAME or -f FILE.");
  const namesOf = (kind: Target["kind"]): string[] => [
    ...new Set(targets.filter((target) => target.kind === kind).map(({ name }) => name)),
  ];
  const [sets, customers] = [namesOf("set"), namesOf("customer")];
  const listed = targets
    .slice(0, 5)
    .map(({ kind, name }) => `${kind}/${name}`)
    .join(", ");
  const what = `the stacks of ${listed}${targets.length > 5 ? ` and ${targets.length - 5} more` : ""}`;
  await removeStacks(what, flags, ({ fleet }, mode) => fleet.delete({ sets, customers, mode }));
}

function readTarget(text: string): Target {
  const [, kind, name = ""] = /^(?:stack)?(set|customer)s?\/(.*)$/i.exec(text) ?? [];
  if (kind !== undefined && DNS_LABEL.test(name)) return { kind: kind.toLowerCase() as Target["kind"], name };
  throw new FleetError(
    "invalid",
    `"${text}" is not set/NAME or customer/NAME. To remove one stack, stop selecting it and run "stackfleet prune".`,
  );
}

async function targetsIn(names: string[]): Promise<Target[]> {
  const [{ loadManifests }, { refusal }] = await Promise.all([
    import("./manifests/load.ts"),
    import("./manifests/mistake.ts"),
  ]);
  const { manifests, mistakes } = await loadManifests(names, { stdin: process.stdin, packSources: false });
  if (mistakes.length > 0) throw refusal(mistakes);
  return manifests.map(({ manifest: { kind, metadata } }) => ({
    kind: kind === "Customer" ? "customer" : "set",
    name: metadata.name,
  }));
}

async function removeStacks(
  what: string,
  { context, yes, destroy, orphan, wait, timeout, output }: RemovalFlags,
  request: (hub: Hub, mode: string | undefined) => Promise<Removal>,
): Promise<void> {
  await withHub(context, async (hub) => {
    const question = destroy ? `Destroy ${what}?` : `Remove ${what}, destroying those with destroyOnFinalize?`;
    if (!orphan && !yes && !(await confirm(question)))
      throw new FleetError("failed", "Not confirmed. Nothing was changed.");
    const { destroyed, orphaned, scope } = await request(hub, destroy ? "destroy" : orphan ? "orphan" : undefined);
    const summary = `${countOf(destroyed, "stack")} to destroy, ${orphaned} to orphan\n`;
    await (output ? printData(output, { destroyed, orphaned }) : writeData(summary));
    if (!wait || !scope) return;
    const { awaitScope } = await import("./client/await-scope.ts");
    await awaitScope(hub.fleet, scope, { timeoutMs: timeout, origin: "change" });
  });
}
