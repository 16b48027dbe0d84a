import { FleetError } from "../../lib/model/errors.ts";
import { stateKey } from "../../lib/model/intent.ts";
import { isService } from "./backend.ts";
import { shortStackName } from "./binding.ts";
import { locksIn, type StateLock } from "./locks.ts";
import type { PulumiCli } from "./pulumi-cli.ts";
import { describeState } from "./state.ts";
import type { Turns } from "./turns.ts";

/** A service tells only how long ago an update began, which changes between the question and the answer. */
const AGE = /, started .*/;

/** Describes the state's locks, or gives "" if it has none. Removes them, and then gives "", if `confirmed` is that. */
export async function unlock(
  cli: PulumiCli,
  turns: Turns,
  confirmed: string | undefined,
  signal: AbortSignal,
): Promise<string> {
  const { binding, bareProjectDir } = cli.workspace;
  const endTurn = await turns.take(stateKey(binding), signal);
  try {
    if (turns.isOperating(stateKey(binding))) {
      const message = "The lock belongs to the agent's own run, which is under way. Wait for it, or cancel the run.";
      throw new FleetError("failed", message);
    }
    const locks = isService(binding.backend) ? [] : await listLocks(cli);
    const description = isService(binding.backend) ? await updateInProgress(cli) : locks.map(describe).join(" and ");
    if (description === "" || description.replace(AGE, "") !== confirmed?.replace(AGE, "")) return description;
    await cli.clearLocks(bareProjectDir, locks);
    return "";
  } finally {
    endTurn();
  }
}

/** Who holds a stack of Pulumi Cloud, or "" if nobody does. */
export async function updateInProgress(cli: PulumiCli): Promise<string> {
  const { exitCode, stdout, tail } = await cli.query(cli.workspace.bareProjectDir, ["stack"]);
  const [, kind, age, author] = /^ +(\w+) in progress:\s+Started: (.*)\s+Requested By: (.*)/m.exec(stdout) ?? [];
  if (kind !== undefined) return `${author ?? ""}'s ${kind.toLowerCase()}, started ${age ?? ""}`;
  if (exitCode !== 0) throw cli.backendFailure(tail);
  return "";
}

/** No command lists locks. Renaming a stack to its own name is refused for its locks, or else because the name is taken. */
async function listLocks(cli: PulumiCli): Promise<StateLock[]> {
  const { binding, bareProjectDir } = cli.workspace;
  const { tail } = await cli.probeLock(bareProjectDir, ["stack", "rename", "--", shortStackName(binding)]);
  const locks = locksIn(tail);
  if (locks.length > 0 || /^error: a stack named \S+ already exists/m.test(tail)) return locks;
  if (!/^error: no stack named/m.test(tail)) throw cli.backendFailure(tail);
  const message = `There is no stack ${describeState(binding)}. A lock on its name is a file under .pulumi/locks there.`;
  throw new FleetError("not-found", message);
}

function describe({ user, host, pid, takenAtMs }: StateLock): string {
  return `${user}@${host} (pid ${pid}) since ${new Date(takenAtMs).toISOString()}`;
}
