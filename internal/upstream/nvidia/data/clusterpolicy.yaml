# What the operator assumes for a field that a ClusterPolicy leaves out.
driver: {enabled: true}
toolkit: {enabled: true}
devicePlugin: {enabled: true}
gfd: {enabled: true}
migManager: {enabled: true}
cdi: {enabled: true}
hostPaths: {driverInstallDir: /run/nvidia/driver}
sandboxWorkloads: {defaultWorkload: container}
daemonsets: {tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}
