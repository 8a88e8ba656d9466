operator:
  cleanupCRD: false
driver: {enabled: true}
