# Invented: each placement grid, shared slices, more classes than there are hues, and
# compute instances, which the plugin does not publish.
gpu:
  components:
    gpu-operator: {version: v26.7.0}
    nvidia-dra-driver-gpu: {version: 0.4.1}
  pools:
    draw: {nodes: [r1], model: rtx-pro-6000, gpus: 1, advertiser: dra, mig: [{slices: {1g.24gb+gfx: 3}}]}
    edge: {nodes: [e1], model: a30, gpus: 1, mig: [{slices: {1g.6gb: 1, 2g.12gb: 1}}]}
    split: {nodes: [s1], model: a100-80gb, gpus: 1, mig: [{slices: {1c.3g.40gb: 3, 2g.20gb: 1}}]}
    teach:
      nodes: [a1]
      model: a100-40gb
      gpus: 2
      sharing: {strategy: time-slicing, replicas: 2}
      mig:
        - {devices: [0], slices: {1g.5gb: 2, 1g.5gb+me: 1, 3g.20gb: 1}}
        - {devices: [1], slices: {3g.20gb: 2}}
    train: {nodes: [h1, h2], model: h100-80gb, gpus: 8, mig: [{devices: [6, 7], slices: {1g.10gb: 7}}]}
    many: {nodes: [t1, t2, t3], model: t4, gpus: 1, sharing: {strategy: time-slicing, replicas: 20}}
