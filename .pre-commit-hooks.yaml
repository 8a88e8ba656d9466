- id: gpufleet-check
  name: gpufleet check
  description: Finds the faults in a fleet, in NVIDIA's Helm values, or in a GitOps repository.
  language: golang
  entry: gpufleet check
  args: [.]
  # A fault can lie between two files, so all are read whichever changed.
  pass_filenames: false
  files: \.(ya?ml|json|tpl|gotmpl|tf|tfvars|tftpl|hcl|j2)$
