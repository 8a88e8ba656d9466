# The least access that gpufleet needs, granted to two groups:
#
#   gpufleet:readers     snapshot, plan, and --live
#   gpufleet:operators   those, and apply
#
# Put your users in them, or change the subjects. If the GPU Operator is not in
# the namespace gpu-operator, change the RoleBinding gpufleet-read-config.
# Nothing here reads a Secret or deletes a pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-read
rules:
  - apiGroups: [""]
    resources: [nodes, pods, resourcequotas]
    verbs: [list]
  # A local volume ties a pod to its node, and an ephemeral one goes with the pod.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [list]
  # The UID of kube-system tells one cluster from another. Those of the charts'
  # namespaces and of the RuntimeClasses are for accept --baseline.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list]
  - apiGroups: [nvidia.com]
    resources: [clusterpolicies, nvidiadrivers, gpuclusters]
    verbs: [list]
  # The templates of nodes that do not exist yet. A snapshot keeps no user data from them.
  - apiGroups: [karpenter.sh, karpenter.k8s.aws, karpenter.azure.com, eks.amazonaws.com]
    resources: [nodepools, nodeoverlays, ec2nodeclasses, aksnodeclasses, nodeclasses]
    verbs: [list]
  - apiGroups: [cluster.x-k8s.io, machine.openshift.io, autoscaling.openshift.io]
    resources: [machinedeployments, machinepools, machinesets, machineautoscalers]
    verbs: [list]
  - apiGroups: [infrastructure.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io]
    resources: [awsmachinetemplates, awsmachinepools, azuremachinetemplates, azuremachinepools, gcpmachinetemplates, kubeadmconfigtemplates]
    verbs: [list]
  # A TrainJob and an InferenceService take most of their pods from these.
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [list]
  - apiGroups: [serving.kserve.io]
    resources: [servingruntimes, clusterservingruntimes]
    verbs: [list]
  # The queues of Kueue, KAI and Volcano, and Kueue's Configuration.
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors, clusterqueues, localqueues, cohorts, admissionchecks, topologies]
    verbs: [list]
  - apiGroups: [scheduling.run.ai, scheduling.volcano.sh]
    resources: [queues]
    verbs: [list]
  - apiGroups: [kai.scheduler]
    resources: [schedulingshards]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [get]
  # It shows that the cluster autoscaler runs, also where a cloud hides it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  # They show whether the cluster has a fence, and what it was made for.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    verbs: [list]
  # Only for a fleet with gpu.rules.manualSync.
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list]
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-read}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:readers"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:operators"}
---
# For chart verify --live and accept, which compare these with what was reviewed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-read-rbac
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings, roles, rolebindings]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-read-rbac
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-read-rbac}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:readers"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:operators"}
---
# The MIG configs and plugin configs. Bind it wherever the operator or a device plugin runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-read-config
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-read-config
  namespace: gpu-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-read-config}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:readers"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:operators"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-apply
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, watch, patch]
  # The annotation gpufleet.dev/cluster records the cluster's name in the fleet. To
  # withhold this rule, have an administrator write that annotation.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
  # The MIG manager is restarted by an eviction too.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, resourceclaims]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-apply
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-apply}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:operators"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpufleet-lease
  namespace: kube-system
rules:
  # Kubernetes cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gpufleet]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-lease}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:operators"}
---
# Events about nodes live in the namespace default.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpufleet-events
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-events
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-events}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:operators"}
---
# Reads the feature gate DRAExtendedResource before nodes move to DRA.
# "get" on nodes/proxy opens a kubelet's whole API, through which commands can be
# run in pods. To withhold it, drop this binding and pass --assume-dra-gate.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-gate
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-gate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-gate}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:operators"}
