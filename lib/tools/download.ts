import path from "node:path";
import { messageOf } from "../model/errors.ts";
import type { Source } from "./tool.ts";

/** A network that drops packets instead of refusing them costs this much before the next source is tried. */
const ANSWER_TIMEOUT_MS = 10_000;

export interface Download {
  /** A .tar.gz of executables. */
  url: string;
  /** How many folders deep they lie in it. */
  strip?: number;
}

/** Unpacks a release from its makers, or the file of the same name under `STACKFLEET_TOOLS_MIRROR`. */
export function makersDownload({ url, strip = 0 }: Download): Source {
  return {
    remedy: `make ${new URL(url).host} reachable, or set STACKFLEET_TOOLS_MIRROR`,
    async install({ folder, env, signal, announce }) {
      const mirror = env.STACKFLEET_TOOLS_MIRROR?.replace(/\/+$/, "");
      const address = new URL(mirror ? `${mirror}/${path.posix.basename(url)}` : url);
      const archive = await open(address, signal);
      announce(`from ${address.host}`, "under a minute");
      // Loaded late: tar needs Node 22, and this file is also loaded by the older Node that fetches a new one.
      const { extract } = await import("tar");
      await extract({ input: archive, cwd: path.join(folder, "bin"), strip, strict: true, preserveOwner: false });
    },
  };
}

async function open(address: URL, signal: AbortSignal | undefined): Promise<ReadableStream<Uint8Array>> {
  const unanswered = new AbortController();
  const timer = setTimeout(() => unanswered.abort(new Error("no answer")), ANSWER_TIMEOUT_MS);
  try {
    const response = await fetch(address, {
      signal: AbortSignal.any([unanswered.signal, ...(signal ? [signal] : [])]),
    });
    if (response.ok && response.body) return response.body as ReadableStream<Uint8Array>;
    await response.body?.cancel();
    throw new Error(`HTTP ${response.status}`);
  } catch (cause) {
    const reason = messageOf(cause instanceof Error && cause.cause ? cause.cause : cause);
    throw new Error(`cannot download ${address.origin}${address.pathname}: ${reason}`, { cause });
  } finally {
    clearTimeout(timer);
  }
}
