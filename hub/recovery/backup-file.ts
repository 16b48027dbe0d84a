// A backup is text: a header in JSON, and then one frame a line, compressed, encrypted and in base64. Each frame
// repeats the header's digest and has its own number, so that no line can be changed, dropped or moved unnoticed.
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import * as z from "zod";
import { FleetError } from "../../lib/model/errors.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Keyring } from "../auth/keyring.ts";
import { FORMAT, OLDEST_FORMAT } from "../store/collections.ts";

const FILE_FORMAT = 1;
const KIND = "stackfleet-backup";

const versionSchema = z.object({ kind: z.literal(KIND), format: z.number(), storeFormat: z.number().optional() });
const headerSchema = versionSchema.extend({
  id: z.string(),
  fleet: z.string(),
  keys: z.array(z.string()),
  createdAt: z.string(),
});

export type Frame =
  | { collection: string; documents: [key: string, value: unknown][] }
  /** A blob's chunks follow each other, and then a frame with no chunk. */
  | { blob: string; chunk?: string };

interface Envelope {
  header: string;
  number: number;
  /** Absent in the last. */
  frame?: Frame;
}

type Keys = Pick<Keyring, "fleetId" | "keyIds" | "sealer">;

export async function* writeBackup(keys: Keys, createdAt: Date, frames: AsyncIterable<Frame>): AsyncGenerator<string> {
  const header = {
    kind: KIND,
    format: FILE_FORMAT,
    storeFormat: FORMAT,
    id: randomUUID(),
    fleet: keys.fleetId,
    keys: keys.keyIds,
    createdAt: createdAt.toISOString(),
  };
  let number = 0;
  const lineOf = async (frame?: Frame): Promise<string> => {
    const envelope: Envelope = { header: digestOf(header), number: ++number, frame };
    return keys.sealer.seal(await promisify(gzip)(JSON.stringify(envelope))).toString("base64");
  };
  yield JSON.stringify(header);
  for await (const frame of frames) yield await lineOf(frame);
  yield await lineOf();
}

/** `frames` throws at its end unless the file was whole. */
export async function readBackup(
  keys: Keys,
  lines: AsyncIterator<string>,
): Promise<{ createdAt: string; frames: AsyncGenerator<Frame, undefined> }> {
  const first = await lines.next();
  const header = readHeader(first.done ? "" : first.value);
  if (header.fleet !== keys.fleetId)
    throw refusal("is of a fleet with another key file. Start the hub with that one, by --key-file");
  // Its documents may be sealed with any of them.
  const lacking = header.keys.find((id) => !keys.keyIds.includes(id));
  if (lacking !== undefined)
    throw refusal(
      `needs key ${lacking}. Take that from the key file of its time, with "stackfleet keys add --from FILE"`,
    );

  async function* frames(): AsyncGenerator<Frame, undefined> {
    for (let number = 1; ; number++) {
      const line = await lines.next();
      if (line.done) throw refusal("is cut short. Use another copy");
      const envelope = await open(keys, line.value, number);
      if (envelope.header !== digestOf(header) || envelope.number !== number)
        throw refusal(`has been edited: line ${number + 1} does not belong there. Use another copy`);
      if (!envelope.frame) return;
      yield envelope.frame;
    }
  }
  return { createdAt: header.createdAt, frames: frames() };
}

function readHeader(line: string): z.infer<typeof headerSchema> {
  let json: unknown;
  try {
    json = JSON.parse(line);
  } catch {
    // It is refused below.
  }
  const { format, storeFormat = FORMAT } = versionSchema.safeParse(json).data ?? { format: FILE_FORMAT };
  if (format > FILE_FORMAT || storeFormat > FORMAT) throw refusal("was written by a newer hub. Upgrade this one");
  if (storeFormat < OLDEST_FORMAT) throw refusal(`holds data of format ${storeFormat}, and this hub reads ${FORMAT}`);
  const header = headerSchema.safeParse(json).data;
  if (!header) throw refusal('is not one that "stackfleet backup" has written. If it is compressed, unpack it');
  return header;
}

async function open({ sealer }: Keys, line: string, number: number): Promise<Envelope> {
  try {
    return JSON.parse((await promisify(gunzip)(sealer.open(Buffer.from(line, "base64")))).toString()) as Envelope;
  } catch {
    throw refusal(`is damaged at line ${number + 1}`);
  }
}

function refusal(fault: string): FleetError {
  return new FleetError("invalid", `Nothing was restored, since the file ${fault}.`);
}
