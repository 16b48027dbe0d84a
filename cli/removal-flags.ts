// What the commands that remove stacks have in common.
import { Option, type Command } from "commander";
import { FleetError } from "../lib/model/errors.ts";
import type { GlobalFlags, WaitFlags } from "./flags.ts";
import type { DataFormat } from "./output/data.ts";
import { confirm } from "./output/terminal.ts";

export interface RemovalFlags extends GlobalFlags, WaitFlags {
  destroy?: boolean;
  orphan?: boolean;
  output?: DataFormat;
}

export function addModeFlags(command: Command): Command {
  return command
    .addOption(
      new Option("--destroy", "destroy the stacks' resources, whatever destroyOnFinalize says").conflicts("orphan"),
    )
    .option("--orphan", "leave the resources where they are; also gives up a destroy that cannot finish");
}

/** The mode for the hub, once a person at a terminal has agreed to whatever may destroy something. */
export async function confirmedMode(what: string, { destroy, orphan, yes }: RemovalFlags): Promise<string | undefined> {
  const question = destroy ? `Destroy ${what}?` : `Remove ${what}, destroying those with destroyOnFinalize?`;
  if (!orphan && !yes && !(await confirm(question)))
    throw new FleetError("failed", "Not confirmed. Nothing was changed.");
  return destroy ? "destroy" : orphan ? "orphan" : undefined;
}
