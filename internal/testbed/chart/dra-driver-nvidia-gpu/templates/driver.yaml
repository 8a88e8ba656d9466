{{- $name := .Values.nameOverride | default .Chart.Name }}
{{- $component := dict (print $name "-component") "kubelet-plugin" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-kubelet-plugin
  labels: {helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}, app.kubernetes.io/instance: {{ .Release.Name }}}
spec:
  selector:
    matchLabels: {{ toJson $component }}
  updateStrategy: {{ toJson .Values.kubeletPlugin.updateStrategy }}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" .Release.Name) $component | toJson }}
    spec:
      {{- pick .Values.kubeletPlugin "nodeSelector" "affinity" "tolerations" | toYaml | nindent 6 }}
      containers:
        {{- range $container, $resource := dict "gpus" .Values.resources.gpus "compute-domains" .Values.resources.computeDomains }}
        {{- if $resource.enabled }}
        - name: {{ $container }}
          image: {{ $.Chart.Name }}:v{{ $.Chart.AppVersion }}
          env: [{name: NVIDIA_DRIVER_ROOT, value: {{ quote $.Values.nvidiaDriverRoot }}}]
        {{- end }}
        {{- end }}
{{- if .Values.resources.gpus.enabled }}
{{- range $type := list "gpu" "mig" }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $type }}.nvidia.com
spec:
  {{- if eq $type "gpu" }}
  extendedResourceName: nvidia.com/gpu
  {{- end }}
  selectors:
    - cel:
        expression: device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == '{{ $type }}'
{{- end }}
{{- end }}
