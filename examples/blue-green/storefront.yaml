apiVersion: stackfleet.dev/v1
kind: StackSet
metadata:
  name: storefront
spec:
  per: cluster
  template:
    projectRepo: file:///tmp/storefront
    branch: main
    destroyOnFinalize: true
    # A second try would not mend a broken image, and would only put off the rollback.
    maxRetries: 0
  naming:
    namespace: storefront
  rollout:
    waves:
      - { name: canary, regions: ["ap-*"], soak: 30s }
      - { name: rest }
    onFailure: rollback
