import { lstatSync, mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import { quote } from "../../lib/platform/quote.ts";
import type { InitFlags } from "../init.ts";
import { printNote, writeLines } from "../output/terminal.ts";
import { starterFiles } from "./starter-files.ts";

export async function scaffold(dir: string, flags: InitFlags): Promise<void> {
  const files = Object.entries(starterFiles(flags)).map(([name, text]) => ({ file: path.join(dir, name), text }));
  try {
    const taken = files.filter(({ file }) => lstatSync(file, { throwIfNoEntry: false })).map(({ file }) => file);
    if (taken.length > 0) throw new Error(`it would overwrite ${taken.join(", ")}`);
    for (const { file, text } of files) {
      mkdirSync(path.dirname(file), { recursive: true });
      writeFileSync(file, text, { flag: "wx" });
    }
  } catch (cause) {
    throw new FleetError("invalid", `Cannot write to ${dir}: ${messageOf(cause)}. Choose another folder.`, { cause });
  }
  await writeLines(files.map(({ file }) => file));
  printNote(`To deploy it: stackfleet apply -f ${quote(path.join(dir, "fleet"))} --wait`);
}
