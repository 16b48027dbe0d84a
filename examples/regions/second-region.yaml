# fleet/baseline-in-regions.yaml again, now with a kubeconfig for the second region.
apiVersion: stackfleet.dev/v1
kind: StackSet
metadata:
  name: baseline-in-regions
spec:
  per: customer
  customers: [globex]
  guard: { maxDeletes: 0 }
  dependsOn:
    - { set: infrastructure, config: { dbHost: dbHost } }
  template:
    sourceDir: baseline
    repoDir: in-regions
    destroyOnFinalize: true
    config:
      kubernetes:namespace: ${customer}
    envRefs:
      PULUMI_BACKEND_URL: { type: FleetSecret, fleetSecret: { name: backend } }
      PULUMI_CONFIG_PASSPHRASE: { type: FleetSecret, fleetSecret: { name: passphrase } }
    secretsRef:
      euKubeconfig: { type: FleetSecret, fleetSecret: { name: eu-kubeconfig } }
