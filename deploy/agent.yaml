# What "gpufleet snapshot --agent" needs beside the readers' access of rbac.yaml,
# granted to the group gpufleet:host-readers.
#
# The agent's pods mount each node's file system, so the namespace admits
# privileged pods. Whoever may make a Job in it can take over a node: put only
# the cluster's administrators in the group.
apiVersion: v1
kind: Namespace
metadata:
  name: gpufleet
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpufleet-run-agent
  namespace: gpufleet
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, deletecollection]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # The Jobs' results, and --out cm://gpufleet/NAME.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, list, update, deletecollection]
  # Some clusters let only those who may delete an object give it an owner.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, patch, delete, deletecollection]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-run-agent
  namespace: gpufleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-run-agent}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:host-readers"}
