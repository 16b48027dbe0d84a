import { FleetError } from "./errors.ts";

export interface JoinToken {
  /** `host:port` of the hub's API. */
  address: string;
  /** SHA-256 of the CA's certificate, as hex. The agent sends the secret to no server without that CA. */
  caFingerprint: string;
  /** Hex. */
  secret: string;
}

const FORMAT = /^sfj1\.([-\w]+)\.([0-9a-f]{64})\.([0-9a-f]{48})$/;

export function formatJoinToken({ address, caFingerprint, secret }: JoinToken): string {
  return `sfj1.${Buffer.from(address).toString("base64url")}.${caFingerprint}.${secret}`;
}

export function parseJoinToken(text: string): JoinToken {
  const [, address, caFingerprint, secret] = FORMAT.exec(text.trim()) ?? [];
  if (address === undefined || caFingerprint === undefined || secret === undefined) {
    throw new FleetError("invalid", 'The join token is malformed. Copy all of it from "stackfleet cluster token".');
  }
  return { address: Buffer.from(address, "base64url").toString(), caFingerprint, secret };
}

/** Other users of a machine can read a command's arguments, but not its variables. */
export function agentCommand(token: string): string {
  return `STACKFLEET_JOIN_TOKEN=${token} stackfleet agent`;
}
