apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpu-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpu-operator}
subjects: [{kind: ServiceAccount, name: gpu-operator, namespace: {{ .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpu-operator, namespace: {{ .Release.Namespace }}}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
{{- if .Values.driver.enabled }}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpu-operator, namespace: {{ .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpu-operator}
subjects: [{kind: ServiceAccount, name: gpu-operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: upgrade-hook
  annotations: {helm.sh/hook: pre-upgrade}
rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]
