import { once } from "node:events";
import { readFile } from "node:fs/promises";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { KubeConfig } from "@kubernetes/client-node";
import { messageOf } from "../model/errors.ts";
import { kubeconfigText, type Kubeconfig } from "./kubeconfig.ts";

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
  signal?: AbortSignal;
}

/** One cluster's API, in raw JSON: the library's typed calls drop the fields that their models do not know. */
export class KubeClient {
  /** That of the kubeconfig's context or of the pod. */
  readonly namespace: string;
  readonly #kubeconfig: Kubeconfig;
  #loaded: { text: string; config: KubeConfig } | undefined;

  constructor(kubeconfig: Kubeconfig) {
    this.#kubeconfig = kubeconfig;
    this.namespace = kubeconfig.namespace ?? "default";
  }

  /** For the library's own watches. Ask again for each, since a pod's token is rotated. */
  async config(): Promise<KubeConfig> {
    const { user } = this.#kubeconfig;
    // Unlike kubectl, the library does not know `tokenFile`.
    const token = typeof user.tokenFile === "string" ? { token: (await readFile(user.tokenFile, "utf8")).trim() } : {};
    const current = kubeconfigText({ ...this.#kubeconfig, user: { ...user, ...token } as Kubeconfig["user"] });
    if (this.#loaded?.text !== current) {
      this.#loaded = { text: current, config: new KubeConfig() };
      this.#loaded.config.loadFromString(current);
    }
    return this.#loaded.config;
  }

  /** `path` starts with a slash, and its parts are already escaped. Throws a KubeError. */
  async request<Result>(
    method: string,
    path: string,
    { body, contentType, signal }: RequestOptions = {},
  ): Promise<Result> {
    const deadline = AbortSignal.any([AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...(signal ? [signal] : [])]);
    const type = contentType ?? (method === "PATCH" ? "application/merge-patch+json" : "application/json");
    const payload = body === undefined ? undefined : JSON.stringify(body);
    // Node gives a DELETE no length by itself, and the server then ignores its body, preconditions and all.
    const headers = { "content-type": type, ...(payload && { "content-length": Buffer.byteLength(payload) }) };
    const options: https.RequestOptions = { method, signal: deadline, headers };
    let answer: { status: number; body: string };
    try {
      const config = await this.config();
      await config.applyToHTTPSOptions(options);
      const url = (config.getCurrentCluster()?.server ?? "").replace(/\/$/, "") + path;
      const request = (url.startsWith("http:") ? http : https).request(url, options);
      const [response] = (await once(request.end(payload), "response")) as [IncomingMessage];
      // An error from now on also ends the response, and is seen there.
      request.on("error", () => undefined);
      answer = { status: response.statusCode ?? 0, body: await text(response) };
    } catch (cause) {
      signal?.throwIfAborted();
      throw new KubeError(0, `The Kubernetes API did not answer: ${messageOf(cause)}`, { cause });
    }
    if (answer.status < 300) return JSON.parse(answer.body) as Result;
    throw new KubeError(answer.status, statusMessage(answer.body) ?? `The Kubernetes API answered ${answer.status}.`);
  }

  async getIfPresent<Result>(path: string, signal?: AbortSignal): Promise<Result | undefined> {
    try {
      return await this.request<Result>("GET", path, { signal });
    } catch (error) {
      if (error instanceof KubeError && error.status === 404) return undefined;
      throw error;
    }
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
