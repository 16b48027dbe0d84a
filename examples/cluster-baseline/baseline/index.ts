import * as pulumi from "@pulumi/pulumi";
import { ObjectApply, ObjectPatch, placement } from "@stackfleet/sdk";

const config = new pulumi.Config();

/** Containers are merged by name, so the rest of this one, and any other, stays as it is. */
const container = (fields: object): object => ({ spec: { template: { spec: { containers: [fields] } } } });

new ObjectPatch("coredns", {
  target: { apiVersion: "apps/v1", kind: "Deployment", namespace: "kube-system", name: "coredns" },
  patch: container({ name: "coredns", image: config.require("corednsImage") }),
});

const proxyConfig = new ObjectPatch("kube-proxy-config", {
  target: { apiVersion: "v1", kind: "ConfigMap", namespace: "kube-system", name: "kube-proxy-config" },
  patch: `
    data:
      config: |
        apiVersion: kubeproxy.config.k8s.io/v1alpha1
        kind: KubeProxyConfiguration
        metricsBindAddress: 0.0.0.0:10249
  `,
});

// Its new pods read the ConfigMap when they start.
new ObjectPatch(
  "kube-proxy",
  {
    target: { apiVersion: "apps/v1", kind: "DaemonSet", namespace: "kube-system", name: "kube-proxy" },
    patch: container({ name: "kube-proxy", image: config.require("kubeProxyImage") }),
  },
  { dependsOn: proxyConfig },
);

new ObjectPatch("pull-secrets", {
  target: { apiVersion: "v1", kind: "ServiceAccount", namespace: "monitoring", name: "default" },
  patch: { imagePullSecrets: [{ name: "registry" }] },
});

new ObjectPatch("grafana", {
  target: { apiVersion: "apps/v1", kind: "Deployment", namespace: "monitoring", name: "grafana" },
  patch: container({ name: "grafana", env: [{ name: "GF_INSTANCE_NAME", value: placement().cluster ?? "local" }] }),
});

// It is there already, so it is taken over, and a destroy gives it its old limit back.
new ObjectApply("quota", {
  manifest: {
    apiVersion: "v1",
    kind: "ResourceQuota",
    metadata: { namespace: "monitoring", name: "limits" },
    spec: { hard: { pods: "50" } },
  },
});

// It is new, so a destroy deletes it.
new ObjectApply("network-policy", {
  manifest: {
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { namespace: "monitoring", name: "same-namespace" },
    spec: { podSelector: {}, ingress: [{ from: [{ podSelector: {} }] }] },
  },
});
