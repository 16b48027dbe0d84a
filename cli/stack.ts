// The commands about one stack.
import { StringDecoder } from "node:string_decoder";
import type { Command } from "commander";
import type { JsonObject } from "../lib/model/json.ts";
import type { Chunk } from "../proto/gen/stackfleet/v1/fleet.ts";
import { withHub } from "./client/hub.ts";
import { examples, outputOption, type GlobalFlags } from "./flags.ts";
import { isDataFormat, printData, type Format } from "./output/data.ts";
import { formatTable, heading } from "./output/table.ts";
import { printable, printNote, writeData, writeLines } from "./output/terminal.ts";

interface OutputsFlags extends GlobalFlags {
  showSecrets?: boolean;
  output?: Format;
}

export function registerStack(program: Command): void {
  program
    .command("logs")
    .description("Print the log of a stack's latest run, from its agent.")
    .argument("<id>", "the stack, as set/customer/region, set/customer or set/cluster")
    .option("-f, --follow", "go on printing until the run ends")
    .addHelpText("after", examples("stackfleet logs shop/acme/eu-west-1 -f"))
    .action((id: string, { context, follow }: GlobalFlags & { follow?: boolean }) =>
      withHub(context, async ({ fleet }) => {
        for await (const text of printableLines(fleet.readLogs({ id, follow }))) await writeData(text);
      }),
    );

  program
    .command("outputs")
    .description("Print a stack's outputs.")
    .argument("<id>", "the stack, as set/customer/region, set/customer or set/cluster")
    .option("--show-secrets", "print secret values in clear")
    .addOption(outputOption("json", "yaml", "wide"))
    .addHelpText("after", examples("stackfleet outputs shop/acme/eu-west-1 -o json | jq -r .url"))
    .action(printOutputs);
}

/** Whole lines only, since a chunk may end inside a character or a colour code. */
export async function* printableLines(chunks: AsyncIterable<Chunk>): AsyncGenerator<string> {
  const decoder = new StringDecoder("utf8");
  let unfinished = "";
  for await (const { data } of chunks) {
    const text = decoder.write(data);
    const end = text.lastIndexOf("\n") + 1;
    if (end > 0) yield printable(unfinished + text.slice(0, end));
    unfinished = (end > 0 ? "" : unfinished) + text.slice(end);
  }
  unfinished += decoder.end();
  if (unfinished !== "") yield `${printable(unfinished)}\n`;
}

async function printOutputs(id: string, { context, showSecrets, output }: OutputsFlags): Promise<void> {
  const chunks = await withHub(context, ({ fleet }) => Array.fromAsync(fleet.getOutputs({ id, showSecrets })));
  const outputs = JSON.parse(Buffer.concat(chunks.map(({ data }) => data)).toString()) as JsonObject;
  if (isDataFormat(output)) return printData(output, outputs);
  // Text of several lines goes as JSON, so that its line ends show.
  const rows = Object.entries(outputs).map(([name, value]) => [
    name,
    typeof value === "string" && !/\p{Cc}/u.test(value) ? value : JSON.stringify(value),
  ]);
  if (rows.length === 0) printNote(`${id} has no outputs.`);
  else await writeLines(formatTable(process.stdout, [heading("OUTPUT", "VALUE"), ...rows]));
}
