import type { Command } from "commander";
import { FleetError } from "../lib/model/errors.ts";
import { countOf } from "../lib/model/text.ts";
import { withHub } from "./client/hub.ts";
import type { Plan } from "./client/read-plan.ts";
import { filterOptions, FILTERS, stackFilterOf, type FilterFlags } from "./filters.ts";
import { addInputFlags, examples, outputOption, type GlobalFlags, type InputFlags } from "./flags.ts";
import { nameOf, noteNotStarted } from "./output/applied.ts";
import { isDataFormat, printData, type Format } from "./output/data.ts";
import { printWarning, writeLines } from "./output/terminal.ts";

const INCOMPLETE = 1;
const DIFFERENCES_FOUND = 6;

interface PlanFlags extends GlobalFlags, InputFlags, Pick<FilterFlags, "set" | "customer" | "region"> {
  preview?: boolean;
  exitCode?: boolean;
  output?: Format;
}

export function registerPlan(program: Command): void {
  const command = program
    .command("plan")
    .description("Show what apply would add, change and retire, by wave. It changes nothing.");
  addInputFlags(command)
    .option("--preview", "also run Pulumi's preview on the agents")
    .option("--exit-code", `exit with ${DIFFERENCES_FOUND} if apply would change anything`)
    .addOption(outputOption("json", "yaml", "wide"));
  // Here --cluster and --commit are apply's, and so is -l with --prune.
  for (const option of filterOptions("set", "customer", "region"))
    command.addOption(option.helpGroup("Which stacks to preview (default: all that change):"));
  command
    .addHelpText(
      "after",
      examples(
        "stackfleet plan -f fleet/",
        "stackfleet plan -f shop.yaml --commit shop=$(git rev-parse HEAD) --preview --region eu-west-1",
        "stackfleet plan -f fleet/ --exit-code -o json",
      ),
    )
    .action(showPlan);
}

async function showPlan(flags: PlanFlags): Promise<void> {
  const { context, preview, exitCode, output, set, customer, region, selector, prune } = flags;
  const [{ readValidManifests }, { readPlan }, { formatPlan, planData }] = await Promise.all([
    import("./client/submit.ts"),
    import("./client/read-plan.ts"),
    import("./output/plan.ts"),
  ]);
  const manifests = await readValidManifests(flags);
  const filters: FilterFlags = { set, customer, region, selector: prune ? undefined : selector };
  const isFiltered = FILTERS.some((name) => filters[name]);
  const filter = preview || isFiltered ? stackFilterOf(filters) : undefined;
  const plan = await withHub(context, (hub) => readPlan(hub, manifests, flags, filter));
  const gaps = gapsIn(plan);
  // Before the output, whose reader may leave early.
  if (gaps.length > 0) process.exitCode = INCOMPLETE;
  else if (exitCode && plan.objects.some(({ action }) => action !== "unchanged")) process.exitCode = DIFFERENCES_FOUND;
  await (isDataFormat(output) ? printData(output, planData(plan)) : writeLines(formatPlan(plan, output === "wide")));
  noteNotStarted(plan.objects);
  if (isFiltered && plan.stacks.length > 0 && plan.previews.length === 0)
    printWarning("Nothing was previewed, since no stack that would run matches the filters.");
  if (gaps.length > 0) throw new FleetError("failed", gaps.join("\n"));
}

function gapsIn({ objects, previews }: Plan): string[] {
  const gaps = objects.flatMap((each) =>
    each.sourceError === undefined ? [] : `The plan has no revision of ${nameOf(each)}: ${each.sourceError}`,
  );
  const failed = previews.flatMap(({ outcome, ids }) => (outcome === "failed" ? ids : [])).length;
  if (failed > 0) gaps.push(`The preview of ${countOf(failed, "stack")} failed.`);
  return gaps;
}
