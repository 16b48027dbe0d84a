// Pulumi's file backend copies the whole state twice for each operation, and never removes a copy.
import { readdir, rm } from "node:fs/promises";
import path from "node:path";
import { hasCode } from "../../lib/model/errors.ts";
import { AGENT_VOLUME } from "../../lib/model/intent.ts";
import { shortStackName } from "./binding.ts";
import type { Workspace } from "./workspace.ts";

const KEPT_OPERATIONS = 10;

/** The time in nanoseconds, which the files of one operation share. */
const STAMP = /[-.](\d{19})\.(history\.|checkpoint\.)?json(\.\w+)*$/;

/** Leaves the history and the backups of the stack's last operations. A backend of the user's is theirs to trim. */
export async function trimHistory({ binding, volumeBackend }: Workspace, kept = KEPT_OPERATIONS): Promise<void> {
  if (binding.backend !== AGENT_VOLUME) return;
  for (const kind of ["history", "backups"]) {
    const folder = path.join(volumeBackend, ".pulumi", kind, binding.project, shortStackName(binding));
    const names = await readdir(folder).catch((error: unknown) => {
      if (hasCode(error, "ENOENT")) return [];
      throw error;
    });
    const stampOf = (name: string): string | undefined => STAMP.exec(name)?.[1];
    const newestFirst = [...new Set(names.flatMap((name) => stampOf(name) ?? []))].sort().reverse();
    const old = new Set<string | undefined>(newestFirst.slice(kept));
    for (const name of names) if (old.has(stampOf(name))) await rm(path.join(folder, name), { force: true });
  }
}
