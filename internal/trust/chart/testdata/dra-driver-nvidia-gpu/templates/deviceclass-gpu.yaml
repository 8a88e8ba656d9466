{{- $resourceApiVersion := "resource.k8s.io/v1" -}}
apiVersion: {{ $resourceApiVersion }}
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  {{- if eq $resourceApiVersion "resource.k8s.io/v1" }}
  extendedResourceName: nvidia.com/gpu
  {{- end }}
  selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]
