import dns from "node:dns";
import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import type { LookupFunction } from "node:net";
import { formatDuration } from "../../lib/model/duration.ts";

/** The agent's resolver is down, or the agent is out of sockets or memory. */
const OWN_FAULTS = ["EAI_AGAIN", "EMFILE", "ENFILE", "ENOBUFS", "ENOMEM"];

export interface GetOptions {
  timeoutMs: number;
  /** Absent: the body is not read. */
  maxBytes?: number;
  signal: AbortSignal;
}

/** `fault` holds no part of the URL, which may be a secret. If `isOwn`, it says nothing about the server. */
export type Answer = { status: number; body: string } | { fault: string; isOwn?: boolean };

/** One GET on a connection of its own, as a new visitor would make it. It follows no redirect, and never rejects. */
export async function get(url: URL, { timeoutMs, maxBytes, signal }: GetOptions): Promise<Answer> {
  const timeout = AbortSignal.timeout(timeoutMs);
  let request: http.ClientRequest | undefined;
  // Node resolves only a few names at a time, so one slow name can use up the time of all others.
  const name = { isPending: false };
  const lookup: LookupFunction = (hostname, options, answer) => {
    name.isPending = true;
    dns.lookup(hostname, options, (...result) => {
      name.isPending = false;
      answer(...result);
    });
  };
  try {
    signal.throwIfAborted();
    const options = {
      agent: false,
      lookup,
      headers: { "user-agent": "stackfleet" },
      signal: AbortSignal.any([signal, timeout]),
    };
    request = (url.protocol === "https:" ? https : http).get(url, options);
    // An error after the response has begun also ends that, and is seen there.
    request.on("error", () => undefined);
    const [response] = (await once(request, "response", { signal: options.signal })) as [IncomingMessage];
    const status = response.statusCode ?? 0;
    if (maxBytes === undefined) return { status, body: "" };
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > maxBytes) return { fault: `the answer is over ${maxBytes / 2 ** 20} MiB` };
      chunks.push(chunk);
    }
    return { status, body: Buffer.concat(chunks).toString() };
  } catch (error) {
    if (timeout.aborted) {
      const what = name.isPending ? "its name was not resolved" : "no answer";
      return { fault: `${what} within ${formatDuration(timeoutMs)}`, isOwn: name.isPending };
    }
    const fault = error instanceof Error && "code" in error ? String(error.code) : "the request failed";
    return { fault, isOwn: OWN_FAULTS.includes(fault) };
  } finally {
    request?.destroy();
  }
}
