// How far a cluster's silence may be relied on.

/** An agent tries again within ten seconds, so one that has been silent for this long is not just reconnecting. */
export const OFFLINE_AFTER_MS = 15_000;
/** What an agent has to tell follows its connection at once. */
const CAUGHT_UP_AFTER_MS = 2000;

export type Presence =
  | "connected"
  /** It is given work, but it may have news that has not arrived. */
  | "unsure"
  /** It has only just fallen silent, and is waited for. */
  | "away"
  | "offline";

export interface Contact {
  isConnected: boolean;
  openedAtMs: number;
  lastSeenAtMs: number;
}

/** While the hub itself was away, from before `listeningSinceMs`, a cluster's silence meant nothing. */
export function presenceOf(contact: Contact | undefined, listeningSinceMs: number, nowMs: number): Presence {
  if (!contact?.isConnected) {
    const silentSinceMs = Math.max(contact?.lastSeenAtMs ?? 0, listeningSinceMs);
    return nowMs - silentSinceMs < OFFLINE_AFTER_MS ? "away" : "offline";
  }
  const isCaughtUp = contact.lastSeenAtMs >= listeningSinceMs && nowMs - contact.openedAtMs >= CAUGHT_UP_AFTER_MS;
  return isCaughtUp ? "connected" : "unsure";
}

export function isReachable(presence: Presence): boolean {
  return presence === "connected" || presence === "unsure";
}

/** It turns into another by itself, and soon. */
export function isInDoubt(presence: Presence): boolean {
  return presence === "unsure" || presence === "away";
}
