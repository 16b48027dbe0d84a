# One stack for each cluster, whichever customers it has.
apiVersion: stackfleet.dev/v1
kind: StackSet
metadata:
  name: baseline
spec:
  per: cluster
  template:
    sourceDir: ../baseline
    destroyOnFinalize: true
    config:
      cluster: ${cluster}
      region: ${region}
