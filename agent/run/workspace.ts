import { randomBytes } from "node:crypto";
import { mkdir, rm, symlink } from "node:fs/promises";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { kubeconfigText, type Kubeconfig } from "../../lib/kube/kubeconfig.ts";
import { hasCode } from "../../lib/model/errors.ts";
import { AGENT_VOLUME, stateKey, type Binding } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import { fencePackage } from "../build/builds.ts";

const pendingPassphrases = new Map<string, Promise<string>>();

/**
 * A stack's private folder. Its paths get into URNs and into state, so they follow from the state alone: they are the
 * same on every commit, and for a later stack that takes an orphaned state over.
 */
export class Workspace {
  readonly binding: Binding;
  readonly root: string;
  readonly source: string;
  /** Emptied before each run. */
  readonly temporary: string;
  /** The folder of the file backend that `AGENT_VOLUME` stands for. */
  readonly volumeBackend: string;
  readonly #plugins: string;
  readonly #passphraseFile: string;

  constructor(dataDir: string, binding: Binding) {
    const name = digestOf(stateKey(binding)).slice(0, 20);
    this.binding = binding;
    this.root = path.join(dataDir, "stacks", name);
    this.source = path.join(this.root, "source");
    this.temporary = path.join(this.root, "tmp");
    this.volumeBackend = path.join(dataDir, "state");
    this.#plugins = path.join(dataDir, "plugins");
    // It outlives the folder: the backend keeps backups that it opens, and the hub may hold it for another stack.
    this.#passphraseFile = path.join(dataDir, "passphrases", name);
  }

  get backendUrl(): string {
    return this.binding.backend === AGENT_VOLUME ? pathToFileURL(this.volumeBackend).href : this.binding.backend;
  }

  /** Makes all but the source, and returns the variables that lead a process here. */
  async prepare(kubeconfig: Kubeconfig): Promise<NodeJS.ProcessEnv> {
    const home = path.join(this.root, "home");
    const env = {
      HOME: home,
      PULUMI_HOME: path.join(home, ".pulumi"),
      TMPDIR: this.temporary,
      KUBECONFIG: path.join(this.root, "kubeconfig"),
    };
    await rm(this.temporary, { recursive: true, force: true });
    for (const folder of [env.PULUMI_HOME, this.temporary, this.#plugins, this.volumeBackend]) {
      await mkdir(folder, { recursive: true, mode: 0o700 });
    }
    await symlink(this.#plugins, path.join(env.PULUMI_HOME, "plugins")).catch((error: unknown) => {
      if (!hasCode(error, "EEXIST")) throw error;
    });
    await fencePackage(this.root);
    const text = kubeconfigText(kubeconfig);
    if ((await readTextIfPresent(env.KUBECONFIG)) !== text) await writeFileDurably(env.KUBECONFIG, text);
    return env;
  }

  readPassphrase(): Promise<string | undefined> {
    return readTextIfPresent(this.#passphraseFile);
  }

  /** Makes the state's passphrase unless it has one. Two stacks that ask at once get the same. */
  ensurePassphrase(): Promise<string> {
    const file = this.#passphraseFile;
    const pending = pendingPassphrases.get(file) ?? readOrMake(file).finally(() => pendingPassphrases.delete(file));
    pendingPassphrases.set(file, pending);
    return pending;
  }

  async remove(): Promise<void> {
    await rm(this.root, { recursive: true, force: true });
  }
}

async function readOrMake(file: string): Promise<string> {
  const existing = await readTextIfPresent(file);
  if (existing !== undefined) return existing;
  const passphrase = randomBytes(32).toString("base64url");
  await writeFileDurably(file, passphrase);
  return passphrase;
}
