name: cluster-baseline-yaml
description: The same baseline in Pulumi YAML
runtime: yaml
config:
  corednsImage: { type: string, default: "registry.k8s.io/coredns/coredns:v1.12.1" }
  kubeProxyImage: { type: string, default: "registry.k8s.io/kube-proxy:v1.34.3" }
  instanceName: { type: string, default: local }
resources:
  coredns:
    type: stackfleet:index:ObjectPatch
    properties:
      target: { apiVersion: apps/v1, kind: Deployment, namespace: kube-system, name: coredns }
      patch:
        spec:
          template:
            spec:
              containers:
                - name: coredns
                  image: ${corednsImage}
  kube-proxy-config:
    type: stackfleet:index:ObjectPatch
    properties:
      target: { apiVersion: v1, kind: ConfigMap, namespace: kube-system, name: kube-proxy-config }
      patch:
        data:
          config: |
            apiVersion: kubeproxy.config.k8s.io/v1alpha1
            kind: KubeProxyConfiguration
            metricsBindAddress: 0.0.0.0:10249
  kube-proxy:
    type: stackfleet:index:ObjectPatch
    properties:
      target: { apiVersion: apps/v1, kind: DaemonSet, namespace: kube-system, name: kube-proxy }
      patch:
        spec:
          template:
            spec:
              containers:
                - name: kube-proxy
                  image: ${kubeProxyImage}
    options:
      dependsOn:
        - ${kube-proxy-config}
  pull-secrets:
    type: stackfleet:index:ObjectPatch
    properties:
      target: { apiVersion: v1, kind: ServiceAccount, namespace: monitoring, name: default }
      patch:
        imagePullSecrets:
          - name: registry
  grafana:
    type: stackfleet:index:ObjectPatch
    properties:
      target: { apiVersion: apps/v1, kind: Deployment, namespace: monitoring, name: grafana }
      patch:
        spec:
          template:
            spec:
              containers:
                - name: grafana
                  env:
                    - name: GF_INSTANCE_NAME
                      value: ${instanceName}
  quota:
    type: stackfleet:index:ObjectApply
    properties:
      manifest:
        apiVersion: v1
        kind: ResourceQuota
        metadata: { namespace: monitoring, name: limits }
        spec:
          hard: { pods: "50" }
  network-policy:
    type: stackfleet:index:ObjectApply
    properties:
      manifest:
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata: { namespace: monitoring, name: same-namespace }
        spec:
          podSelector: {}
          ingress:
            - from:
                - podSelector: {}
