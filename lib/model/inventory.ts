import { hash } from "node:crypto";

/** What one side of the link holds of one stack. */
export interface InventoryEntry {
  uid: string;
  assignmentTag: string;
  /** Empty before the first report. */
  reportTag: string;
}

/**
 * A side's checksum is the sum of its entries' weights, so a change updates it with one subtraction and one addition.
 * With 40 bits each, Redis's 64-bit integers hold the sum of eight million.
 */
export function entryWeight({ uid, assignmentTag, reportTag }: InventoryEntry): number {
  return hash("sha256", `${uid} ${assignmentTag} ${reportTag}`, "buffer").readUIntBE(0, 5);
}
