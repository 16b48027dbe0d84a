name: baseline
description: What every cluster has, whichever customers it serves
runtime: yaml

config:
  cluster: { type: string }
  region: { type: string }

resources:
  namespace:
    type: kubernetes:core/v1:Namespace
    properties:
      metadata:
        name: platform
  info:
    type: kubernetes:core/v1:ConfigMap
    properties:
      metadata:
        name: cluster-info
        namespace: ${namespace.metadata.name}
      data:
        cluster: ${cluster}
        region: ${region}

outputs:
  namespace: ${namespace.metadata.name}
