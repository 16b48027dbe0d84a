// How a request reaches an API server and proves who sends it.
import { readFile } from "node:fs/promises";
import https from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import type { JsonObject } from "../model/json.ts";
import { kubeconfigText, type Kubeconfig } from "./kubeconfig.ts";

/** Shorter than any server's or load balancer's patience with an idle connection. */
const KEEP_IDLE_MS = 4000;
/** All that a pod's service account has, and a kubeconfig with a fixed token or certificate. */
const PLAIN_FIELDS = {
  cluster: /^(server|certificate-authority(-data)?)$/,
  user: /^(token|tokenFile|client-(certificate|key)(-data)?)$/,
};

export interface Credentials {
  /** Adds them to `options`, and gives the server's URL. Files are read each time, since a pod's token is rotated. */
  applyTo(options: https.RequestOptions): Promise<string>;
}

/** The library knows plugins, proxies and all other fields. It takes a second and 70 MB to load, so plain ones do without. */
export function credentialsOf(kubeconfig: Kubeconfig): Credentials {
  const isPlain = (part: "cluster" | "user"): boolean =>
    Object.entries(kubeconfig[part]).every(
      // No request asks for compression anyway.
      ([key, value]) => key === "disable-compression" || (PLAIN_FIELDS[part].test(key) && typeof value === "string"),
    );
  const { server } = kubeconfig.cluster;
  return typeof server === "string" && server.startsWith("https://") && isPlain("cluster") && isPlain("user")
    ? plainCredentials(server, kubeconfig)
    : libraryCredentials(kubeconfig);
}

function plainCredentials(server: string, { cluster, user }: Kubeconfig): Credentials {
  const agent = new https.Agent({ keepAlive: true, timeout: KEEP_IDLE_MS });
  return {
    async applyTo(options) {
      const [ca, cert, key, token] = await Promise.all([
        readPem(cluster, "certificate-authority"),
        readPem(user, "client-certificate"),
        readPem(user, "client-key"),
        tokenOf(user),
      ]);
      const headers = Object.assign({}, options.headers, token ? { authorization: `Bearer ${token}` } : {});
      Object.assign(options, { agent, ca, cert, key, headers });
      return server;
    },
  };
}

function libraryCredentials(kubeconfig: Kubeconfig): Credentials {
  let loaded: { text: string; config: KubeConfig } | undefined;
  return {
    async applyTo(options) {
      const { KubeConfig } = await import("@kubernetes/client-node");
      // Unlike kubectl, the library does not know `tokenFile`.
      const token = await tokenOf(kubeconfig.user);
      const text = kubeconfigText({ ...kubeconfig, user: { ...kubeconfig.user, ...(token && { token }) } });
      if (loaded?.text !== text) {
        const config = new KubeConfig();
        config.loadFromString(text);
        loaded = { text, config };
      }
      const { config } = loaded;
      await config.applyToHTTPSOptions(options);
      return config.getCurrentCluster()?.server ?? "";
    },
  };
}

async function tokenOf({ token, tokenFile }: JsonObject): Promise<string | undefined> {
  if (typeof tokenFile === "string") return (await readFile(tokenFile, "utf8")).trim();
  return typeof token === "string" ? token : undefined;
}

async function readPem(entry: JsonObject, field: string): Promise<string | undefined> {
  const [file, data] = [entry[field], entry[`${field}-data`]];
  if (typeof file === "string" && file !== "") return readFile(file, "utf8");
  return typeof data === "string" && data !== "" ? Buffer.from(data, "base64").toString() : undefined;
}
