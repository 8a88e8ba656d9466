operator:
  cleanupCRD: false
