import type { Command } from "commander";
import type { Applied } from "../proto/gen/stackfleet/v1/fleet.ts";
import { withHub } from "./client/hub.ts";
import { examples, fileOption, outputOption, timeoutOption, type GlobalFlags, type WaitFlags } from "./flags.ts";
import { printData, type DataFormat } from "./output/data.ts";
import { printWarning, writeData } from "./output/terminal.ts";

interface ApplyFlags extends GlobalFlags, WaitFlags {
  filename: string[];
  output?: DataFormat;
}

export function registerApply(program: Command): void {
  program
    .command("apply")
    .description("Store customers and sets, all or none, and roll out what changed.")
    .addOption(fileOption().makeOptionMandatory())
    .option("--wait", "end when every stack that this touches is Ready, or one stalls")
    .addOption(timeoutOption().implies({ wait: true }))
    .addOption(outputOption("json", "yaml"))
    .addHelpText(
      "after",
      examples(
        "stackfleet apply -f fleet/ --wait",
        "stackfleet apply -f shop.yaml -f customers.yaml -o json",
        "./list-customers | stackfleet apply -f - --wait --timeout 10m",
      ),
    )
    .action(apply);
}

async function apply({ filename, context, wait, timeout, output }: ApplyFlags): Promise<void> {
  const { readValidManifests, submit } = await import("./client/submit.ts");
  const manifests = await readValidManifests(filename, context);
  await withHub(context, async (hub) => {
    const { applied, scope } = await submit(hub, manifests);
    const revisions = applied.flatMap(({ name, revision }) => (revision === undefined ? [] : { set: name, revision }));
    await (output ? printData(output, revisions) : writeData(applied.map(describeApplied).join("")));
    if (wait && scope) {
      const { awaitScope } = await import("./client/await-scope.ts");
      return awaitScope(hub.fleet, scope, { timeoutMs: timeout, origin: "change" });
    }
    for (const { name, sourceError } of applied) {
      if (sourceError !== undefined)
        printWarning(`set/${name} is stored, but its stacks keep their revision: ${sourceError}`);
    }
  });
}

function describeApplied({ kind, name, action, revision }: Applied): string {
  const suffix = revision === undefined ? "" : ` (revision ${revision})`;
  return `${kind === "Customer" ? "customer" : "set"}/${name} ${action}${suffix}\n`;
}
