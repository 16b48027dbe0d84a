// A program: prints the UID of kube-system in the cluster of the kubeconfig given, or in the pod's own.
import { readFile } from "node:fs/promises";
import { CoreV1Api, KubeConfig } from "@kubernetes/client-node";
import { messageOf } from "../model/errors.ts";
import { kubeconfigText, loadKubeconfig } from "./kubeconfig.ts";

try {
  const kubeconfig = await loadKubeconfig(process.argv[2]);
  // Unlike kubectl, this client does not know `tokenFile`.
  const { tokenFile } = kubeconfig.user;
  if (typeof tokenFile === "string") kubeconfig.user.token = (await readFile(tokenFile, "utf8")).trim();
  const client = new KubeConfig();
  client.loadFromString(kubeconfigText(kubeconfig));
  const { metadata } = await client.makeApiClient(CoreV1Api).readNamespace({ name: "kube-system" });
  if (!metadata?.uid) throw new Error("The namespace has no UID.");
  process.stdout.write(`${metadata.uid}\n`, () => process.exit(0));
} catch (error) {
  const cause = error instanceof Error && error.cause ? `: ${messageOf(error.cause)}` : "";
  process.stderr.write(`${messageOf(error)}${cause}\n`, () => process.exit(1));
}
