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
  const holders = locks.map(
    ({ user, host, pid, takenAtMs }) => `${user}@${host} (pid ${pid}) since ${new Date(takenAtMs).toISOString()}`,
  );
  return `The stack's state is locked by ${holders.join(" and ")}. If that process is gone, run "pulumi cancel" on the stack.`;
}
