# Each file in this folder is a cluster. This one is named lab, and takes everything from values.yaml.
valueFiles: []
