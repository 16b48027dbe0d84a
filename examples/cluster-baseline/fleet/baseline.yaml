# One stack for each cluster, which changes what the cloud and Helm have put there.
apiVersion: stackfleet.dev/v1
kind: StackSet
metadata:
  name: cluster-baseline
spec:
  per: cluster
  template:
    sourceDir: ../baseline
    destroyOnFinalize: true
    config:
      corednsImage: registry.k8s.io/coredns/coredns:v1.12.1
      kubeProxyImage: registry.k8s.io/kube-proxy:v1.34.3
