import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import path from "node:path";
import { canonicalJson, type Json } from "../../lib/model/json.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import type { ObjectData } from "../references.ts";
import { readOrMakeKey } from "./passphrase.ts";
import type { Workspace } from "./workspace.ts";

/** What one run of a stack leaves for the next, and for a destroy that has neither the source nor the Secrets. */
export interface CarriedOver {
  /** The values that it took from Secrets and ConfigMaps. */
  objects: ObjectData;
  /** The backend's URL, if it has credentials in it. */
  backendUrl?: string;
  /** The ESC environments in the stack's file, which may be where providers get their credentials. */
  environment?: Json;
  /** Secret config, by a digest of the value and of what encrypted it. */
  ciphertexts: Record<string, string>;
  secretOutputs: string[];
  /** Of the last update that succeeded. */
  baseline?: Baseline;
}

/** The parts of an intent that decide what its resources are called. An update that changes any is previewed. */
export interface Baseline {
  /** A digest. Absent once an update of another kind has begun, since the state may then be partly that one's. */
  source?: string;
  /** Where objects that name no namespace go. */
  namespace: string;
  pattern?: string;
  set?: string;
  customer?: string;
}

const NOTHING: CarriedOver = { objects: {}, ciphertexts: {}, secretOutputs: [] };

/** Keeps that in the stack's folder, encrypted with a key that is outside it. Losing it loses no state. */
export class CarryOver {
  readonly #file: string;
  readonly #keyFile: string;
  #content = NOTHING;
  #isDetached = false;

  static async open({ root, passphraseFile }: Workspace): Promise<CarryOver> {
    const carryOver = new CarryOver(path.join(root, "carry-over"), path.join(passphraseFile, "..", "carry-over"));
    await carryOver.#load();
    return carryOver;
  }

  private constructor(file: string, keyFile: string) {
    this.#file = file;
    this.#keyFile = keyFile;
  }

  get content(): CarriedOver {
    return this.#content;
  }

  /** From now on, updates do not reach the disk. */
  detach(): void {
    this.#isDetached = true;
  }

  async update(changes: Partial<CarriedOver>): Promise<void> {
    const content = { ...this.#content, ...changes };
    if (canonicalJson(content) === canonicalJson(this.#content)) return;
    if (!this.#isDetached) await this.#save(content);
    this.#content = content;
  }

  async #save(content: CarriedOver): Promise<void> {
    const nonce = randomBytes(12);
    const cipher = createCipheriv("aes-256-gcm", await this.#key(), nonce);
    const sealed = Buffer.concat([cipher.update(JSON.stringify(content)), cipher.final()]);
    await writeFileDurably(
      this.#file,
      [nonce, cipher.getAuthTag(), sealed].map((part) => part.toString("base64")).join(":"),
    );
  }

  async #load(): Promise<void> {
    const text = await readTextIfPresent(this.#file);
    const [nonce, tag, sealed] = (text ?? "").split(":").map((part) => Buffer.from(part, "base64"));
    if (!nonce || !tag || !sealed) return;
    const key = await this.#key();
    try {
      const decipher = createDecipheriv("aes-256-gcm", key, nonce).setAuthTag(tag);
      this.#content = JSON.parse(Buffer.concat([decipher.update(sealed), decipher.final()]).toString()) as CarriedOver;
    } catch {
      // Its key was lost. The next run makes it anew.
    }
  }

  async #key(): Promise<Buffer> {
    return Buffer.from(await readOrMakeKey(this.#keyFile), "base64url");
  }
}
