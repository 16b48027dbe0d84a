import type { Command } from "commander";
import { examples, outputOption, type GlobalFlags } from "./flags.ts";
import type { Format } from "./output/data.ts";

export interface DoctorFlags extends GlobalFlags {
  output?: Format;
}

export function registerDoctor(program: Command): void {
  program
    .command("doctor")
    .description("Check Redis's settings, the certificates, the versions and the agents' tools. It changes nothing.")
    .addOption(outputOption("json", "yaml", "wide"))
    .addHelpText("after", examples("stackfleet doctor", "stackfleet doctor -o wide"))
    .action(async (flags: DoctorFlags) => (await import("./client/examine.ts")).examine(flags));
}
