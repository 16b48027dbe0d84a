import { InvalidArgumentError, Option, type Command } from "commander";
import { LABEL_KEY } from "../lib/model/names.ts";
import { selectorOption } from "./filters.ts";
import { examples, readName } from "./flags.ts";
import type { ImportFlags } from "./import/run.ts";

export function registerImport(program: Command): void {
  program
    .command("import")
    .description("Print Customers that adopt a cluster's operator Stacks. It changes nothing.")
    .requiredOption("--kubeconfig <file>", "its current context reaches the cluster")
    .requiredOption("--cluster <name>", "the cluster's name in the fleet", readName)
    .option("--region <name>", "the cluster's region, so that no hub is asked for it", readName)
    .option("-n, --namespace <name>", "only this namespace's Stacks (default: all)", readName)
    .addOption(selectorOption())
    .option("--set <name>", "the set of every Stack (default: from its Program, folder or repository)", readName)
    .option("--customer-label <key>", "the label that has each Stack's customer", readLabelKey)
    .addOption(
      new Option("--customer-from <field>", "take the customer from this field of each Stack")
        .choices(["name", "namespace"])
        .conflicts("customerLabel"),
    )
    .option("--with-sets", "print a StackSet for each set too")
    .addHelpText(
      "after",
      examples(
        "stackfleet import --kubeconfig us1.yaml --cluster us1 > customers.yaml",
        "stackfleet import --kubeconfig us1.yaml --cluster us1 --region us-east-1 --with-sets > fleet.yaml",
        "stackfleet import --kubeconfig us1.yaml --cluster us1 -l app=shop --set shop --customer-label tenant",
      ),
    )
    .action(async (flags: ImportFlags) => {
      await (await import("./import/run.ts")).runImport(flags);
    });
}

function readLabelKey(text: string): string {
  if (!LABEL_KEY.test(text)) throw new InvalidArgumentError("Expected a label's key, such as example.com/tenant.");
  return text;
}
