import { Argument, InvalidArgumentError, type Command } from "commander";
import { suggestion } from "../lib/model/suggest.ts";
import type { GetFlags } from "./client/listing.ts";
import { addFilters } from "./filters.ts";
import { examples, outputOption, watchOption } from "./flags.ts";

export const KINDS = ["stacks", "sets", "customers", "clusters", "rollouts"] as const;
type Kind = (typeof KINDS)[number];

export function registerGet(program: Command): void {
  const get = program
    .command("get")
    .description("List stacks, sets, customers, clusters or rollouts.")
    .addArgument(new Argument("<kind>", KINDS.join(", ")).argParser(readKind))
    .argument("[name]", "only this one: a name, a stack's id, or a rollout's set")
    .addOption(outputOption("json", "yaml", "wide"))
    .addOption(watchOption());
  addFilters(get, { byPhase: true })
    .addHelpText(
      "after",
      examples(
        "stackfleet get stacks --customer acme -o wide",
        "stackfleet get stacks --phase Stalled,Retrying -o json",
        "stackfleet get clusters -l tier=gold",
        "stackfleet get rollouts shop --watch",
      ),
    )
    .action(async (kind: Kind, name: string | undefined, flags: GetFlags) => {
      await (await import("./client/kinds.ts")).LISTINGS[kind](name, flags);
    });
}

function readKind(text: string): Kind {
  const plural = text.toLowerCase().replace(/s?$/, "s").replace("stacksets", "sets");
  const kind = KINDS.find((known) => known === plural);
  if (kind === undefined) throw new InvalidArgumentError(suggestion(text, KINDS));
  return kind;
}
