import { hostname, userInfo } from "node:os";

/** Who gives an order, for the hub's record. The hub takes the client's word for it. */
export function actor(): string {
  return process.env.STACKFLEET_ACTOR?.trim() || `${userName()}@${hostname()}`;
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run as a uid that has no name.
    return `uid-${process.getuid?.() ?? "unknown"}`;
  }
}
