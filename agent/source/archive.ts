import { messageOf } from "../../lib/model/errors.ts";
import { StackFailure } from "../schedule/runner.ts";

/** Unpacks a tar file, compressed or not, whose files may hold `maxMib` together. It writes only inside `folder`. */
export async function unpack(archive: Uint8Array, folder: string, maxMib = Infinity): Promise<void> {
  const { extract } = await import("tar");
  let room = maxMib * 2 ** 20;
  try {
    await extract({
      input: archive,
      cwd: folder,
      // Makes an error of what tar would skip: an entry that leaves the folder by "..", from the root or through a link.
      strict: true,
      preserveOwner: false,
      noMtime: true,
      // More than gzip can reach, so that a file of zeros is not refused.
      maxDecompressionRatio: 2000,
      filter: (_name, { size }) => (room -= size) >= 0,
    });
  } catch (cause) {
    // A full disk is no fault of the archive's.
    if (cause instanceof Error && "syscall" in cause) throw cause;
    if (room >= 0) throw invalid(`is damaged, or would write outside its folder: ${messageOf(cause)}`);
  }
  if (room < 0) throw invalid(`holds more than ${maxMib} MiB. Leave out what the program does not need.`);
}

function invalid(fault: string): StackFailure {
  return new StackFailure("permanent", "ProjectInvalid", `The source's archive ${fault}`);
}
