import { randomFillSync } from "node:crypto";

/** A call for a few bytes costs about as much as one for all of these. */
const pool = Buffer.alloc(4096);
let used = pool.length;

/** For ids and salts of up to 4,096 bytes. */
export function randomHex(bytes: number): string {
  if (used + bytes > pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  used += bytes;
  return pool.toString("hex", used - bytes, used);
}
