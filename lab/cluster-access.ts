// The credentials of a cluster that the lab runs. They are made once, so kubeconfigs and tokens survive restarts.
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { stringify } from "yaml";
import { writeFileDurably } from "../lib/platform/files.ts";
import { LOOPBACK } from "../lib/platform/ports.ts";
import { get } from "./http.ts";
import { clusterDirOf, kubeconfigOf, portOf, type Lab } from "./state.ts";

export function credentialFiles(lab: Lab, cluster: string): Record<"tokens" | "signingKey" | "certificate", string> {
  const folder = path.join(clusterDirOf(lab, cluster), "pki");
  return {
    tokens: path.join(folder, "tokens.csv"),
    signingKey: path.join(folder, "service-accounts.key"),
    // The API server writes this one, with the CA that it made up after its own certificate.
    certificate: path.join(folder, "apiserver.crt"),
  };
}

export async function createCredentials(lab: Lab, cluster: string): Promise<void> {
  const { tokens, signingKey } = credentialFiles(lab, cluster);
  if (existsSync(tokens)) return;
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  await writeFileDurably(signingKey, privateKey.export({ type: "sec1", format: "pem" }));
  await writeFileDurably(tokens, `${randomBytes(24).toString("hex")},admin,admin,system:masters\n`);
}

export async function getFromCluster(lab: Lab, cluster: string, apiPath: string): Promise<string> {
  const { server, ca, token } = await accessTo(lab, cluster);
  return get(server + apiPath, { ca, headers: { authorization: `Bearer ${token}` } });
}

export async function writeKubeconfig(lab: Lab, name: string): Promise<void> {
  const { server, ca, token } = await accessTo(lab, name);
  const kubeconfig = {
    apiVersion: "v1",
    kind: "Config",
    "current-context": name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { server, "certificate-authority-data": ca.toString("base64") } }],
    users: [{ name, user: { token } }],
  };
  // As YAML 1.1, which kubectl reads, and in which a cluster named `no` or `on` needs quotes.
  await writeFileDurably(kubeconfigOf(lab, name), stringify(kubeconfig, { lineWidth: 0, version: "1.1" }));
}

async function accessTo(lab: Lab, cluster: string): Promise<{ server: string; ca: Buffer; token: string }> {
  const files = credentialFiles(lab, cluster);
  const tokens = await readFile(files.tokens, "utf8");
  return {
    server: `https://${LOOPBACK}:${portOf(lab, `apiserver/${cluster}`)}`,
    ca: await readFile(files.certificate),
    token: tokens.slice(0, tokens.indexOf(",")),
  };
}
