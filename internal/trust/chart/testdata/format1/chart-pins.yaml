# Written by gpufleet chart derive. gpufleet chart verify holds the archives to it.
format: 1
charts:
  - name: dra-driver-nvidia-gpu
    version: 0.4.1
    source:
      path: dra-driver-nvidia-gpu.tgz
      sha256: e8bd41dc38ea8bb0994e50aaf1815cb5f107caefa8d6573a322565987059acb5
    derived:
      path: derived-dra-driver-nvidia-gpu.tgz
      sha256: "1bd2afbeded949eba122f27887ea220c3afe66c30a2b3953094f9b4c4d331cd6"
  - name: gpu-operator
    version: v26.7.0
    source:
      path: gpu-operator.tgz
      sha256: "0519c14b5f9b80659c7d92c79a3b2a35e9b8a7efdc2bf1b9f8c0dcf6abba8f98"
    derived:
      path: derived-gpu-operator.tgz
      sha256: "9cf8e8ef0327514dc680e922853d77cff8f87e72730ba5488761c584b0123f6b"
