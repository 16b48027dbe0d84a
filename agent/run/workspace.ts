import { existsSync } from "node:fs";
import { copyFile, mkdir, rename, rm, symlink, writeFile } from "node:fs/promises";
import path from "node:path";
import { hasCode } from "../../lib/model/errors.ts";
import { stateKey, type Binding } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import { fencePackage } from "../build/builds.ts";

const ASIDE = ".aside";

/**
 * A stack's private folder. Its paths get into URNs and into state, so they follow from the state alone: they are the
 * same on every commit, and for a later stack that takes an orphaned state over.
 */
export class Workspace {
  readonly binding: Binding;
  readonly root: string;
  readonly source: string;
  /** Exists only during an attempt. */
  readonly temporary: string;
  /** A project with no program, for the commands that need none. */
  readonly bareProjectDir: string;
  /** The run's way into Kubernetes, as the spec's service account or else as the agent. */
  readonly kubeconfigFile: string;
  /** The folder of the file backend that `AGENT_VOLUME` stands for. */
  readonly volumeBackend: string;
  /** It outlives the folder: the backend may keep the state, and the hub may hold it for another stack. */
  readonly passphraseFile: string;
  readonly #plugins: string;

  /** With `scratch`, the same state is reached from that folder, and a run under way is not disturbed. */
  constructor(dataDir: string, binding: Binding, scratch?: string) {
    const name = digestOf(stateKey(binding)).slice(0, 20);
    this.binding = binding;
    this.root = scratch ?? path.join(dataDir, "stacks", name);
    this.source = path.join(this.root, "source");
    this.temporary = path.join(this.root, "tmp");
    this.bareProjectDir = path.join(this.temporary, "bare-project");
    this.kubeconfigFile = path.join(this.root, "kubeconfig");
    this.volumeBackend = path.join(dataDir, "state");
    this.passphraseFile = path.join(dataDir, "passphrases", name);
    this.#plugins = pluginsDirOf(dataDir);
  }

  /** The variables that lead a process here. A spec cannot change them. */
  get env(): Record<"HOME" | "PULUMI_HOME" | "PULUMI_CREDENTIALS_PATH" | "TMPDIR", string> {
    const home = path.join(this.root, "home");
    return {
      HOME: home,
      PULUMI_HOME: path.join(home, ".pulumi"),
      // The CLI saves the access token and the backend's URL, and would go on using a token that the spec has dropped.
      PULUMI_CREDENTIALS_PATH: path.join(this.temporary, "credentials"),
      TMPDIR: this.temporary,
    };
  }

  /** Makes all but the source and the kubeconfig. */
  async prepare(): Promise<void> {
    const { PULUMI_HOME } = this.env;
    await this.tidy();
    for (const folder of [PULUMI_HOME, this.bareProjectDir, this.#plugins, this.volumeBackend]) {
      await mkdir(folder, { recursive: true, mode: 0o700 });
    }
    await symlink(this.#plugins, path.join(PULUMI_HOME, "plugins")).catch((error: unknown) => {
      if (!hasCode(error, "EEXIST")) throw error;
    });
    // A file in place of their folder keeps the CLI from writing debug logs of itself, which nobody would read.
    await writeFile(path.join(PULUMI_HOME, "logs"), "");
    await fencePackage(this.root);
    const project = { name: this.binding.project, runtime: "nodejs" };
    await writeFile(path.join(this.bareProjectDir, "Pulumi.yaml"), JSON.stringify(project));
  }

  /** Keeps the last run's program, which a destroy may need, and its kubeconfig until the next `tidy`, also over a crash. */
  async setAside(): Promise<void> {
    await mkdir(this.source, { recursive: true });
    await rename(this.source, this.source + ASIDE);
    if (existsSync(this.kubeconfigFile)) await copyFile(this.kubeconfigFile, this.kubeconfigFile + ASIDE);
  }

  /** Removes what an attempt or a preview leaves, such as credentials. */
  async tidy(): Promise<void> {
    for (const kept of [this.source, this.kubeconfigFile].filter((file) => existsSync(file + ASIDE))) {
      await rm(kept, { recursive: true, force: true });
      await rename(kept + ASIDE, kept);
    }
    for (const folder of [this.temporary, path.join(this.env.PULUMI_HOME, "logs")]) {
      await rm(folder, { recursive: true, force: true });
    }
  }

  async remove(): Promise<void> {
    await rm(this.root, { recursive: true, force: true });
  }
}

/** Pulumi's plugin cache, which all stacks share. */
export function pluginsDirOf(dataDir: string): string {
  return path.join(dataDir, "plugins");
}

/** What is there may be a link, which must not be written through. */
export async function replaceFile(file: string, text: string): Promise<void> {
  await rm(file, { force: true });
  await writeFile(file, text, { mode: 0o600 });
}
