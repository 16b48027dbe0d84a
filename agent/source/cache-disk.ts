// How a FolderCache lies on disk: each entry is a folder, with a note beside it whose time is that of its last use.
import { randomBytes } from "node:crypto";
import { existsSync, renameSync, rmSync, utimesSync, type Stats } from "node:fs";
import { chmod, lstat, mkdir, mkdtemp, open, readdir, readFile, rename, rm } from "node:fs/promises";
import path from "node:path";
import { hasCode } from "../../lib/model/errors.ts";
import { writeFileDurably } from "../../lib/platform/files.ts";

/** Of what is half made, or half removed. */
const PARTIAL_PREFIX = "partial-";
const ENTRY_FILE = /^([0-9a-f]{32})(\.json(\..*\.tmp)?)?$/;
const FLUSHES_AT_ONCE = 16;

export interface Entry {
  folder: string;
  bytes: number;
  /** The names of the entries that were taken while this one was filled, into which it may link. */
  needs: string[];
  label?: string;
}

/** The whole entries by name, least recently used first. Clears what an earlier agent left half done. */
export async function loadEntries(root: string): Promise<Map<string, Entry>> {
  await mkdir(root, { recursive: true });
  const found: { name: string; entry: Entry; usedAtMs: number }[] = [];
  for (const file of await readdir(root)) {
    const name = ENTRY_FILE.exec(file)?.[1];
    const folder = path.join(root, name ?? file);
    const isWhole = name !== undefined && existsSync(folder) && existsSync(noteOf(folder)) && !file.endsWith(".tmp");
    if (isWhole && file === name) {
      const entry = { ...(JSON.parse(await readFile(noteOf(folder), "utf8")) as Omit<Entry, "folder">), folder };
      found.push({ name, entry, usedAtMs: (await lstat(noteOf(folder))).mtimeMs });
    } else if (name === undefined ? file.startsWith(PARTIAL_PREFIX) : !isWhole) {
      await removeTree(path.join(root, file));
    }
  }
  return new Map(found.sort((a, b) => a.usedAtMs - b.usedAtMs).map(({ name, entry }) => [name, entry]));
}

/** Makes `folder` whole or not at all. `fill` gives what only it knows about the entry. */
export async function makeEntry(
  folder: string,
  fill: (partial: string) => Promise<Pick<Entry, "needs" | "label">>,
): Promise<Entry> {
  const partial = await mkdtemp(path.join(path.dirname(folder), PARTIAL_PREFIX));
  try {
    // A power cut could otherwise leave a program that is an empty file, and running that deletes everything.
    const note = { ...(await fill(partial)), bytes: await flushTree(partial) };
    await writeFileDurably(noteOf(folder), JSON.stringify(note));
    await rename(partial, folder);
    return { ...note, folder };
  } finally {
    await removeTree(partial);
  }
}

/** For an entry whose files have changed. */
export async function measureAgain(entry: Entry): Promise<void> {
  let bytes = 0;
  for (const file of await listTree(entry.folder, [])) bytes += await lstat(file).then(roomOf, () => 0);
  if (entry.bytes === bytes) return;
  entry.bytes = bytes;
  const { folder, ...note } = entry;
  await writeFileDurably(noteOf(folder), JSON.stringify(note));
}

export function markUsed({ folder }: Entry): void {
  const nowSeconds = (performance.timeOrigin + performance.now()) / 1000;
  try {
    utimesSync(noteOf(folder), nowSeconds, nowSeconds);
  } catch {
    // Only the order of removal after a restart depends on it.
  }
}

/** The entry is gone, and its name free, before the first pause. Its files take longer. */
export async function removeEntry({ folder }: Entry): Promise<void> {
  const partial = path.join(path.dirname(folder), PARTIAL_PREFIX + randomBytes(6).toString("hex"));
  if (existsSync(folder)) renameSync(folder, partial);
  rmSync(noteOf(folder), { force: true });
  await removeTree(partial);
}

function noteOf(folder: string): string {
  return `${folder}.json`;
}

async function removeTree(root: string): Promise<void> {
  const remove = (): Promise<void> => rm(root, { recursive: true, force: true });
  await remove().catch(async (error: unknown) => {
    if (!hasCode(error, "EACCES", "EPERM")) throw error;
    // Go, for one, makes its modules' folders read-only.
    await listTree(root, [], (folder) => chmod(folder, 0o700));
    await remove();
  });
}

/** Returns the room that the tree takes. */
async function flushTree(root: string): Promise<number> {
  let bytes = 0;
  // The workers share one iterator, so each file is taken once.
  const queue = (await listTree(root, [])).values();
  const flushNext = async (): Promise<void> => {
    for (const file of queue) {
      const handle = await open(file, "r");
      try {
        await handle.sync();
        const stats = await handle.stat();
        bytes += roomOf(stats);
      } finally {
        await handle.close();
      }
    }
  };
  await Promise.all(Array.from({ length: FLUSHES_AT_ONCE }, flushNext));
  return bytes;
}

function roomOf({ size, blocks }: Stats): number {
  return Math.max(size, blocks * 512);
}

/** A folder and all under it but links, which readdir's own recursion follows in some versions of Node. */
async function listTree(folder: string, found: string[], enter?: (folder: string) => Promise<void>): Promise<string[]> {
  found.push(folder);
  await enter?.(folder);
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await listTree(path.join(folder, entry.name), found, enter);
    else if (entry.isFile()) found.push(path.join(folder, entry.name));
  }
  return found;
}
