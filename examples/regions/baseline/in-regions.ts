import * as pulumi from "@pulumi/pulumi";
import { forEachRegion, placement, type Region } from "@stackfleet/sdk";
import { deploy } from "./resources";

// A `per: customer` stack runs in the customer's home region, and KUBECONFIG leads to that cluster.
const { region: home } = placement();
if (home === undefined) throw new Error("Set the config key stackfleet:region to the home region.");
const regions: Record<string, Region> = { [home]: { kubeconfig: process.env.KUBECONFIG } };

const kubeconfig = new pulumi.Config().getSecret("euKubeconfig");
if (kubeconfig) regions["eu-west-1"] = { kubeconfig };

forEachRegion(regions, { home }, () => deploy());
