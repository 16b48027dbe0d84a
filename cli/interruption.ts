const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/**
 * Runs work that has to clean up after itself. A signal aborts it, further ones are ignored, and when it has finished
 * the process ends by that signal, as a shell expects.
 */
export async function interruptibly(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const controller = new AbortController();
  let received: NodeJS.Signals | undefined;
  const abort = (name: NodeJS.Signals): void => {
    received ??= name;
    controller.abort();
  };
  for (const name of SIGNALS) process.on(name, abort);
  // Otherwise a reader that has seen enough, as `head` has, ends the process on the spot.
  process.stdout.removeAllListeners("error").on("error", () => abort("SIGPIPE"));
  try {
    await work(controller.signal);
  } catch (error) {
    if (received === undefined) throw error;
  } finally {
    for (const name of SIGNALS) process.off(name, abort);
  }
  if (received === undefined) return;
  process.removeAllListeners(received);
  process.kill(process.pid, received);
}
