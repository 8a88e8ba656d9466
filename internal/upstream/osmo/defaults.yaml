# What an installation of OSMO has before its operator adds anything.
resource_validations:
  default_cpu:
  - {left_operand: "{{USER_CPU}}", operator: LE, right_operand: "{{K8_CPU}}", assert_message: "asks for {{USER_CPU}} CPUs, and the node can give {{K8_CPU}}"}
  - {left_operand: "{{USER_CPU}}", operator: GT, right_operand: "0", assert_message: "asks for no CPU"}
  default_memory:
  - {left_operand: "{{USER_MEMORY}}", operator: LE, right_operand: "{{K8_MEMORY}}", assert_message: "asks for {{USER_MEMORY}} of memory, and the node can give {{K8_MEMORY}}"}
  - {left_operand: "{{USER_MEMORY}}", operator: GT, right_operand: "0", assert_message: "asks for no memory"}
  default_storage:
  - {left_operand: "{{USER_STORAGE}}", operator: LT, right_operand: "{{K8_STORAGE}}", assert_message: "asks for {{USER_STORAGE}} of storage, and the node can give less than {{K8_STORAGE}}"}
  - {left_operand: "{{USER_STORAGE}}", operator: GT, right_operand: "0", assert_message: "asks for no storage"}
  default_gpu:
  - {left_operand: "{{USER_GPU}}", operator: LE, right_operand: "{{K8_GPU}}", assert_message: "asks for {{USER_GPU}} GPUs, and the node can give {{K8_GPU}}"}
  - {left_operand: "{{USER_GPU}}", operator: GE, right_operand: "0", assert_message: "asks for a negative number of GPUs"}
pod_templates:
  default_ctrl:
    spec:
      containers:
      - {name: osmo-ctrl, resources: {requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 1Gi}}}
  default_user: {}
pools:
  default:
    default_platform: default
    common_pod_template: [default_ctrl, default_user]
    common_resource_validations: [default_cpu, default_memory, default_storage, default_gpu]
    common_default_variables: {USER_CPU: 1, USER_GPU: 0, USER_MEMORY: 1Gi, USER_STORAGE: 1Gi}
    platforms: {default: {}}
