import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { messageOf } from "../model/errors.ts";
import { credentialsOf, type Credentials } from "./credentials.ts";
import type { Kubeconfig } from "./kubeconfig.ts";

const REQUEST_TIMEOUT_MS = 30_000;

/** The API server's refusal or, with status 0, the lack of an answer. */
export class KubeError extends Error {
  readonly status: number;

  constructor(status: number, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = "KubeError";
    this.status = status;
  }
}

export interface RequestOptions {
  body?: unknown;
  /** Default: JSON or, for a PATCH, a JSON merge patch. */
  contentType?: string;
  accept?: string;
  /** For the whole answer. Default: 30 seconds. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** One cluster's API, in raw JSON: the library's typed calls drop the fields that their models do not know. */
export class KubeClient {
  /** That of the kubeconfig's context or of the pod. */
  readonly namespace: string;
  readonly #credentials: Credentials;

  constructor(kubeconfig: Kubeconfig) {
    this.#credentials = credentialsOf(kubeconfig);
    this.namespace = kubeconfig.namespace ?? "default";
  }

  /** `path` starts with a slash, and its parts are already escaped. Throws a KubeError. */
  async request<Result>(method: string, path: string, options: RequestOptions = {}): Promise<Result> {
    const response = await this.#send(method, path, options);
    return JSON.parse(await text(response).catch(unanswered(options.signal))) as Result;
  }

  /** Resolves once the server has accepted a GET, with the lines of its answer as they come. Throws a KubeError. */
  async stream(path: string, options: RequestOptions): Promise<AsyncIterable<string>> {
    return linesOf(await this.#send("GET", path, options), options.signal);
  }

  async getIfPresent<Result>(path: string, signal?: AbortSignal): Promise<Result | undefined> {
    try {
      return await this.request<Result>("GET", path, { signal });
    } catch (error) {
      if (error instanceof KubeError && error.status === 404) return undefined;
      throw error;
    }
  }

  async #send(method: string, path: string, given: RequestOptions): Promise<IncomingMessage> {
    const { body, contentType, accept, timeoutMs = REQUEST_TIMEOUT_MS, signal } = given;
    const deadline = AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(signal ? [signal] : [])]);
    const type = contentType ?? (method === "PATCH" ? "application/merge-patch+json" : "application/json");
    const payload = body === undefined ? undefined : JSON.stringify(body);
    const headers = {
      "content-type": type,
      ...(accept && { accept }),
      // Node gives a DELETE no length by itself, and the server then ignores its body, preconditions and all.
      ...(payload && { "content-length": Buffer.byteLength(payload) }),
    };
    const options: https.RequestOptions = { method, signal: deadline, headers };
    let refusal: { status: number; body: string };
    try {
      const url = (await this.#credentials.applyTo(options)).replace(/\/$/, "") + path;
      const request = (url.startsWith("http:") ? http : https).request(url, options);
      const [response] = (await once(request.end(payload), "response")) as [IncomingMessage];
      // An error from now on also ends the response, and is seen there.
      request.on("error", () => undefined);
      const status = response.statusCode ?? 0;
      if (status < 300) return response;
      refusal = { status, body: await text(response) };
    } catch (cause) {
      return unanswered(signal)(cause);
    }
    const { status } = refusal;
    throw new KubeError(status, statusMessage(refusal.body) ?? `The Kubernetes API answered ${status}.`);
  }
}

function unanswered(signal: AbortSignal | undefined): (cause: unknown) => never {
  return (cause) => {
    signal?.throwIfAborted();
    throw new KubeError(0, `The Kubernetes API did not answer: ${messageOf(cause)}`, { cause });
  };
}

async function* linesOf(response: IncomingMessage, signal: AbortSignal | undefined): AsyncIterable<string> {
  let rest = "";
  try {
    for await (const chunk of response.setEncoding("utf8") as AsyncIterable<string>) {
      const lines = (rest + chunk).split("\n");
      rest = lines.pop() ?? "";
      yield* lines;
    }
  } catch (cause) {
    unanswered(signal)(cause);
  }
}

/** The path of a namespaced collection, or of one of its objects. `apiVersion` is as in a manifest. */
export function resourcePath(apiVersion: string, plural: string, namespace?: string, name?: string): string {
  const parts = [
    ...(namespace === undefined ? [] : ["namespaces", namespace]),
    plural,
    ...(name === undefined ? [] : [name]),
  ];
  return `/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}/${parts.map(encodeURIComponent).join("/")}`;
}

function statusMessage(body: string): string | undefined {
  try {
    return (JSON.parse(body) as { message?: string }).message;
  } catch {
    return undefined;
  }
}
