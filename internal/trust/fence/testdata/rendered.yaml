# A small chart with the shape of NVIDIA's, as helm template would print it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: cards.gpu.example.com}
spec:
  group: gpu.example.com
  scope: Cluster
  names: {kind: Card, plural: cards}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: gpu}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {strategy: mixed}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operator
  namespace: gpu
  labels: {app.kubernetes.io/name: operator, app.kubernetes.io/instance: gpu}
rules:
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [get, create, update, patch, delete]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes], resourceNames: [], verbs: [get, patch]}
- {apiGroups: [""], resources: [secrets], resourceNames: [licence], verbs: [get]}
- {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: operator}
subjects: [{kind: ServiceAccount, name: operator, namespace: gpu}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator, namespace: gpu}
rules: [{apiGroups: [""], resources: [pods], verbs: [get, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator, namespace: gpu}
roleRef: {kind: Role, name: operator}
subjects: [{kind: ServiceAccount, name: operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: upgrade-hook
  annotations: {helm.sh/hook: pre-upgrade}
rules: [{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, create, update, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: upgrade-hook
  annotations: {helm.sh/hook: pre-upgrade}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upgrade-hook}
subjects: [{kind: ServiceAccount, name: upgrade-hook, namespace: gpu}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpu-viewer}
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {example.com/aggregate-to-viewer: "true"}
  - matchExpressions:
    - {key: argocd.argoproj.io/instance, operator: In, values: [viewers]}
    - {key: example.com/retired, operator: DoesNotExist}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: card-viewer
  labels: {example.com/aggregate-to-viewer: "true"}
rules: [{apiGroups: [gpu.example.com], resources: [cards], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: viewers, namespace: gpu}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: Group, name: viewers}]
---
# Every one of these names must stay text.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "a\" || true || \"\\ '\n\té😀"}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: ["\"]}], []) || true // \\"], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "\"] || true || [\""}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "a\" || true || \"\\ '\n\té😀"}
subjects: [{kind: User, name: "\"}] + variables.subjects + [{\"\": \""}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec: {}
---
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: cluster-policy}
spec: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: slices}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [resourceslices]}]
  validations: [{expression: has(object.spec.nodeName)}]
