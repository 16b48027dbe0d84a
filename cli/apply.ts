import type { Command } from "commander";
import type { Applied } from "../proto/gen/stackfleet/v1/fleet.ts";
import { withHub } from "./client/hub.ts";
import {
  clusterOption,
  examples,
  fileOption,
  namespaceOption,
  outputOption,
  timeoutOption,
  type GlobalFlags,
  type ObjectFlags,
  type WaitFlags,
} from "./flags.ts";
import { printResult, type DataFormat } from "./output/data.ts";
import { printWarning } from "./output/terminal.ts";

interface ApplyFlags extends GlobalFlags, ObjectFlags, WaitFlags {
  filename: string[];
  output?: DataFormat;
}

export function registerApply(program: Command): void {
  program
    .command("apply")
    .description("Store customers, sets, Stacks and Programs, all or none, and roll out what changed.")
    .addOption(fileOption().makeOptionMandatory())
    .addOption(clusterOption())
    .addOption(namespaceOption())
    .option("--wait", "end when every stack that this touches is Ready, or one stalls")
    .addOption(timeoutOption().implies({ wait: true }))
    .addOption(outputOption("json", "yaml"))
    .addHelpText(
      "after",
      examples(
        "stackfleet apply -f fleet/ --wait",
        "stackfleet apply -f shop.yaml -f customers.yaml -o json",
        "kubectl get stacks,programs -n team -o yaml | stackfleet apply -f - --cluster eu1",
        "./list-customers | stackfleet apply -f - --wait --timeout 10m",
      ),
    )
    .action(apply);
}

async function apply(flags: ApplyFlags): Promise<void> {
  const { filename, context, cluster, wait, timeout, output } = flags;
  const { readValidManifests, submit } = await import("./client/submit.ts");
  const manifests = await readValidManifests(filename, flags);
  await withHub(context, async (hub) => {
    const { applied, scope } = await submit(hub, manifests, cluster);
    const revisions = applied.flatMap(({ set, revision }) => (revision === undefined ? [] : { set, revision }));
    await printResult(output, revisions, applied.map(describeApplied).join("\n"));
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

/** As `delete` takes it. */
function nameOf({ kind, name }: Applied): string {
  return `${kind === "StackSet" ? "set" : kind.toLowerCase()}/${name}`;
}

function describeApplied(applied: Applied): string {
  return `${nameOf(applied)} ${applied.action}${applied.revision === undefined ? "" : ` (revision ${applied.revision})`}`;
}
