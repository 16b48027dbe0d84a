// Opens what Pulumi has encrypted with a passphrase. The CLI would derive the key anew each time, by a million hashes.
import { createDecipheriv, pbkdf2 } from "node:crypto";
import { promisify } from "node:util";
import { digestOf, isJsonObject, type Json } from "../../lib/model/json.ts";
import { SECRET_SIGNATURE, SIGNATURE_KEY } from "./events.ts";

const PULUMI_KEY_ITERATIONS = 1_000_000;
const GCM_TAG_BYTES = 16;
const MOST_KEYS = 2000;

/** By the digest of the passphrase and the salt, so only a caller that has both finds one. The oldest comes first. */
const keys = new Map<string, Buffer>();

/**
 * The key, if this is the right passphrase. Pulumi's `v1:SALT:v1:NONCE:CIPHERTEXT` holds a known text that is
 * encrypted with it.
 */
export async function keyOf(passphrase: string, encryptionSalt: string): Promise<Buffer | undefined> {
  const id = digestOf([passphrase, encryptionSalt]);
  const [version, salt, ...sample] = encryptionSalt.split(":");
  if (version !== "v1" || !salt) return undefined;
  const key =
    keys.get(id) ??
    (await promisify(pbkdf2)(passphrase, Buffer.from(salt, "base64"), PULUMI_KEY_ITERATIONS, 32, "sha256"));
  try {
    decrypt(sample.join(":"), key);
  } catch {
    return undefined;
  }
  keys.set(id, key);
  if (keys.size > MOST_KEYS) keys.delete(keys.keys().next().value ?? "");
  return key;
}

/** A part of a state as `pulumi stack export --show-secrets` gives it. Undefined if any secret cannot be opened. */
export function withPlaintexts<Part>(part: Part, key: Buffer): Part | undefined {
  const open = (value: Json, isInSecret: boolean): Json => {
    if (Array.isArray(value)) return value.map((item) => open(item, isInSecret));
    if (!isJsonObject(value)) return value;
    if (value[SIGNATURE_KEY] !== SECRET_SIGNATURE || typeof value.ciphertext !== "string")
      return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, open(item, isInSecret)]));
    // A secret within a secret is not encrypted again.
    const inner = JSON.parse(isInSecret ? value.ciphertext : decrypt(value.ciphertext, key)) as Json;
    return { [SIGNATURE_KEY]: SECRET_SIGNATURE, plaintext: JSON.stringify(open(inner, true)) };
  };
  try {
    return open(part as Json, false) as Part;
  } catch {
    // A parser's message would quote the secret.
    return undefined;
  }
}

function decrypt(ciphertext: string, key: Buffer): string {
  const [version, nonce = "", text = ""] = ciphertext.split(":");
  if (version !== "v1") throw new Error("The ciphertext is of an unknown version.");
  const sealed = Buffer.from(text, "base64");
  const decipher = createDecipheriv("aes-256-gcm", key, Buffer.from(nonce, "base64"), { authTagLength: GCM_TAG_BYTES });
  decipher.setAuthTag(sealed.subarray(-GCM_TAG_BYTES));
  return Buffer.concat([decipher.update(sealed.subarray(0, -GCM_TAG_BYTES)), decipher.final()]).toString();
}
