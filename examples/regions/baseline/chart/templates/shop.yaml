apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ .Release.Name }}-settings"
  labels:
    app.kubernetes.io/instance: "{{ .Release.Name }}"
data:
  DB_HOST: "{{ .Values.dbHost }}"
