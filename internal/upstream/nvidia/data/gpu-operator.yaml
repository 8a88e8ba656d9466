# The chart's defaults for the settings that gpufleet reads, as of v26.7.0.
driver:
  enabled: true
  repository: nvcr.io/nvidia
  version: "595.91.07"
  nvidiaDriverCRD: {deployDefaultCR: true}
toolkit: {enabled: true}
devicePlugin: {enabled: true}
gfd: {enabled: true}
migManager: {enabled: true, config: {default: all-disabled}}
cdi: {enabled: true}
hostPaths: {driverInstallDir: /run/nvidia/driver}
sandboxWorkloads: {defaultWorkload: container}
daemonsets: {tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}
clusterPolicy: {deployCR: true}
mig: {strategy: single}
nfd: {enabled: true}
node-feature-discovery:
  worker:
    tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Equal, value: "", effect: NoSchedule}
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
