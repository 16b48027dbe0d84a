import type { Command } from "commander";
import { version } from "../lib/platform/installation.ts";
import { examples, outputOption } from "./flags.ts";
import { printData, type DataFormat } from "./output/data.ts";
import { writeLines } from "./output/terminal.ts";

export function registerVersion(program: Command): void {
  program
    .version(version)
    .command("version")
    .description("Print this command's version.")
    .addOption(outputOption("json", "yaml"))
    .addHelpText("after", examples("stackfleet version -o json"))
    .action(({ output }: { output?: DataFormat }) => (output ? printData(output, { version }) : writeLines([version])));
}
