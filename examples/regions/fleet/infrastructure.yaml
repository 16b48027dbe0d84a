apiVersion: stackfleet.dev/v1
kind: StackSet
metadata:
  name: infrastructure
spec:
  per: customer-region
  naming:
    namespace: ${customer}
    pattern: ${name}-${customer}-${region}-${hex(4)}
  template:
    sourceDir: ../infrastructure
    destroyOnFinalize: true
    envRefs:
      PULUMI_BACKEND_URL: { type: FleetSecret, fleetSecret: { name: backend } }
      PULUMI_CONFIG_PASSPHRASE: { type: FleetSecret, fleetSecret: { name: passphrase } }
