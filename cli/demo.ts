import path from "node:path";
import type { Command } from "commander";
import { examples } from "./flags.ts";
import { interruptibly } from "./interruption.ts";
import { printNote } from "./output/terminal.ts";

export function registerDemo(program: Command): void {
  program
    .command("demo")
    .description("Start a lab, roll an example fleet out to three regions, show it, and stop the lab.")
    .option("--dir <folder>", "where the lab keeps its files (default: a temporary folder)")
    .option("--keep", "leave the lab running")
    .addHelpText("after", examples("stackfleet demo --keep"))
    .action(({ dir, keep = false }: { dir?: string; keep?: boolean }) =>
      interruptibly(async (signal) => {
        const { runDemo } = await import("../lab/main.ts");
        await runDemo({ dir: dir ? path.resolve(dir) : undefined, keep, signal, report: printNote });
      }),
    );
}
