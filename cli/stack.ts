// The commands about one stack.
import { StringDecoder } from "node:string_decoder";
import type { Command } from "commander";
import type { JsonObject } from "../lib/model/json.ts";
import { printable } from "../lib/model/text.ts";
import type { Chunk } from "../proto/gen/stackfleet/v1/fleet.ts";
import { descriptionView } from "../proto/views/description.ts";
import { runView } from "../proto/views/objects.ts";
import { AGENT_CALL_TIMEOUT_MS, withHub } from "./client/hub.ts";
import { examples, idArgument, outputOption, type GlobalFlags } from "./flags.ts";
import { columnLines, RUN_COLUMNS } from "./output/columns.ts";
import { isDataFormat, printableJson, printData, type DataFormat, type Format } from "./output/data.ts";
import { descriptionLines } from "./output/description.ts";
import { formatTable, heading } from "./output/table.ts";
import { printNote, writeData, writeLines } from "./output/terminal.ts";

interface OutputsFlags extends GlobalFlags {
  showSecrets?: boolean;
  output?: Format;
}

export function registerStack(program: Command): void {
  program
    .command("describe")
    .description(
      "Show a stack in depth: its config and where that came from, its resources, its runs, and what to do next.",
    )
    .addArgument(idArgument())
    .addOption(outputOption("json", "yaml", "wide"))
    .addHelpText("after", examples("stackfleet describe shop/acme/eu-west-1"))
    .action(printDescription);

  program
    .command("logs")
    .description("Print the log of a stack's latest run, from its agent.")
    .addArgument(idArgument())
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
    .addArgument(idArgument())
    .option("--show-secrets", "print secret values in clear")
    .addOption(outputOption("json", "yaml", "wide"))
    .addHelpText("after", examples("stackfleet outputs shop/acme/eu-west-1 -o json | jq -r .url"))
    .action(printOutputs);

  program
    .command("history")
    .description("List a stack's runs, the newest first, from its agent.")
    .addArgument(idArgument())
    .addOption(outputOption("json", "yaml", "wide"))
    .addHelpText("after", examples("stackfleet history shop/acme/eu-west-1 -o wide"))
    .action(printHistory);

  program
    .command("state")
    .description("Read a stack's Pulumi state.")
    .command("export")
    .description('Print the state as "pulumi stack export" does, with its secrets encrypted.')
    .addArgument(idArgument())
    .addOption(outputOption("json", "yaml"))
    .addHelpText("after", examples("stackfleet state export shop/acme/eu-west-1 > state.json"))
    .action(printState);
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

async function printDescription(id: string, { context, output }: GlobalFlags & { output?: Format }): Promise<void> {
  const description = await withHub(context, ({ fleet }) => fleet.describe({ id }));
  if (isDataFormat(output)) return printData(output, descriptionView(description));
  await writeLines(descriptionLines(process.stdout, description, output === "wide"));
}

async function printOutputs(id: string, { context, showSecrets, output }: OutputsFlags): Promise<void> {
  const text = await withHub(context, ({ fleet }) => textOf(fleet.getOutputs({ id, showSecrets })));
  const outputs = JSON.parse(text) as JsonObject;
  if (isDataFormat(output)) return printData(output, outputs);
  // Text of several lines goes as JSON, so that its line ends show.
  const rows = Object.entries(outputs).map(([name, value]) => [
    name,
    typeof value === "string" && !/\p{Cc}/u.test(value) ? value : JSON.stringify(value),
  ]);
  if (rows.length === 0) printNote(`${id} has no outputs.`);
  else await writeLines(formatTable(process.stdout, [heading("OUTPUT", "VALUE"), ...rows]));
}

async function printHistory(id: string, { context, output }: GlobalFlags & { output?: Format }): Promise<void> {
  const { runs } = await withHub(context, ({ fleet }) =>
    fleet.getHistory({ id }, { timeoutMs: AGENT_CALL_TIMEOUT_MS }),
  );
  if (isDataFormat(output)) return printData(output, runs.map(runView));
  if (runs.length === 0) printNote(`${id} has not run yet.`);
  else await writeLines(columnLines(process.stdout, RUN_COLUMNS, runs, output === "wide"));
}

/** Nothing is printed until all has come, so that a broken connection leaves no half of a state in a file. */
async function printState(id: string, { context, output }: GlobalFlags & { output?: DataFormat }): Promise<void> {
  const text = await withHub(context, ({ fleet }) => textOf(fleet.exportState({ id })));
  await (output === "yaml" ? printData(output, JSON.parse(text)) : writeData(printableJson(text)));
}

async function textOf(chunks: AsyncIterable<Chunk>): Promise<string> {
  return Buffer.concat(await Array.fromAsync(chunks, ({ data }) => data)).toString();
}
