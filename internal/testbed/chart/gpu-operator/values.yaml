# The defaults of the GPU Operator's chart that the test bed needs.
clusterPolicy: {deployCR: true}
hostPaths: {rootFS: /, driverInstallDir: /run/nvidia/driver}
operator: {runtimeClass: nvidia}
daemonsets:
  labels: {helm.sh/chart: gpu-operator-v26.7.0, app.kubernetes.io/managed-by: gpu-operator}
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  priorityClassName: system-node-critical
  updateStrategy: RollingUpdate
  rollingUpdate: {maxUnavailable: "1"}
mig: {strategy: single}
cdi: {enabled: true}
driver:
  enabled: true
  repository: nvcr.io/nvidia
  image: driver
  version: 595.91.07
  kernelModuleType: auto
  manager: {repository: nvcr.io/nvidia/cloud-native, image: k8s-driver-manager, version: v0.12.0}
  upgradePolicy:
    autoUpgrade: true
    maxParallelUpgrades: 1
    maxUnavailable: 25%
    gpuPodDeletion: {force: false, timeoutSeconds: 300, deleteEmptyDir: false}
    drain: {enable: false, force: false, timeoutSeconds: 300, deleteEmptyDir: false}
toolkit: {enabled: true, version: v1.20.0}
devicePlugin: {enabled: true, version: v0.20.0}
gfd: {enabled: true, version: v0.20.0}
migManager:
  enabled: true
  version: v0.15.0
  config: {default: all-disabled}
dcgm: {enabled: false}
dcgmExporter: {enabled: true}
nodeStatusExporter: {enabled: false}
sandboxWorkloads: {enabled: false, defaultWorkload: container}
