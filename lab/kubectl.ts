import path from "node:path";
import { execa } from "execa";
import { FleetError } from "../lib/model/errors.ts";
import { packageRoot } from "../lib/platform/installation.ts";
import { ensureTools } from "../lib/tools/tools.ts";
import { inheritedVariables } from "./variables.ts";

const CRDS = path.join(packageRoot, "deploy", "crds");

/** Installs the CRDs of Stack and Program. False, with nothing changed, if the cluster has another controller's. */
export async function installCrds(kubeconfig: string): Promise<boolean> {
  const selectors = ["--field-selector=metadata.name=stacks.pulumi.com", "-l", "app.kubernetes.io/part-of!=stackfleet"];
  if ((await kubectl(kubeconfig, ["get", "crds", ...selectors, "-o", "name"])) !== "") return false;
  // By its place, because this flag is a list that a comma in the path would break.
  await kubectl(kubeconfig, ["apply", "--server-side", "--force-conflicts", "-f", "."], CRDS);
  return true;
}

export async function kubectl(kubeconfig: string, args: string[], cwd?: string): Promise<string> {
  const { executables } = await ensureTools(["kubectl"]);
  const flags = [`--kubeconfig=${kubeconfig}`, "--request-timeout=30s", "--cache-dir="];
  const options = { cwd, env: inheritedVariables(), extendEnv: false, reject: false };
  const { failed, stdout, stderr } = await execa(executables.kubectl, [...flags, ...args], options);
  if (failed) throw new FleetError("failed", `"kubectl ${args.join(" ")}" failed for ${kubeconfig}: ${stderr}`);
  return stdout;
}
