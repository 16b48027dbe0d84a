import { hasCode } from "../../lib/model/errors.ts";
import type { OutputsBlob } from "../../lib/model/report.ts";
import type { Stack } from "../plan/stack.ts";
import type { BlobStore } from "./blob-store.ts";

/** The outputs of a stack's last successful run. Undefined while the agent has not been able to upload their blob. */
export async function readOutputs(blobs: BlobStore, { report }: Stack): Promise<Omit<OutputsBlob, "salt"> | undefined> {
  const { outputs = {}, outputsBlob } = report ?? {};
  if (outputsBlob === undefined) return { masked: outputs, revealed: outputs };
  try {
    return JSON.parse((await blobs.read(outputsBlob)).toString()) as OutputsBlob;
  } catch (error) {
    if (hasCode(error, "not-found")) return undefined;
    throw error;
  }
}
