name: stack-object
description: Creates a Stack object, which has the cluster's agent deploy one commit of another program.
runtime: yaml

config:
  repo:
    type: string
    description: The Git URL of the program to deploy.
  commit:
    type: string
    description: The full hash of the commit to deploy.
  dir:
    type: string
    description: The folder of its Pulumi.yaml.
    default: /
  namespace:
    type: string
    default: default

resources:
  app:
    type: kubernetes:yaml/v2:ConfigGroup
    properties:
      objs:
        - apiVersion: pulumi.com/v1
          kind: Stack
          metadata:
            name: app-${pulumi.stack}
            namespace: ${namespace}
            annotations:
              # "pulumi up" then ends only when the agent has deployed the commit.
              pulumi.com/waitFor: condition=Ready
          spec:
            stack: ${pulumi.stack}
            projectRepo: ${repo}
            commit: ${commit}
            repoDir: ${dir}
            destroyOnFinalize: true
