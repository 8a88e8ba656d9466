# This file and dra-driver.yaml have problems on purpose: run gpufleet check on them.
driver:
  enabled: false
migStrategy: mixed
migManager:
  enabled: true
