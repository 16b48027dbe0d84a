import type { Binding } from "../../lib/model/intent.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import { Workspace } from "../run/workspace.ts";

/** The passphrases that the agent has made, where its runs look for them. */
export interface Passphrases {
  read(binding: Binding): Promise<string | undefined>;
  restore(binding: Binding, passphrase: string): Promise<void>;
}

export function passphrasesIn(dataDir: string): Passphrases {
  const fileOf = (binding: Binding): string => new Workspace(dataDir, binding).passphraseFile;
  return {
    read: (binding) => readTextIfPresent(fileOf(binding)),
    restore: (binding, passphrase) => writeFileDurably(fileOf(binding), passphrase),
  };
}
