apiVersion: v1
kind: ConfigMap
metadata:
  name: policies
data:
  retention: 30d
