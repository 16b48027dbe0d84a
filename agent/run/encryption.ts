import { readFile } from "node:fs/promises";
import path from "node:path";
import { digestOf, own } from "../../lib/model/json.ts";
import { StackFailure, type ActiveRun } from "../schedule/runner.ts";
import { shortStackName } from "./binding.ts";
import type { CarryOver } from "./carry-over.ts";
import type { PulumiCli } from "./pulumi-cli.ts";
import { StackFile, type Encryption } from "./stack-file.ts";
import type { SecretsProvider } from "./state.ts";
import { replaceFile } from "./workspace.ts";

const KEY_SERVICE = /^(awskms|azurekeyvault|gcpkms|hashivault):\/\//;

export interface EncryptionChoices {
  /** The checked-in file, with the spec's config over it. */
  file: StackFile;
  inState: SecretsProvider | undefined;
  /** The spec's `secretsProvider`. */
  wanted: string | undefined;
  /** Whether the run's passphrase is the user's, the only one that a checked-in salt can go with. */
  hasUsersPassphrase: boolean;
}

/**
 * Checked-in secrets need the key that came with them. Otherwise the state's provider stands, since the source never
 * learns of a key that the agent has made. Only a state that has none yet takes the spec's, or else the file's.
 */
export function chooseEncryption({ file, inState, wanted, hasUsersPassphrase }: EncryptionChoices): Encryption {
  const checkedIn = file.encryption;
  const lacksPassphrase = !namesKeyService(checkedIn) && checkedIn.encryptionsalt !== undefined && !hasUsersPassphrase;
  if (file.holdsCiphertext && (checkedIn.encryptedkey ?? checkedIn.encryptionsalt) !== undefined) {
    if (lacksPassphrase && checkedIn.encryptionsalt !== inState?.state?.salt) throw unreadable(file, inState);
    return checkedIn;
  }
  if (inState) {
    const { salt, url, encryptedkey } = inState.state ?? {};
    return inState.type === "cloud" ? { secretsprovider: url, encryptedkey } : { encryptionsalt: salt };
  }
  if (wanted === undefined || wanted === "default" || wanted === checkedIn.secretsprovider) {
    return lacksPassphrase ? {} : checkedIn;
  }
  if (wanted === "passphrase" || KEY_SERVICE.test(wanted)) return { secretsprovider: wanted };
  const message =
    "secretsProvider must be default, passphrase, or a URL that starts with " +
    "awskms://, azurekeyvault://, gcpkms:// or hashivault://.";
  throw new StackFailure("permanent", "SpecInvalid", message);
}

/** Has the CLI make keys and ciphertexts, in a project of no program, so that it never rewrites the stack's own file. */
export class Encrypter {
  /** The CLI completes it when it makes a key. */
  encryption: Encryption;
  readonly #cli: PulumiCli;
  readonly #carryOver: CarryOver;

  constructor(cli: PulumiCli, carryOver: CarryOver, encryption: Encryption) {
    this.#cli = cli;
    this.#carryOver = carryOver;
    this.encryption = encryption;
  }

  async createStack(run: ActiveRun): Promise<void> {
    // A service gives a new stack a new key, and does not show it.
    await this.#carryOver.update({ ciphertexts: {} });
    const { secretsprovider } = this.encryption;
    const flags = secretsprovider === undefined ? [] : [`--secrets-provider=${secretsprovider}`];
    await this.#withFile((cwd) => this.#cli.change(cwd, ["stack", "init", "--no-select", ...flags], run));
  }

  /** The ciphertext of each value. Only a value that the last run did not have costs a process. */
  async encrypt(values: string[]): Promise<Map<string, string>> {
    const ciphertexts = new Map<string, string>();
    const idOf = (value: string): string => digestOf([this.encryption, value]);
    for (const value of new Set(values)) {
      ciphertexts.set(value, own(this.#carryOver.content.ciphertexts, idOf(value)) ?? (await this.#encrypt(value)));
    }
    const byId = [...ciphertexts].map(([value, ciphertext]) => [idOf(value), ciphertext] as const);
    await this.#carryOver.update({ ciphertexts: Object.fromEntries(byId) });
    return ciphertexts;
  }

  async #encrypt(value: string): Promise<string> {
    const file = await this.#withFile(async (cwd) => {
      // The CLI drops one closing newline.
      const { exitCode, tail } = await this.#cli.query(cwd, ["config", "set", "--secret", "value"], `${value}\n`);
      if (exitCode !== 0) throw this.#cli.backendFailure(tail);
    });
    const ciphertext = file.ciphertextOf("value");
    if (ciphertext === undefined) throw new Error(`Pulumi wrote no secret to ${file.name}.`);
    return ciphertext;
  }

  async #withFile(command: (cwd: string) => Promise<void>): Promise<StackFile> {
    const { bareProjectDir, binding } = this.#cli.workspace;
    const name = `Pulumi.${shortStackName(binding)}.yaml`;
    await replaceFile(path.join(bareProjectDir, name), JSON.stringify(this.encryption));
    await command(bareProjectDir);
    const file = new StackFile(name, await readFile(path.join(bareProjectDir, name), "utf8"), binding.project);
    this.encryption = file.encryption;
    return file;
  }
}

function namesKeyService({ secretsprovider = "" }: Encryption): boolean {
  return KEY_SERVICE.test(secretsprovider);
}

function unreadable({ name }: StackFile, inState: SecretsProvider | undefined): StackFailure {
  const message =
    `${name} holds secrets that were encrypted with a passphrase that the run does not use. ` +
    (inState
      ? "Give their values in secretsRef instead, or, if the state has that passphrase too, give it"
      : "Give that passphrase") +
    " as PULUMI_CONFIG_PASSPHRASE in envRefs.";
  return new StackFailure("repairable", "PassphraseMissing", message);
}
