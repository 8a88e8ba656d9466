apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-operator
spec:
  selector:
    matchLabels: {app: gpu-operator}
  template:
    metadata:
      labels: {app: gpu-operator}
    spec:
      nodeSelector: {{ .Values.operator.nodeSelector | default dict | toJson }}
      containers:
        - name: gpu-operator
          image: gpu-operator:{{ .Chart.AppVersion }}
          resources: {{ .Values.operator.resources | default dict | toJson }}
{{- range .Values.extraObjects }}
---
{{ toJson . }}
{{- end }}
