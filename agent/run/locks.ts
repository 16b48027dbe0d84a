import { formatDuration } from "../../lib/model/duration.ts";

/** A lock on a file or bucket backend, as the CLI describes it when it is refused. */
export interface StateLock {
  url: string;
  user: string;
  host: string;
  pid: number;
  takenAtMs: number;
}

/** Empty unless `output` lists every lock that it counts, since clearing one clears them all. */
export function locksIn(output: string): StateLock[] {
  const [, count, listing = ""] = /^error: .*the stack is currently locked by (\d+) lock\(s\)(.*)/ms.exec(output) ?? [];
  const lines = listing.matchAll(/^ +(\S.*): created by (.*)@(\S*) \(pid (\d+)\) at (\S+)$/gm);
  const locks = Array.from(lines, ([, url = "", user = "", host = "", pid, time = ""]) => {
    return { url, user, host, pid: Number(pid), takenAtMs: Date.parse(time) };
  });
  return locks.length === Number(count) ? locks : [];
}

export function describeLocks(locks: StateLock[]): string {
  const holders = locks.map(({ user, host, pid, takenAtMs }) => {
    const since = `${new Date(takenAtMs).toISOString()} (${formatDuration(Date.now() - takenAtMs)} ago)`;
    return `${user}@${host} (pid ${pid}) since ${since}`;
  });
  const fix = 'If that process is gone, clear the lock with "stackfleet unlock" or "pulumi cancel".';
  return `The stack's state is locked by ${holders.join(" and ")}. ${fix}`;
}
