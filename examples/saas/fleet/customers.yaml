apiVersion: stackfleet.dev/v1
kind: Customer
metadata:
  name: acme
spec:
  regions: [us-east-1, eu-west-1]
  homeRegion: us-east-1
  config: { plan: gold }
---
apiVersion: stackfleet.dev/v1
kind: Customer
metadata:
  name: globex
spec:
  regions: [eu-west-1, ap-southeast-1]
  homeRegion: eu-west-1
  config: { plan: silver }
---
apiVersion: stackfleet.dev/v1
kind: Customer
metadata:
  name: initech
spec:
  regions: [us-east-1]
