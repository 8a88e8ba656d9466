# The built-in profiles, in the form that a fleet writes under gpu.profiles.
self-managed:
  description: Machines that you run yourself
  default: operator-driver
  values:
    operator-driver:
      componentRefs:
        - name: gpu-operator
          overrides: {driver: {enabled: true}, toolkit: {enabled: true}}
        - name: nvidia-dra-driver-gpu
          overrides: {nvidiaDriverRoot: /run/nvidia/driver}
    host-driver:
      componentRefs:
        - name: gpu-operator
          overrides: {driver: {enabled: false}, toolkit: {enabled: false}}
        - name: nvidia-dra-driver-gpu
          overrides: {nvidiaDriverRoot: /}

aks:
  description: Azure Kubernetes Service
  default: azure-managed
  values:
    azure-managed:
      constraints:
        - name: K8s.aks-gpu-pools.gpu-driver
          value: Install
          remediation: create the GPU pools with AKS's driver, or choose aks=operator-managed
      componentRefs:
        - name: gpu-operator
          overrides: {driver: {enabled: false}, toolkit: {enabled: false}, operator: {runtimeClass: nvidia-container-runtime}}
        - name: nvidia-dra-driver-gpu
          overrides: {nvidiaDriverRoot: /}
    operator-managed:
      constraints:
        - name: K8s.aks-gpu-pools.gpu-driver
          value: None
          remediation: create the GPU pools with --gpu-driver none, or choose aks=azure-managed
      componentRefs:
        - name: gpu-operator
          overrides: {driver: {enabled: true}, toolkit: {enabled: true}, operator: {runtimeClass: nvidia}}
        - name: nvidia-dra-driver-gpu
          overrides: {nvidiaDriverRoot: /run/nvidia/driver}

gke:
  description: Google Kubernetes Engine, on Container-Optimized OS
  default: gke-default
  values:
    gke-default:
      advertiser: external
      constraints:
        - name: NodeTopology.gpu-nodes.label
          value: "!gke-no-default-nvidia-gpu-device-plugin"
          remediation: take that label off the GPU pools, or choose gke=bundle-installer
      componentRefs:
        - name: gpu-operator
          overrides:
            driver: {enabled: false}
            devicePlugin: {enabled: false}
            hostPaths: &gke-paths {driverInstallDir: /home/kubernetes/bin/nvidia}
            toolkit: &gke-toolkit {installDir: /home/kubernetes/bin/nvidia}
        - &gke-dra
          name: nvidia-dra-driver-gpu
          overrides: {nvidiaDriverRoot: /home/kubernetes/bin/nvidia}
    bundle-installer:
      constraints:
        - name: NodeTopology.gpu-nodes.label
          value: gke-no-default-nvidia-gpu-device-plugin=true
          remediation: put that label on the GPU pools, or choose gke=gke-default
        - name: K8s.gke-gpu-pools.gpu-driver-installation
          value: Disabled
          remediation: create the GPU pools anew with gpu-driver-version=disabled
      componentRefs:
        - name: gpu-operator
          overrides: {driver: {enabled: false}, devicePlugin: {enabled: true}, hostPaths: *gke-paths, toolkit: *gke-toolkit}
        - *gke-dra

eks:
  description: Amazon Elastic Kubernetes Service
  default: ami-driver
  values:
    ami-driver:
      constraints:
        - name: K8s.eks-gpu-pools.gpu-driver
          value: Installed
          remediation: use an Amazon Linux AMI with the NVIDIA driver, or choose another value of eks
      componentRefs:
        - name: gpu-operator
          overrides: {driver: {enabled: false}, toolkit: {enabled: false}, devicePlugin: {enabled: true}}
        - name: nvidia-dra-driver-gpu
          overrides: {nvidiaDriverRoot: /}
    bottlerocket:
      advertiser: external
      constraints:
        - name: K8s.eks-gpu-pools.gpu-driver
          value: Bottlerocket
          remediation: use a Bottlerocket NVIDIA AMI, or choose another value of eks
      componentRefs:
        - name: gpu-operator
          overrides: {driver: {enabled: false}, toolkit: {enabled: false}, devicePlugin: {enabled: false}}
        - name: nvidia-dra-driver-gpu
          overrides: {nvidiaDriverRoot: /}
    operator-driver:
      constraints:
        - name: K8s.eks-gpu-pools.gpu-driver
          value: "!= Installed != Bottlerocket != Mixed"
          remediation: use an AMI without the NVIDIA driver, or choose another value of eks
      componentRefs:
        - name: gpu-operator
          overrides: {driver: {enabled: true}, toolkit: {enabled: true}, devicePlugin: {enabled: true}}
        - name: nvidia-dra-driver-gpu
          overrides: {nvidiaDriverRoot: /run/nvidia/driver}
