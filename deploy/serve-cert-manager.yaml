# The webhook's certificate, for clusters that have cert-manager. It is signed by
# an authority of its own, so that renewing it does not change what the API server trusts.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signed
  namespace: gpufleet-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: gpufleet-ca
  namespace: gpufleet-system
spec:
  isCA: true
  commonName: gpufleet-ca
  duration: 87600h
  secretName: gpufleet-ca
  issuerRef: {name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: gpufleet-ca
  namespace: gpufleet-system
spec:
  ca: {secretName: gpufleet-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: gpufleet
  namespace: gpufleet-system
spec:
  dnsNames: [gpufleet.gpufleet-system.svc]
  secretName: gpufleet-tls
  issuerRef: {name: gpufleet-ca}
