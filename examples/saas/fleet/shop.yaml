# One stack for each customer in each of its regions.
apiVersion: stackfleet.dev/v1
kind: StackSet
metadata:
  name: shop
spec:
  per: customer-region
  template:
    sourceDir: ../shop
    destroyOnFinalize: true
    config:
      image: nginx:1.27
      host: ${customer}.${region}.example.com
      plan: ${customer.config.plan:-free}
      replicas: 1
  overrides:
    - match: { customers: [acme], regions: [eu-west-1] }
      template:
        config: { replicas: 3 }
