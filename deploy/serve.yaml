# "gpufleet serve" as a validating webhook; docs/workloads.md has the steps.
#
# Set the image, which the Dockerfile builds. The certificate is the Secret
# gpufleet-tls, which serve-cert-manager.yaml has cert-manager keep.
# Nothing here writes to the cluster, or reads a pod or a Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: gpufleet-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpufleet
  namespace: gpufleet-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-serve
rules:
  - apiGroups: [""]
    resources: [nodes, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [nvidia.com]
    resources: [clusterpolicies, nvidiadrivers, gpuclusters]
    verbs: [list]
  # A pod is admitted if an autoscaler would create a node for it.
  - apiGroups: [karpenter.sh, karpenter.k8s.aws, karpenter.azure.com, eks.amazonaws.com]
    resources: [nodepools, nodeoverlays, ec2nodeclasses, aksnodeclasses, nodeclasses]
    verbs: [list, watch]
  - apiGroups: [cluster.x-k8s.io, machine.openshift.io, autoscaling.openshift.io]
    resources: [machinedeployments, machinepools, machinesets, machineautoscalers]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io]
    resources: [awsmachinetemplates, awsmachinepools, azuremachinetemplates, azuremachinepools, gcpmachinetemplates, kubeadmconfigtemplates]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  # A TrainJob and an InferenceService take most of their pods from these.
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [list]
  - apiGroups: [serving.kserve.io]
    resources: [servingruntimes, clusterservingruntimes]
    verbs: [list]
  # The queues of Kueue, KAI and Volcano, and Kueue's Configuration.
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors, clusterqueues, localqueues, cohorts, admissionchecks, topologies]
    verbs: [list, watch]
  - apiGroups: [scheduling.run.ai, scheduling.volcano.sh]
    resources: [queues]
    verbs: [list, watch]
  - apiGroups: [kai.scheduler]
    resources: [schedulingshards]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [get]
  # Only if Kueue selects namespaces.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-serve
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-serve}
subjects:
  - {kind: ServiceAccount, name: gpufleet, namespace: gpufleet-system}
---
# The MIG configs and plugin configs. Move this Role and its binding to wherever the operator runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpufleet-serve
  namespace: gpu-operator
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-serve
  namespace: gpu-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-serve}
subjects:
  - {kind: ServiceAccount, name: gpufleet, namespace: gpufleet-system}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpufleet
  namespace: gpufleet-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: gpufleet}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpufleet}
    spec:
      serviceAccountName: gpufleet
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: gpufleet}
      containers:
        - name: gpufleet
          image: registry.example.org/gpufleet:latest
          args:
            - serve
            - --tls-cert=/etc/gpufleet/tls/tls.crt
            - --tls-key=/etc/gpufleet/tls/tls.key
            # Remove this once the warnings are the ones that you expect.
            - --warn-only
          env:
            - {name: GOMEMLIMIT, value: 400MiB}
          ports:
            - {name: https, containerPort: 8443}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          lifecycle:
            # The API server must hear that the pod is going before it stops listening.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/gpufleet/tls, readOnly: true}
            - {name: config, mountPath: /etc/gpufleet/config, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: gpufleet-tls}
        # For --rules, or a fleet.
        - name: config
          configMap: {name: gpufleet, optional: true}
---
apiVersion: v1
kind: Service
metadata:
  name: gpufleet
  namespace: gpufleet-system
spec:
  selector: {app.kubernetes.io/name: gpufleet}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: gpufleet
  annotations:
    cert-manager.io/inject-ca-from: gpufleet-system/gpufleet
webhooks:
  - name: fit.gpufleet.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # While gpufleet is away, everything is admitted.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: gpufleet, namespace: gpufleet-system, path: /validate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, kube-public, kube-node-lease, gpufleet, gpufleet-system, gpu-operator]
        # Label a namespace gpufleet.dev/admission=ignore to exempt it.
        - {key: gpufleet.dev/admission, operator: NotIn, values: [ignore]}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets]}
      - {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs]}
      - {operations: [CREATE], apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], resources: [jobsets]}
