{{- $spec := pick (deepCopy .Values) "hostPaths" "daemonsets" "validator" "mig" "cdi" "driver" "gds" "gdrcopy" "toolkit" "devicePlugin" "gfd" "migManager" "dcgm" "dcgmExporter" "nodeStatusExporter" "sandboxWorkloads" }}
{{- $_ := set $spec "operator" (pick .Values.operator "runtimeClass") }}
{{- $upgrade := $spec.driver.upgradePolicy }}
{{- $_ := set $upgrade "podDeletion" $upgrade.gpuPodDeletion }}
{{- $_ := unset $upgrade "gpuPodDeletion" }}
{{- range $section := list "devicePlugin" "migManager" "dcgmExporter" }}
{{- $component := get $spec $section }}
{{- with $component.config }}
{{- $_ := set $component "config" (omit . "create" "data") }}
{{- if and .create .data }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}
  labels: {helm.sh/chart: gpu-operator-{{ $.Chart.Version }}}
data: {{ ternary (dict "dcgm-metrics.csv" .data) .data (kindIs "string" .data) | toJson }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  labels: {helm.sh/chart: gpu-operator-{{ .Chart.Version }}}
spec: {{ toJson $spec }}
