// What may come next on a command line, read from the commands' own definitions.
import type { Command, Option } from "commander";
import { PHASES } from "../lib/model/report.ts";
import { KINDS } from "./get.ts";

export type NameSource = (kind: string, prefix: string, context: string | undefined) => Promise<string[]>;

/** The kind of name that a flag or an argument of this name takes. */
const NAME_KINDS: Record<string, string> = {
  set: "set",
  customer: "customer",
  region: "region",
  cluster: "cluster",
  id: "stack",
  ids: "stack",
};
const OBJECT_KINDS = ["set", "customer", "stack"];

interface Line {
  command: Command;
  operands: string[];
  /** The flag whose value is being typed. */
  open?: Option;
  context?: string;
}

/** The last of `words` is the one being typed. */
export async function candidatesFor(program: Command, words: string[], namesOf: NameSource): Promise<string[]> {
  const typed = words.at(-1) ?? "";
  const { command, operands, open, context } = readLine(program, words.slice(0, -1));
  const names = (kind: string | undefined, prefix: string): Promise<string[]> =>
    kind === undefined ? Promise.resolve([]) : namesOf(kind, prefix, context);
  const fitting = (head: string, found: readonly string[]): string[] =>
    found.map((word) => head + word).filter((word) => word.startsWith(typed));

  const [, flag] = /^(--[^=]+)=/.exec(typed) ?? [];
  const option = open ?? (flag === undefined ? undefined : findOption(command, flag));
  if (option) {
    const head = /^.*[=,]/.exec(typed)?.[0] ?? "";
    const fixed = option.argChoices ?? (option.name() === "phase" ? PHASES : undefined);
    const kind = option.flags.includes("<number>") ? undefined : NAME_KINDS[option.name()];
    return fitting(head, fixed ?? (await names(kind, typed.slice(head.length))));
  }
  const help = command.createHelp();
  if (typed.startsWith("-"))
    return fitting(
      "",
      help.visibleOptions(command).flatMap(({ long }) => long ?? []),
    );
  if (command.commands.length > 0)
    return fitting(
      "",
      help.visibleCommands(command).map((each) => each.name()),
    );

  const expected = command.registeredArguments;
  const argument = expected[operands.length] ?? expected.find(({ variadic }) => variadic);
  const name = argument?.name() ?? "";
  if (argument?.argChoices) return fitting("", argument.argChoices);
  if (name === "kind") return fitting("", KINDS);
  if (name === "name" && command.name() === "get")
    return names(
      NAME_KINDS[operands[0]?.replace(/s$/, "").replace("rollout", "set").replace("stack", "id") ?? ""],
      typed,
    );
  if (!name.startsWith("object")) return names(NAME_KINDS[name], typed);
  const kind = OBJECT_KINDS.find((known) => typed.startsWith(`${known}/`));
  if (kind === undefined)
    return fitting(
      "",
      OBJECT_KINDS.map((known) => `${known}/`),
    );
  return fitting(`${kind}/`, await names(kind, typed.slice(kind.length + 1)));
}

function readLine(program: Command, words: string[]): Line {
  const line: Line = { command: program, operands: [], context: program.opts<{ context?: string }>().context };
  for (const word of words) {
    const { command, open } = line;
    line.open = undefined;
    if (open?.long === "--context" || word.startsWith("--context=")) line.context = word.replace("--context=", "");
    if (open) continue;
    if (word.startsWith("-")) {
      const option = findOption(command, word);
      line.open = option?.required ? option : undefined;
      continue;
    }
    const next = command.commands.find((each) => each.name() === word);
    if (next) line.command = next;
    else line.operands.push(word);
  }
  return line;
}

function findOption(command: Command, flag: string): Option | undefined {
  const own = command.options.find(({ long, short }) => flag === long || flag === short);
  return own ?? (command.parent ? findOption(command.parent, flag) : undefined);
}
