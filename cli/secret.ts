import { createReadStream } from "node:fs";
import type { Command } from "commander";
import { FleetError, hasCode, messageOf } from "../lib/model/errors.ts";
import { withHub } from "./client/hub.ts";
import { examples, outputOption, readName, timeoutOption, type GlobalFlags, type WaitFlags } from "./flags.ts";
import { printResult, type DataFormat } from "./output/data.ts";
import { printNote, printWarning } from "./output/terminal.ts";
import { readUpTo } from "./read-up-to.ts";

/** The hub's limit. */
const MAX_SECRET_MIB = 1;

interface SecretFlags extends GlobalFlags {
  output?: DataFormat;
}

interface SetFlags extends SecretFlags, WaitFlags {
  fromFile: string;
  keepNewline?: boolean;
}

export function registerSecret(program: Command): void {
  const secret = program.command("secret").description("Set and delete the secrets that FleetSecret references read.");
  secret
    .command("set")
    .description("Store a fleet secret. A new value runs the stacks that use it again, wave by wave.")
    .argument("<name>", "the secret's name", readName)
    .requiredOption("--from-file <path>", "the value, as UTF-8 text; - for standard input")
    .option("--keep-newline", "keep the line end after a value of one line")
    .option("--wait", "end when the stacks that use it are Ready, or one stalls")
    .addOption(timeoutOption().implies({ wait: true }))
    .addOption(outputOption("json", "yaml"))
    .addHelpText(
      "after",
      examples(
        "stackfleet secret set deploy-key --from-file ./id_ed25519",
        "openssl rand -hex 32 | stackfleet secret set db-password --from-file - --wait",
      ),
    )
    // Commander's own message would quote them.
    .allowExcessArguments()
    .action(setSecret);
  secret
    .command("delete")
    .description("Delete a fleet secret that nothing refers to.")
    .argument("<name>", "the secret's name", readName)
    .addOption(outputOption("json", "yaml"))
    .addHelpText("after", examples("stackfleet secret delete db-password"))
    .action(async (name: string, { context, output }: SecretFlags) => {
      await withHub(context, ({ fleet }) => fleet.deleteSecret({ name }));
      await printResult(output, { name, action: "deleted" }, `secret/${name} deleted`);
    });
}

async function setSecret(name: string, flags: SetFlags, { args }: Command): Promise<void> {
  if (args.length > 1) throw new FleetError("invalid", "Give only a name. The value comes from --from-file.");
  const value = await readSecretValue(flags.fromFile, flags.keepNewline);
  // Such a value may be meant, so it is not changed.
  if (/\r|^[ \t]|[ \t](\n|$)/.test(value)) {
    printWarning(
      "the value has carriage returns, or spaces at its start or a line's end. They are part of the secret.",
    );
  }
  await withHub(flags.context, async ({ fleet }) => {
    const { action, scope } = await fleet.setSecret({ name, value });
    await printResult(flags.output, { name, action }, `secret/${name} ${action}`);
    if (!flags.wait || !scope) return;
    const { awaitScope } = await import("./client/await-scope.ts");
    await awaitScope(fleet, scope, { timeoutMs: flags.timeout, origin: "change" });
  });
}

/** The line end that `echo` or an editor adds is no part of a password. A key of several lines needs its last one. */
export async function readSecretValue(file: string, keepNewline = false): Promise<string> {
  const refuse = (cause: string): FleetError =>
    new FleetError("invalid", `${file === "-" ? "<stdin>" : file}: ${cause} Nothing was changed.`);
  const notText = "this is not UTF-8 text. Save it as UTF-8 or, if it is binary, as base64.";
  if (file === "-" && process.stdin.isTTY) printNote("Type the value, then Enter and Ctrl-D.");
  let text: string;
  try {
    const bytes = await readUpTo(file === "-" ? process.stdin : createReadStream(file), MAX_SECRET_MIB);
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (error) {
    if (hasCode(error, "ERR_ENCODING_INVALID_ENCODED_DATA")) throw refuse(notText);
    throw refuse(hasCode(error, "ENOENT") ? "no such file." : `cannot be read: ${messageOf(error)}.`);
  }
  // No variable can hold one.
  if (text.includes("\0")) throw refuse(notText);
  // Most likely the command before the pipe has failed, and every stack would run again with no secret.
  if (text.trim() === "") throw refuse("it is empty.");
  return keepNewline ? text : (/^([^\r\n]+)[\r\n]*$/.exec(text)?.[1] ?? text);
}
