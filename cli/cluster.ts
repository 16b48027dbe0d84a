import { InvalidArgumentError, Option, type Command } from "commander";
import { LABEL_KEY, LABEL_RULE, LABEL_VALUE } from "../lib/model/names.ts";
import { withHub } from "./client/hub.ts";
import { examples, listReader, outputOption, readDurationMs, readName, type GlobalFlags } from "./flags.ts";
import { printData, type DataFormat } from "./output/data.ts";
import { printNote, writeData } from "./output/terminal.ts";

interface TokenFlags extends GlobalFlags {
  region: string;
  label?: [key: string, value: string][];
  cordoned?: boolean;
  ttl: number;
  output?: DataFormat;
}

export function registerCluster(program: Command): void {
  program
    .command("cluster")
    .description("Add clusters to the fleet.")
    .command("token")
    .description("Print the command that runs a cluster's agent, with a join token that works once.")
    .argument("<name>", "the cluster's name", readName)
    .requiredOption("--region <region>", "the cluster's region", readName)
    .option("--label <key=value>", "a label of the cluster's; repeatable", listReader(readLabel))
    .option("--cordoned", "place no customer there unless its manifest names the cluster")
    .addOption(new Option("--ttl <duration>", "how long the token works").argParser(readTtlSeconds).default(3600, "1h"))
    .addOption(outputOption("json", "yaml"))
    .addHelpText("after", examples("stackfleet cluster token eu1 --region eu-west-1 --label tier=gold"))
    .action(createToken);
}

async function createToken(cluster: string, flags: TokenFlags): Promise<void> {
  const { region, label = [], cordoned, ttl, output } = flags;
  const { token, expiresAt } = await withHub(flags.context, ({ fleet }) =>
    fleet.createJoinToken({ cluster, region, labels: Object.fromEntries(label), cordoned, ttlSeconds: ttl }),
  );
  // Other users of a machine can read a command's arguments, but not its variables.
  const command = `STACKFLEET_JOIN_TOKEN=${token} stackfleet agent`;
  if (output) return printData(output, { token, expiresAt, command });
  printNote(`Run this where cluster ${cluster} can be reached. The token works once, until ${expiresAt}.`);
  await writeData(`${command}\n`);
}

function readLabel(text: string): [key: string, value: string] {
  const [, key = "", value = ""] = /^(.*?)=(.*)$/.exec(text) ?? [];
  if (LABEL_KEY.test(key) && LABEL_VALUE.test(value)) return [key, value];
  throw new InvalidArgumentError(`Expected key=value, each of ${LABEL_RULE}.`);
}

function readTtlSeconds(text: string): number {
  const seconds = Math.ceil(readDurationMs(text) / 1000);
  if (seconds >= 1 && seconds <= 365 * 24 * 3600) return seconds;
  throw new InvalidArgumentError("Expected from 1s to 8760h.");
}
