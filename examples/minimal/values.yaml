gpu:
  components:
    gpu-operator:
      version: v26.7.0
      values:
        # Without this, the driver would change with the chart's version.
        driver: {version: 595.91.07}
  pools:
    main:
      nodes: [gpu-1] # your nodes' names
      model: l40s
      gpus: 4 # on each node
