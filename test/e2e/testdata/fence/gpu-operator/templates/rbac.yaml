{{- define "labels" }}{helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}, app.kubernetes.io/instance: {{ .Release.Name }}}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpu-operator}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {name: gpu-operator, labels: {{ include "labels" $ }}}
rules:
- {apiGroups: [""], resources: [configmaps, events], verbs: [get, list]}
{{- if eq $.Chart.Version "v26.3.3" }}
- {apiGroups: [""], resources: [services], verbs: [get]}
{{- else }}
- {apiGroups: [example.com], resources: [locks], resourceNames: [one, two], verbs: [get, update]}
{{- end }}
{{- if $.Values.operator.cleanupCRD }}
- {apiGroups: [""], resources: [endpoints], verbs: [delete]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {name: gpu-operator, labels: {{ include "labels" $ }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: gpu-operator}
subjects:
- {kind: ServiceAccount, name: gpu-operator, namespace: {{ $.Release.Namespace }}}
- {kind: ServiceAccount, name: of-{{ $.Chart.Version }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- if eq .Chart.Version "v26.3.3" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: retired}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: retired}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-operator-hook
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: "hook-succeeded,before-hook-creation"}
rules: [{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gpu-operator-hook
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: "hook-succeeded,before-hook-creation"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: hook}]
