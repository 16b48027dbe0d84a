# One stack for each region. Those that exist become us-east-1's, and eu-west-1 starts fresh.
apiVersion: stackfleet.dev/v1
kind: Customer
metadata:
  name: acme
spec:
  regions: [us-east-1, eu-west-1]
  homeRegion: us-east-1
  clusters: { us-east-1: us1 }
  adopt:
    - { set: infrastructure, region: us-east-1, stack: acme-prod }
    - { set: baseline, region: us-east-1, stack: acme-prod }
---
# The same infrastructure, but one baseline stack for all regions.
apiVersion: stackfleet.dev/v1
kind: Customer
metadata:
  name: globex
spec:
  regions: [us-east-1, eu-west-1]
  homeRegion: us-east-1
  clusters: { us-east-1: us1 }
  adopt:
    - { set: infrastructure, region: us-east-1, stack: globex-prod }
    - { set: baseline-in-regions, stack: globex-prod }
