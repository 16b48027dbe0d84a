# Stand-ins for what a cloud and an administrator put into a cluster. For a lab only: on a real one they would overwrite it.
apiVersion: apps/v1
kind: Deployment
metadata: { namespace: kube-system, name: coredns }
spec:
  replicas: 2
  selector:
    matchLabels: { k8s-app: kube-dns }
  template:
    metadata:
      labels: { k8s-app: kube-dns }
    spec:
      containers:
        - name: coredns
          image: registry.k8s.io/coredns/coredns:v1.11.3
          args: [-conf, /etc/coredns/Corefile]
---
apiVersion: v1
kind: ConfigMap
metadata: { namespace: kube-system, name: kube-proxy-config }
data:
  config: |
    apiVersion: kubeproxy.config.k8s.io/v1alpha1
    kind: KubeProxyConfiguration
    metricsBindAddress: 127.0.0.1:10249
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { namespace: kube-system, name: kube-proxy }
spec:
  selector:
    matchLabels: { k8s-app: kube-proxy }
  template:
    metadata:
      labels: { k8s-app: kube-proxy }
    spec:
      containers:
        - name: kube-proxy
          image: registry.k8s.io/kube-proxy:v1.33.1
---
apiVersion: v1
kind: Namespace
metadata: { name: monitoring }
---
apiVersion: v1
kind: ResourceQuota
metadata: { namespace: monitoring, name: limits }
spec:
  hard: { pods: "10", services: "5" }
