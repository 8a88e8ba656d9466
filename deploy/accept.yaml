# What "gpufleet accept" needs, granted to the group gpufleet:acceptors. Apply
# rbac.yaml first: this file binds three of its roles. If the GPU Operator is not in
# the namespace gpu-operator, change the RoleBinding gpufleet-accept-read-config.
#
# Each run makes a namespace of a new name, and RBAC cannot grant by a prefix. So
# the role is for the whole cluster, and the policy confines it. The policy comes
# first; never apply the grants without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpufleet-accept
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces, secrets], operations: [CREATE, DELETE]}
      - {apiGroups: [scheduling.k8s.io], apiVersions: ["*"], resources: [priorityclasses], operations: [CREATE, DELETE]}
      - {apiGroups: [batch], apiVersions: ["*"], resources: [jobs], operations: [CREATE, DELETE]}
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], resources: [resourceclaimtemplates], operations: [CREATE, DELETE]}
  matchConditions:
    # If you bind the role below to other subjects, name them here too.
    - name: acceptors
      expression: "'gpufleet:acceptors' in request.userInfo.groups"
    # The role has no "update". Whoever may do that has rights from elsewhere, and keeps them.
    - name: with-no-other-rights
      expression: "!authorizer.requestResource.check('update').allowed()"
  variables:
    - name: subject
      expression: "dyn(request.operation == 'DELETE' ? oldObject : object)"
    - name: creates
      expression: "request.operation == 'CREATE' ? request.resource.resource : ''"
    - name: pod
      expression: "variables.subject.spec.template.spec"
    - name: labels
      expression: "has(variables.subject.metadata.labels) ? variables.subject.metadata.labels : {}"
  validations:
    - expression: >-
        (request.resource.resource in ['namespaces', 'priorityclasses'] ? variables.subject.metadata.name : request.namespace)
        .startsWith('gpufleet-accept-')
      message: gpufleet:acceptors may write only in names that begin with gpufleet-accept-
    - expression: >-
        variables.creates != 'namespaces' ||
        'pod-security.kubernetes.io/enforce' in variables.labels &&
        variables.labels['pod-security.kubernetes.io/enforce'] == 'restricted' &&
        !('pod-security.kubernetes.io/enforce-version' in variables.labels) &&
        !variables.labels.exists(key, key.endsWith('/admin-access'))
      message: the namespace must enforce the latest Pod Security Standard "restricted", and give no admin access to devices
    - expression: >-
        variables.creates != 'priorityclasses' ||
        variables.subject.value < 0 && variables.subject.preemptionPolicy == 'Never' &&
        !(has(variables.subject.globalDefault) && variables.subject.globalDefault)
      message: the PriorityClass must be negative, preempt nobody, and not be the default
    - expression: >-
        variables.creates != 'jobs' ||
        has(variables.pod.priorityClassName) && variables.pod.priorityClassName == request.namespace
      message: the Job must have the PriorityClass that is named as its namespace
    - expression: >-
        variables.creates != 'jobs' ||
        variables.subject.spec.parallelism == 1 && !has(variables.pod.nodeName) &&
        has(variables.subject.spec.activeDeadlineSeconds) && variables.subject.spec.activeDeadlineSeconds <= 86400
      message: the Job must run one pod at a time, through the scheduler, with a deadline of at most a day
    # Or one member could read the pull secret of another's run.
    - expression: >-
        variables.creates != 'jobs' ||
        !has(variables.pod.volumes) && !has(variables.pod.initContainers) &&
        variables.pod.containers.all(c, !has(c.envFrom) && (!has(c.env) || c.env.all(e, !has(e.valueFrom))))
      message: the Job must have no volume or init container, and take no variable from another object
    - expression: "variables.creates != 'secrets' || variables.subject.type == 'kubernetes.io/dockerconfigjson'"
      message: the Secret must be a pull secret
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpufleet-accept
spec:
  policyName: gpufleet-accept
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-accept
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, get, delete]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [create, get, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [create, get, delete]
  # For --pull-secret only. No Secret can be read.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [gpufleet-accept-pull]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-accept
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-accept}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:acceptors"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-accept-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-read}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:acceptors"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-accept-read-rbac
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-read-rbac}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:acceptors"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-accept-read-config
  namespace: gpu-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-read-config}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "gpufleet:acceptors"}
