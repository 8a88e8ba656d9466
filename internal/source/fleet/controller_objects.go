package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	controllerPort  = 8081
	controllerMount = "/etc/gpufleet/fleet"
	// labelRevision is on the Deployment, which gpufleet may read, and not on its pods, which it would replace.
	labelRevision = "gpufleet.dev/revision"
)

// ControllerObjects returns what runs the controller, in the order in which to apply it, or nil if it is not
// rendered. ignored are the rules that the render was told to ignore.
func (c *Cluster) ControllerObjects(ignored []string) ([]*values.Value, error) {
	if !c.RendersController() {
		return nil, nil
	}
	data := c.controllerFleet()
	if err := c.checkSize(data); err != nil {
		return nil, err
	}
	objects := c.controllerObjects(data, ignored)
	last := len(objects) - 1
	objects[last] = objects[last].With([]string{"metadata", "labels", labelRevision}, values.NewString(diag.Pos{}, c.ControllerRevision()))
	return objects, nil
}

// ControllerRevision returns a text that changes with the controller's objects and its fleet, or "" if it is not rendered. c may be nil.
func (c *Cluster) ControllerRevision() string {
	if c == nil || !c.RendersController() {
		return ""
	}
	return shortSum(c.controllerObjects(c.controllerFleet(), nil))
}

// InstalledControllers returns the ControllerRevision of each controller that a cluster or a render has, by its namespace.
func InstalledControllers(s *site.Site) map[string]string {
	revisions := map[string]string{}
	for _, workloads := range [][]site.Workload{s.Cluster.Workloads, s.Submitted} {
		for _, w := range workloads {
			if w.Kind == "Deployment" && w.Name == ControllerName && w.Object != nil && w.Object.Labels[labelRevision] != "" {
				revisions[w.Namespace] = w.Object.Labels[labelRevision]
			}
		}
	}
	return revisions
}

func shortSum(objects []*values.Value) string {
	sum := sha256.Sum256(values.NewList(diag.Pos{}, objects...).YAML())
	return hex.EncodeToString(sum[:6])
}

// controllerObjects ends with the Deployment.
func (c *Cluster) controllerObjects(data *values.Value, ignored []string) []*values.Value {
	namespace := c.ControllerNamespace()
	// A pod that is not ready may always be evicted, and so may one replica, even if it is the only one.
	disruption := policyv1.PodDisruptionBudgetSpec{
		Selector: controllerPods(), MaxUnavailable: new(intstr.FromInt32(1)), UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}
	return append(c.controllerAccess(),
		controllerObject("v1", site.KindConfigMap, namespace, ControllerName, values.F("data", data)),
		controllerObject("policy/v1", "PodDisruptionBudget", namespace, ControllerName, fieldOf("spec", disruption)),
		controllerObject("apps/v1", "Deployment", namespace, ControllerName, fieldOf("spec", c.controllerDeployment(ignored))),
	)
}

func (c *Cluster) controllerAccess() []*values.Value {
	return ControllerAccess(c.ControllerNamespace(), c.releaseOf(site.OperatorChart, c.Operator()).Namespace)
}

// ControllerAccess returns the controller's ServiceAccount in a namespace, and its roles and their bindings.
func ControllerAccess(namespace, operatorNamespace string) []*values.Value {
	objects := []*values.Value{controllerObject("v1", rbacv1.ServiceAccountKind, namespace, ControllerName)}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: ControllerName, Namespace: namespace}}
	for _, g := range controllerGrants(operatorNamespace) {
		role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: g.name}
		if g.namespace == "" {
			role.Kind = "ClusterRole"
		}
		version := rbacv1.SchemeGroupVersion.String()
		objects = append(objects,
			controllerObject(version, role.Kind, g.namespace, g.name, fieldOf("rules", g.rules)),
			controllerObject(version, role.Kind+"Binding", g.namespace, g.name, fieldOf("roleRef", role), fieldOf("subjects", subjects)))
	}
	return objects
}

// may returns a rule for resources and verbs, which are separated by spaces.
func may(group, resources, verbs string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs), ResourceNames: names}
}

// controllerNeed returns a text that changes with what a fence reviews of the controller: its namespace and its rights.
func (c *Cluster) controllerNeed() string {
	return c.ControllerNamespace() + " " + shortSum(c.controllerAccess())
}

func controllerPods() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{LabelName: ControllerName}}
}

// controllerDeployment has nothing of the fleet's content, so that a change of pools replaces no pod.
func (c *Cluster) controllerDeployment(ignored []string) appsv1.DeploymentSpec {
	k := c.Spec.Controller
	placement := k.Placement()
	pod := corev1.PodSpec{
		ServiceAccountName: ControllerName,
		NodeSelector:       placement.Selector.Value,
		Tolerations:        placement.Tolerations.Value,
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: controllerPods()},
		},
		// The image names the user, which OpenShift replaces with one of the namespace's.
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{controllerContainer(k.Image, ignored)},
		Volumes: []corev1.Volume{{Name: "fleet", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: ControllerName},
			Items:                []corev1.KeyToPath{{Key: entryKey, Path: "fleet/" + c.Name + ".yaml"}, {Key: valuesKey, Path: valuesKey}},
		}}}},
	}
	if required := placement.Affinity.Value; required != nil {
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
	if !c.Profile.platform().LimitsCriticalPods {
		pod.PriorityClassName = "system-cluster-critical"
	}
	for _, name := range k.ImagePullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	replicas := int32(defaultControllerReplicas)
	if k.Replicas != nil {
		replicas = int32(*k.Replicas)
	}
	return appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: controllerPods(),
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: controllerPods().MatchLabels}, Spec: pod},
	}
}

// controllerContainer meets the Pod Security Standard "restricted".
func controllerContainer(image string, ignored []string) corev1.Container {
	const port = "metrics"
	probe := func(path string) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(port)}}, TimeoutSeconds: 5}
	}
	args := []string{"controller", controllerMount, "--listen=:" + strconv.Itoa(controllerPort)}
	// It would otherwise refuse a fleet that render accepted.
	for _, rule := range ignored {
		args = append(args, "--ignore="+rule)
	}
	return corev1.Container{
		Name: "controller", Image: image,
		Args:           args,
		Env:            []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: "400MiB"}},
		Ports:          []corev1.ContainerPort{{Name: port, ContainerPort: controllerPort, Protocol: corev1.ProtocolTCP}},
		LivenessProbe:  probe("/healthz"),
		ReadinessProbe: probe("/readyz"),
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Mi")},
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		// The kubelet updates the files of a whole volume, and not those of a subPath.
		VolumeMounts:             []corev1.VolumeMount{{Name: "fleet", MountPath: controllerMount, ReadOnly: true}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func controllerObject(apiVersion, kind, namespace, name string, body ...values.Field) *values.Value {
	var at diag.Pos
	o := object(at, apiVersion, kind, namespace, name, nil).With([]string{"metadata", "labels", LabelName}, values.NewString(at, ControllerName))
	return values.Merge(o, values.NewMap(at, body...))
}

func fieldOf[T any](key string, data T) values.Field {
	return values.F(key, mustTree(diag.Pos{}, data))
}
