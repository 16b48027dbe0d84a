import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";
import { SECRET_MASK } from "../../lib/model/report.ts";

const NONCE_BYTES = 12;
const TAG_BYTES = 16;
/** A sealed text, between two characters for private use. */
const SEALED_TEXT = /\uE000([-\w]+)\uE001/g;

/** Encrypts what may be secret before it goes to Redis (invariant 7), with AES-256-GCM. */
export class Sealer {
  readonly #key: Buffer;
  readonly #nonceKey: Buffer;

  constructor(key: Buffer) {
    this.#key = key;
    this.#nonceKey = Buffer.from(hkdfSync("sha256", key, "", "nonce", 32));
  }

  /**
   * The same text always gives the same result, so that specs and intents can be compared and digested while sealed.
   * The nonce is a keyed hash of the text, so two texts never share one.
   */
  sealText(text: string): string {
    const nonce = createHmac("sha256", this.#nonceKey).update(text).digest().subarray(0, NONCE_BYTES);
    return `\uE000${this.seal(Buffer.from(text), nonce).toString("base64url")}\uE001`;
  }

  /** Opens each sealed text within `text`. What only looks like one, such as a customer's value, stays as it is. */
  openText(text: string): string {
    return text.replace(SEALED_TEXT, (whole, sealed: string) => {
      try {
        return this.open(Buffer.from(sealed, "base64url")).toString();
      } catch {
        return whole;
      }
    });
  }

  seal(content: Uint8Array, nonce: Buffer = randomBytes(NONCE_BYTES)): Buffer {
    const cipher = createCipheriv("aes-256-gcm", this.#key, nonce);
    return Buffer.concat([nonce, cipher.update(content), cipher.final(), cipher.getAuthTag()]);
  }

  open(sealed: Buffer): Buffer {
    const decipher = createDecipheriv("aes-256-gcm", this.#key, sealed.subarray(0, NONCE_BYTES));
    decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  }
}

export function maskSealed(text: string): string {
  return text.replace(SEALED_TEXT, SECRET_MASK);
}
