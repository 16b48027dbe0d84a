import { mkdir, readdir } from "node:fs/promises";
import path from "node:path";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import { launcherOf, version } from "../../lib/platform/installation.ts";

const FOLDER_PREFIX = "resource-stackfleet-v";

/** Puts the provider of ObjectPatch and ObjectApply into Pulumi's plugin cache, where every runtime finds it. */
export async function installOwnPlugin(pluginsDir: string): Promise<void> {
  await mkdir(path.join(pluginsDir, FOLDER_PREFIX + version), { recursive: true, mode: 0o700 });
  // Each stack has a home of its own, and would otherwise start with no cache and keep a copy.
  const launcher = launcherOf("provider/main", path.join(pluginsDir, FOLDER_PREFIX + version, "cache"));
  // A state may ask for the very version that last wrote it, so this one answers for the earlier ones too.
  for (const entry of await readdir(pluginsDir, { withFileTypes: true })) {
    if (!entry.isDirectory() || !entry.name.startsWith(FOLDER_PREFIX)) continue;
    const file = path.join(pluginsDir, entry.name, "pulumi-resource-stackfleet");
    // The agent must be able to start on a full disk.
    if ((await readTextIfPresent(file)) !== launcher) await writeFileDurably(file, launcher, 0o755);
  }
}
