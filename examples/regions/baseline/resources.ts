// Written for one cluster. Neither way of adding regions changes this file.
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

export function deploy(opts?: pulumi.ComponentResourceOptions): void {
  const values = { dbHost: new pulumi.Config().require("dbHost") };
  new k8s.helm.v3.Chart("shop", { path: `${__dirname}/chart`, values }, opts);
  new k8s.yaml.ConfigFile("policies", { file: `${__dirname}/manifests/policies.yaml` }, opts);
}
