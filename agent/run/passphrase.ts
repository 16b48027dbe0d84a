import { randomBytes } from "node:crypto";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import { StackFailure } from "../schedule/runner.ts";
import { isService } from "./backend.ts";
import { keyOf } from "./state-secrets.ts";
import type { StateSummary } from "./state.ts";
import type { Workspace } from "./workspace.ts";

const WRONG_PASSPHRASE = /^error: .*(incorrect passphrase|passphrase must be set with)/m;

const pending = new Map<string, Promise<string>>();

export function givesPassphrase(env: NodeJS.ProcessEnv): boolean {
  return env.PULUMI_CONFIG_PASSPHRASE !== undefined || Boolean(env.PULUMI_CONFIG_PASSPHRASE_FILE);
}

/**
 * The agent's own passphrase, if that is the one to use. It makes one only for a state that has no secrets provider
 * yet. The user's comes first, unless the state was encrypted with the agent's before they gave theirs.
 */
export async function ownPassphrase(
  { passphraseFile, binding }: Workspace,
  { secretsProvider }: StateSummary,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  if (!givesPassphrase(env) && !secretsProvider && !isService(binding.backend)) {
    return readOrMakeKey(passphraseFile);
  }
  const own = await readTextIfPresent(passphraseFile);
  if (own === undefined || !givesPassphrase(env)) return own;
  const salt = secretsProvider?.state?.salt;
  return salt !== undefined && (await keyOf(own, salt)) ? own : undefined;
}

/** A random key in a private file. Two callers that ask at once get the same. */
export function readOrMakeKey(file: string): Promise<string> {
  const readOrMake = async (): Promise<string> => {
    const existing = await readTextIfPresent(file);
    if (existing !== undefined) return existing;
    const key = randomBytes(32).toString("base64url");
    await writeFileDurably(file, key);
    return key;
  };
  const key = pending.get(file) ?? readOrMake().finally(() => pending.delete(file));
  pending.set(file, key);
  return key;
}

/** The failure that the CLI's `output` tells of, if it is for want of the right passphrase. */
export function passphraseFailure(output: string, { passphraseFile }: Workspace): StackFailure | undefined {
  if (!WRONG_PASSPHRASE.test(output)) return undefined;
  const message =
    "The stack needs a passphrase, and the run has none or the wrong one. " +
    "If the passphrase is yours, give it as PULUMI_CONFIG_PASSPHRASE in envRefs. " +
    `If an agent made it, it was in ${passphraseFile}: restore that file from a backup. ` +
    "A new passphrase cannot open the secrets in an existing state.";
  return new StackFailure("repairable", "PassphraseMissing", message);
}
