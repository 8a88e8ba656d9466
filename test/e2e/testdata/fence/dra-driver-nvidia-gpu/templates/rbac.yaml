apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-kubelet-plugin
  labels: {app.kubernetes.io/instance: {{ .Release.Name }}}
rules: [{apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [create, update]}]
