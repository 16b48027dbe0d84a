import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";

const TIMEOUT_MS = 10_000;

/** The body of a GET that is answered with 200. Unlike `fetch`, it can be given a CA and leaves no connection open. */
export async function get(url: string, options: RequestOptions = {}): Promise<string> {
  const client = url.startsWith("https:") ? https : http;
  const request = client.get(url, { ...options, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const [response] = (await once(request, "response")) as [IncomingMessage];
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(`${url} answered ${response.statusCode ?? 0}: ${body.trim()}`);
  return body;
}
