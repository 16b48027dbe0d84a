import path from "node:path";
import { FleetError } from "../../lib/model/errors.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";

const FORMAT = 1;

/** Who this agent is to its hub. Certificates and the key are PEM. */
export interface Identity {
  cluster: string;
  region: string;
  /** `host:port` of the hub's agent port. */
  agentAddress: string;
  ca: string;
  certificate: string;
  privateKey: string;
}

function identityFile(dataDir: string): string {
  return path.join(dataDir, "identity.json");
}

export async function readIdentity(dataDir: string): Promise<Identity | undefined> {
  const file = identityFile(dataDir);
  const text = await readTextIfPresent(file);
  if (text === undefined) return undefined;
  let stored: Identity & { format: number };
  try {
    stored = JSON.parse(text) as typeof stored;
  } catch {
    // The parser's message would quote the file, which holds the key.
    throw new FleetError("invalid", `${file} is damaged. Remove it, and start the agent with a new join token.`);
  }
  if (stored.format !== FORMAT) {
    throw new FleetError("invalid", `${file} has format ${stored.format}, and this agent reads ${FORMAT}. Upgrade it.`);
  }
  return stored;
}

export async function writeIdentity(dataDir: string, identity: Identity): Promise<void> {
  await writeFileDurably(identityFile(dataDir), JSON.stringify({ format: FORMAT, ...identity }));
}
