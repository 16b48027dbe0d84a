import path from "node:path";
import * as z from "zod";
import { FleetError } from "../../lib/model/errors.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import { HOLDS } from "../../proto/transport.ts";

const FORMAT = 2;

const identitySchema = z.object({
  cluster: z.string(),
  region: z.string(),
  /** Of the hubs' two ports: `host:port`, or several with commas between them. */
  apiAddress: z.string(),
  agentAddress: z.string(),
  /** These three are PEM. */
  ca: z.string(),
  certificate: z.string(),
  privateKey: z.string(),
  /** On the agent's own clock. */
  receivedAtMs: z.number(),
  renewAfterMs: z.number(),
  /** The UID of kube-system with which a hub last admitted it, and the one that its stacks are bound to. */
  admittedUid: z.string().optional(),
  boundUid: z.string().optional(),
  /** Why a hub has last turned it away, unless one has admitted it since. */
  hold: z.enum(HOLDS).optional(),
});

/** Who this agent is to its hub. */
export type Identity = z.infer<typeof identitySchema>;

function identityFile(dataDir: string): string {
  return path.join(dataDir, "identity.json");
}

export async function readIdentity(dataDir: string): Promise<Identity | undefined> {
  const file = identityFile(dataDir);
  const text = await readTextIfPresent(file);
  if (text === undefined) return undefined;
  let format: unknown;
  try {
    const stored = JSON.parse(text) as { format?: unknown };
    format = stored.format;
    if (format === FORMAT) return identitySchema.parse(stored);
  } catch {
    // The parsers' messages would quote the file, which holds the key.
  }
  if (typeof format === "number" && format > FORMAT)
    throw new FleetError("invalid", `${file} has format ${format}, and this agent reads ${FORMAT}. Upgrade it.`);
  throw new FleetError("invalid", `${file} is damaged. Remove it, and start the agent with a new join token.`);
}

export async function writeIdentity(dataDir: string, identity: Identity): Promise<void> {
  await writeFileDurably(identityFile(dataDir), JSON.stringify({ format: FORMAT, ...identity }));
}
