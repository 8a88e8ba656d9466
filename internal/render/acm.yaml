# The values of the built-in element, under stack.gpu. Each of templateNames
# stands for objects that the fleet compiles to.
enabled: true
policies:
  - name: gpu-install
    enabled: true
    description: Installs the NVIDIA GPU Operator.
    severity: medium
  - name: gpu-config
    enabled: true
    description: Sets who owns the driver, and how GPUs are partitioned and shared.
    dependencies: [{name: gpu-install}]
  - name: gpu-dra
    enabled: true
    description: Declares the DRA driver to Argo CD.
    dependencies: [{name: gpu-config}]
  - name: gpu-offer
    enabled: true
    description: Contains the DeviceClasses and quotas.
    dependencies: [{name: gpu-config}]
operatorPolicies:
  operator:
    enabled: true
    policyRef: gpu-install
    remediationAction: enforce
    displayName: NVIDIA GPU Operator
    subscription: {name: gpu-operator-certified, source: certified-operators, sourceNamespace: openshift-marketplace}
# None that has a dependency prunes: ACM deletes a template whose dependency lapses,
# as during an upgrade of the operator, and would then take the driver from running work.
configPolicies:
  - {name: configs, policyRef: gpu-config, templateNames: [{name: configs}], <<: &enforced {enabled: true, remediationAction: enforce, severity: medium}}
  - {name: cluster-policy, policyRef: gpu-config, templateNames: [{name: cluster-policy}], extraDependencies: [{name: configs}], <<: *enforced}
  - {name: dra-driver, policyRef: gpu-dra, templateNames: [{name: dra-driver}], <<: *enforced}
  - {name: classes, policyRef: gpu-offer, templateNames: [{name: classes}], <<: *enforced}
  - {name: quotas, policyRef: gpu-offer, templateNames: [{name: quotas}], <<: *enforced}
  # The hub keeps a Policy that is no longer rendered, so these are in one that always is, and that has no dependency.
  - {name: controller-namespace, policyRef: gpu-install, templateNames: [{name: controller-namespace}], <<: *enforced}
  - {name: controller, policyRef: gpu-install, templateNames: [{name: controller}], pruneObjectBehavior: DeleteIfCreated, <<: *enforced}
  - name: stale-quotas
    policyRef: gpu-offer
    templateNames: [{name: stale-quotas}]
    namespaceSelector: {include: ["*"]}
    # It would otherwise hold a watch on every namespace.
    evaluationInterval: {compliant: 10m, noncompliant: 1m}
    <<: *enforced
