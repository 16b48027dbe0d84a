name: infrastructure
description: What a customer's baseline builds on. A ConfigMap stands in for a database.
runtime: yaml

resources:
  database:
    type: kubernetes:core/v1:ConfigMap
    properties:
      data:
        engine: postgres

outputs:
  dbHost: ${database.metadata.name}.${database.metadata.namespace}.svc
