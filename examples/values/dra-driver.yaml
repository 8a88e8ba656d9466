gpuResourcesEnabledOverride: true
resourceApiVersion: resource.k8s.io/v1beta2
resources:
  gpus:
    enabled: true
