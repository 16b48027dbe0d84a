import { KubeClient, KubeError } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { listPulumiObjects, type PulumiObject } from "../../lib/kube/pulumi-objects.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { suggestion } from "../../lib/model/suggest.ts";
import { withHub } from "../client/hub.ts";
import type { GlobalFlags } from "../flags.ts";
import { formatYaml } from "../output/data.ts";
import { printNote, printWarning, writeData } from "../output/terminal.ts";
import { convert, type ConvertOptions } from "./convert.ts";

export interface ImportFlags extends GlobalFlags, Omit<ConvertOptions, "region" | "knownCustomers"> {
  kubeconfig: string;
  region?: string;
  namespace?: string;
  selector?: string;
}

export async function runImport(flags: ImportFlags): Promise<void> {
  const kubeconfig = await loadKubeconfig(flags.kubeconfig);
  const kube = new KubeClient(kubeconfig);
  const fleet = flags.region === undefined ? await askHub(flags) : { region: flags.region };
  const { stacks, programs } = await readCluster(kube, flags).catch((error: unknown) => {
    if (!(error instanceof KubeError)) throw error;
    const fix = error.status === 403 ? ". Use an account that may list them, or name a namespace with -n." : "";
    const message = `Cannot read the Stacks through ${flags.kubeconfig}: ${error.message}${fix}`;
    throw new FleetError([401, 403].includes(error.status) ? "denied" : "unavailable", message);
  });
  const { manifests, warnings, notes } = convert(stacks, programs, { ...flags, ...fleet });
  await writeData((await Promise.all(manifests.map(formatYaml))).join("---\n"));
  printNote(`Read through the context ${kubeconfig.name} of ${flags.kubeconfig}.\n${notes}`);
  for (const warning of warnings) printWarning(warning);
}

function askHub({ context, cluster }: ImportFlags): Promise<Pick<ConvertOptions, "region" | "knownCustomers">> {
  const asking = withHub(context, async ({ fleet }) => {
    const { clusters } = await fleet.listClusters({});
    const region = clusters.find(({ name }) => name === cluster)?.region;
    if (region === undefined) {
      const names = clusters.map(({ name }) => name);
      const hint = names.length > 0 ? ` ${suggestion(cluster, names)}` : "";
      throw new FleetError("not-found", `The hub has no cluster ${cluster}.${hint}`);
    }
    const pages = await Array.fromAsync(fleet.listCustomers({}));
    return { region, knownCustomers: new Set(pages.flatMap(({ customers }) => customers.map(({ name }) => name))) };
  });
  return asking.catch((error: unknown) => {
    if (!(error instanceof FleetError)) throw error;
    throw new FleetError(error.code, `${error.message}\nWith --region, the import needs no hub.`);
  });
}

async function readCluster(
  kube: KubeClient,
  { kubeconfig, namespace, selector }: ImportFlags,
): Promise<{ stacks: PulumiObject[]; programs: PulumiObject[] }> {
  const stacks = await listPulumiObjects(kube, "stacks", { namespace, labelSelector: selector });
  if (!stacks?.length) {
    const where = [namespace && ` in the namespace ${namespace}`, selector && ` with the labels ${selector}`].join("");
    const lacked = stacks ? `Stacks${where}` : "kind Stack of pulumi.com/v1";
    throw new FleetError("not-found", `The cluster of ${kubeconfig} has no ${lacked}. Check its current context.`);
  }
  const needsPrograms = stacks.some(({ spec }) => spec?.programRef !== undefined);
  return { stacks, programs: (needsPrograms ? await listPulumiObjects(kube, "programs", { namespace }) : []) ?? [] };
}
