// What must outlive Redis, and must not be in it. All the hubs of a fleet share one such file.
import { createPrivateKey, hash, randomBytes, X509Certificate } from "node:crypto";
import { link, realpath, rm } from "node:fs/promises";
import * as z from "zod";
import { FleetError, hasCode } from "../model/errors.ts";
import { createAuthority, fingerprintOf } from "./certificates.ts";
import { readTextIfPresent, writeFileDurably } from "./files.ts";

const FORMAT = 2;

const hex256 = z.string().regex(/^[0-9a-f]{64}$/);

/** These are rotated together. */
const keySet = z.object({
  createdAt: z.iso.datetime(),
  ca: z
    .object({ certificate: z.string(), privateKey: z.string() })
    .refine(({ certificate, privateKey }) =>
      new X509Certificate(certificate).checkPrivateKey(createPrivateKey(privateKey)),
    ),
  encryptionKey: hex256,
  adminToken: z.string().min(32),
});

const keyFile = z.object({
  format: z.literal(FORMAT),
  /** The fingerprint of the fleet's first CA, which marks its data and its backups. */
  fleetId: hex256,
  /** Gives each secret text a name that outlasts every rotation. It decrypts nothing. */
  hashKey: hex256,
  /** Oldest first. */
  keys: z.tuple([keySet], keySet),
  /** Taken back from an older file, to read a backup. */
  formerEncryptionKeys: z.array(hex256).default([]),
});

export type KeySet = z.infer<typeof keySet>;
export type KeyFile = z.infer<typeof keyFile>;

export const KEY_ID_BYTES = 6;

/** Names an encryption key, and the set that it is in. */
export function keyIdOf(encryptionKey: string): string {
  return hash("sha256", `id ${encryptionKey}`).slice(0, 2 * KEY_ID_BYTES);
}

export function encryptionKeysOf({ keys, formerEncryptionKeys }: KeyFile): string[] {
  return [...formerEncryptionKeys, ...keys.map(({ encryptionKey }) => encryptionKey)];
}

export async function createKeySet(): Promise<KeySet> {
  return {
    createdAt: new Date().toISOString(),
    ca: await createAuthority(),
    encryptionKey: randomBytes(32).toString("hex"),
    adminToken: `sft_${randomBytes(32).toString("base64url")}`,
  };
}

export async function readKeyFile(file: string): Promise<KeyFile> {
  const text = await readTextIfPresent(file);
  if (text === undefined) throw new FleetError("invalid", `There is no key file ${file}.`);
  return parseKeyFile(text, file);
}

/** `origin` names the text in errors. */
export function parseKeyFile(text: string, origin: string): KeyFile {
  let format: unknown;
  try {
    const content = JSON.parse(text) as { format?: unknown };
    format = content.format;
    return keyFile.parse(content);
  } catch {
    // The parsers' messages would quote the keys.
    const fault =
      typeof format === "number" && format > FORMAT
        ? `has format ${format}, and this version of stackfleet reads ${FORMAT}. Upgrade it`
        : "is damaged, or is no key file. Restore it from its backup";
    throw new FleetError("invalid", `${origin} ${fault}.`);
  }
}

/** That of a new fleet. */
export async function newKeyFileText(): Promise<string> {
  const first = await createKeySet();
  return textOf({
    format: FORMAT,
    fleetId: fingerprintOf(first.ca.certificate),
    hashKey: randomBytes(32).toString("hex"),
    keys: [first],
    formerEncryptionKeys: [],
  });
}

/** Returns false, and changes nothing, if the file exists. */
export async function createKeyFile(file: string): Promise<boolean> {
  if ((await readTextIfPresent(file)) !== undefined) return false;
  // A link never replaces a file, so of two hubs that start at once, both end up with the first one's keys.
  const draft = `${file}.${randomBytes(6).toString("hex")}`;
  await writeFileDurably(draft, await newKeyFileText());
  try {
    await link(draft, file);
    return true;
  } catch (error) {
    if (hasCode(error, "EEXIST")) return false;
    throw error;
  } finally {
    await rm(draft);
  }
}

export async function rewriteKeyFile(file: string, content: KeyFile): Promise<void> {
  try {
    await writeFileDurably(await realpath(file), textOf(content));
  } catch (error) {
    if (!hasCode(error, "EROFS", "EACCES")) throw error;
    throw new FleetError("invalid", `${file} cannot be written. Change a copy, and then put that in its place.`);
  }
}

function textOf(content: KeyFile): string {
  return `${JSON.stringify(content, null, 2)}\n`;
}
