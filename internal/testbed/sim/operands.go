package sim

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The names of the operator's DaemonSets, which are also their pods' app labels.
const (
	appPlugin    = "nvidia-device-plugin-daemonset"
	appMPS       = "nvidia-device-plugin-mps-control-daemon"
	appFeatures  = "gpu-feature-discovery"
	appMIG       = "nvidia-mig-manager"
	appValidator = "nvidia-operator-validator"
	appDCGM      = "nvidia-dcgm"
	appExporter  = "nvidia-dcgm-exporter"

	defaultMIGConfigMap = "default-mig-parted-config"
	defaultDriver       = "595.91.07"
)

// An operand is one DaemonSet that the operator can run.
type operand struct {
	app, deploy, container string
	image, version         string
	settings               component
	// shape adds the settings that only this operand has.
	shape func(policySpec, *corev1.PodSpec)
}

func (s policySpec) operands() []operand {
	status := s.NodeStatusExporter
	status.Enabled = cmp.Or(status.Enabled, new(false))
	return slices.DeleteFunc([]operand{
		{appDriver, "driver", containerDriver, "driver", defaultDriver, s.Driver.component(), shapeDriver},
		{"nvidia-container-toolkit-daemonset", "container-toolkit", "nvidia-container-toolkit-ctr", "k8s/container-toolkit", "v1.20.0", s.Toolkit, nil},
		{appValidator, "operator-validator", containerValidator, "gpu-operator", "v26.7.0", s.Validator, shapeValidator},
		{appPlugin, "device-plugin", containerPlugin, "k8s-device-plugin", "v0.20.0", s.DevicePlugin, shapePlugin},
		{appMPS, "device-plugin", containerMPS, "k8s-device-plugin", "v0.20.0", s.DevicePlugin, shapeMPS},
		{appFeatures, "gpu-feature-discovery", containerFeatures, "k8s-device-plugin", "v0.20.0", s.GFD, shapeConfigured},
		{appMIG, "mig-manager", containerMIG, "cloud-native/k8s-mig-manager", "v0.15.0", s.MIGManager, shapeMIG},
		{appDCGM, "dcgm", "nvidia-dcgm-ctr", "cloud-native/dcgm", "4.6.0", s.DCGM, nil},
		{appExporter, "dcgm-exporter", "nvidia-dcgm-exporter", "k8s/dcgm-exporter", "4.6.0", s.DCGMExporter, nil},
		{"nvidia-node-status-exporter", "node-status-exporter", "nvidia-node-status-exporter", "gpu-operator", "v26.7.0", status, nil},
	}, func(o operand) bool { return !o.settings.enabled() })
}

func (o operand) daemonSet(p *policy) *appsv1.DaemonSet {
	common := p.Spec.DaemonSets
	labels := map[string]string{"app.kubernetes.io/managed-by": "gpu-operator"}
	maps.Copy(labels, common.Labels)
	labels["app"] = o.app
	if o.app == appDriver {
		labels["app.kubernetes.io/component"] = "nvidia-driver"
	}

	strategy := appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	if common.UpdateStrategy != "OnDelete" && o.app != appDriver {
		limit := intstr.Parse(cmp.Or(common.RollingUpdate.MaxUnavailable, "1"))
		strategy = appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: &limit}}
	}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: o.app, Namespace: p.namespace(), Labels: labels, OwnerReferences: p.owner()},
		Spec: appsv1.DaemonSetSpec{
			Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": o.app}},
			UpdateStrategy: strategy,
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: common.Annotations},
				Spec:       o.podSpec(p.Spec),
			},
		},
	}
}

func (o operand) podSpec(s policySpec) corev1.PodSpec {
	image := "nvcr.io/nvidia/" + o.image + ":" + cmp.Or(o.settings.Version, o.version)
	pod := corev1.PodSpec{
		NodeSelector:      map[string]string{labelDeploy + o.deploy: "true"},
		Tolerations:       s.DaemonSets.Tolerations,
		PriorityClassName: cmp.Or(s.DaemonSets.PriorityClass, "system-node-critical"),
		Containers:        []corev1.Container{{Name: o.container, Image: image, Env: slices.Clone(o.settings.Env)}},
	}
	if len(pod.Tolerations) == 0 {
		pod.Tolerations = []corev1.Toleration{{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	}
	if o.shape != nil {
		o.shape(s, &pod)
	}
	return pod
}

func shapeValidator(s policySpec, pod *corev1.PodSpec) {
	if s.DevicePlugin.enabled() {
		pod.InitContainers = []corev1.Container{{Name: containerPluginValidation, Image: pod.Containers[0].Image}}
	}
}

// shapePlugin lets devicePlugin.env override mig.strategy. That happens in no other container.
func shapePlugin(s policySpec, pod *corev1.PodSpec) {
	shapeConfigured(s, pod)
	setEnv(&pod.Containers[0], corev1.EnvVar{Name: "MPS_ROOT", Value: "/run/nvidia/mps"})
	setEnv(&pod.Containers[0], s.DevicePlugin.Env...)
}

func shapeMPS(s policySpec, pod *corev1.PodSpec) {
	pod.Containers[0].Env = nil
	pod.NodeSelector[labelMPSCapable] = "true"
	shapeConfigured(s, pod)
}

func shapeConfigured(s policySpec, pod *corev1.PodSpec) {
	if s.MIG.Strategy != "" {
		setEnv(&pod.Containers[0], corev1.EnvVar{Name: "MIG_STRATEGY", Value: s.MIG.Strategy})
	}
	config := s.DevicePlugin.Config
	if config.Name == "" {
		return
	}
	setEnv(&pod.Containers[0], corev1.EnvVar{Name: "CONFIG_FILE", Value: "/config/config.yaml"})
	sidecar := corev1.Container{Name: containerSidecar, Image: pod.Containers[0].Image, Env: []corev1.EnvVar{
		{Name: "NODE_LABEL", Value: labelPluginConfig},
		{Name: "DEFAULT_CONFIG", Value: config.Default},
		{Name: "FALLBACK_STRATEGIES", Value: "empty"},
	}}
	pod.Containers = append(pod.Containers, sidecar)
	sidecar.Name += "-init"
	pod.InitContainers = []corev1.Container{sidecar}
	mount(pod, config.Name, config.Name, "/available-configs")
}

func shapeMIG(s policySpec, pod *corev1.PodSpec) {
	file := corev1.EnvVar{Name: "CONFIG_FILE", Value: "/mig-parted-config/config.yaml"}
	if s.MIGManager.Config.Name == "" {
		file = corev1.EnvVar{Name: "DEFAULT_CONFIG_FILE", Value: "/mig-parted-config/config-default.yaml"}
	}
	setEnv(&pod.Containers[0], file)
	mount(pod, "mig-parted-config", cmp.Or(s.MIGManager.Config.Name, defaultMIGConfigMap), "/mig-parted-config")
}

func mount(pod *corev1.PodSpec, volume, configMap, path string) {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}
	pod.Volumes = []corev1.Volume{{Name: volume, VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
	for i := range pod.Containers {
		pod.Containers[i].VolumeMounts = []corev1.VolumeMount{{Name: volume, MountPath: path}}
	}
}

func setEnv(container *corev1.Container, variables ...corev1.EnvVar) {
	for _, variable := range variables {
		container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == variable.Name })
		container.Env = append(container.Env, variable)
	}
}
