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
  version: 595.91.07
  upgradePolicy: {autoUpgrade: true}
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
