import { randomBytes } from "node:crypto";
import { link, rm } from "node:fs/promises";
import { z } from "zod";
import { FleetError, hasCode } from "../../lib/model/errors.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import { createAuthority } from "./authority.ts";

const keyFile = z.object({
  format: z.literal(1),
  ca: z.object({ certificate: z.string(), privateKey: z.string() }),
  encryptionKey: z.string().regex(/^[0-9a-f]{64}$/),
  adminToken: z.string().min(32),
});

/** What must outlive Redis, and must not be in it. All the hubs of a fleet share one file. */
export type HubKeys = z.infer<typeof keyFile>;

/** Reads the key file, making it first if there is none. */
export async function loadKeys(file: string): Promise<HubKeys> {
  const text = await readTextIfPresent(file);
  if (text === undefined) {
    await createKeyFile(file);
    return loadKeys(file);
  }
  try {
    return keyFile.parse(JSON.parse(text));
  } catch {
    // The parser's message would quote the keys.
    throw new FleetError(
      "invalid",
      `${file} is not a key file that this hub can read. Restore it, or upgrade the hub.`,
    );
  }
}

async function createKeyFile(file: string): Promise<void> {
  const keys: HubKeys = {
    format: 1,
    ca: await createAuthority(),
    encryptionKey: randomBytes(32).toString("hex"),
    adminToken: `sft_${randomBytes(32).toString("base64url")}`,
  };
  // A link never replaces a file, so of two hubs that start at once, both end up with the first one's keys.
  const draft = `${file}.${randomBytes(6).toString("hex")}`;
  await writeFileDurably(draft, JSON.stringify(keys, null, 2));
  try {
    await link(draft, file);
  } catch (error) {
    if (!hasCode(error, "EEXIST")) throw error;
  } finally {
    await rm(draft);
  }
}
