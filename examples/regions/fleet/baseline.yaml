# The fleet's way: the program as it was, in one stack for each region.
apiVersion: stackfleet.dev/v1
kind: StackSet
metadata:
  name: baseline
spec:
  per: customer-region
  customers: [acme]
  naming:
    namespace: ${customer}
  dependsOn:
    - { set: infrastructure, config: { dbHost: dbHost } }
  template:
    sourceDir: ../baseline
    destroyOnFinalize: true
    envRefs:
      PULUMI_BACKEND_URL: { type: FleetSecret, fleetSecret: { name: backend } }
      PULUMI_CONFIG_PASSPHRASE: { type: FleetSecret, fleetSecret: { name: passphrase } }
