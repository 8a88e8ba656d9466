package fleet

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Controller says how gpufleet controller runs in the cluster.
type Controller struct {
	values.Source
	Image            string            `json:"image" jsonschema:"gpufleet's image, in a registry of yours"`
	ImagePullSecrets []string          `json:"imagePullSecrets" jsonschema:"The names of the Secrets with that registry's login, in the controller's namespace"`
	Namespace        string            `json:"namespace" jsonschema:"Where it runs"`
	Replicas         *int              `json:"replicas" jsonschema:"How many pods run, of which one leads"`
	NodeSelector     map[string]string `json:"nodeSelector" jsonschema:"The labels of the nodes that it runs on; those in no pool unless it is set"`
	Tolerations      []Toleration      `json:"tolerations" jsonschema:"The taints that it tolerates, beside CriticalAddonsOnly"`
}

// A Toleration lets the controller's pods onto nodes with a taint.
type Toleration struct {
	values.Source
	Key      string                    `json:"key" jsonschema:"The taint's key"`
	Operator corev1.TolerationOperator `json:"operator" jsonschema:"Equal, which is the default, or Exists"`
	Value    string                    `json:"value" jsonschema:"The taint's value"`
	Effect   corev1.TaintEffect        `json:"effect" jsonschema:"The taint's effect; any unless it is set"`
}

const (
	// ControllerName names the controller's Deployment and its other objects, or begins their names.
	ControllerName = "gpufleet-controller"
	// LabelName has the value ControllerName on each of those objects.
	LabelName = "app.kubernetes.io/name"

	defaultControllerNamespace = "gpufleet-system"
	defaultControllerReplicas  = 2
	// mostControllerReplicas is ample, since only one of them works and each watches every node.
	mostControllerReplicas = 9
)

// imageReference has no place for a scheme or a login.
var imageReference = regexp.MustCompile(`^([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?$`)

// RendersController reports whether a render has the controller. It comes with the charts, for a cluster that has pools.
func (c *Cluster) RendersController() bool {
	return c.Spec.Controller != nil && len(c.Pools) > 0 && c.Operator() != nil
}

// ControllerNamespace returns where the controller runs, or "" if it is not rendered.
func (c *Cluster) ControllerNamespace() string {
	if !c.RendersController() {
		return ""
	}
	return cmp.Or(c.Spec.Controller.Namespace, defaultControllerNamespace)
}

// Placement returns the nodes that the controller's pods may run on. By default they stay off every pool, since a
// pod that waited for a node with the startup taint would wait for itself.
func (k *Controller) Placement() site.Placement {
	// The clouds put this taint on the node groups that are reserved for a cluster's own components.
	tolerations := []corev1.Toleration{{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}}
	for _, t := range k.Tolerations {
		tolerations = append(tolerations, corev1.Toleration{Key: t.Key, Operator: t.Operator, Value: t.Value, Effect: t.Effect})
	}
	selector := map[string]string{corev1.LabelOSStable: "linux"}
	maps.Copy(selector, k.NodeSelector)
	var affinity *corev1.NodeSelector
	if len(k.NodeSelector) == 0 {
		inNoPool := corev1.NodeSelectorRequirement{Key: site.LabelPool, Operator: corev1.NodeSelectorOpDoesNotExist}
		affinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inNoPool}}}}
	}
	return site.Placement{
		Selector:    site.Given(selector, "gpu.controller.nodeSelector", k.Pos("nodeSelector")),
		Affinity:    site.Given(affinity, "gpu.controller", k.Pos()),
		Tolerations: site.Given(tolerations, "gpu.controller.tolerations", k.Pos("tolerations")),
	}
}

func (c *Cluster) impliedController() values.Field {
	if c.Spec.Controller == nil {
		return values.Field{}
	}
	var none diag.Pos
	return mapField("controller", []values.Field{
		text(none, "namespace", defaultControllerNamespace), values.F("replicas", values.NewInt(none, defaultControllerReplicas)),
	})
}

func (c *Cluster) validateController(k *Controller) {
	if k == nil || !isMap(k.Source) {
		return
	}
	if k.Image == "" {
		c.problem(k.Pos("image"), "gpu.controller needs an image, since gpufleet's is published in no registry")
		c.advise("copy the OCI archive of make dist to a registry of yours, as with skopeo copy --all oci-archive:FILE docker://IMAGE, and write image: IMAGE")
	} else if !imageReference.MatchString(k.Image) {
		c.problem(k.Pos("image"), "gpu.controller.image must be REGISTRY/NAME with a :TAG or an @sha256:DIGEST, and with no scheme or login")
	}
	if k.Namespace != "" {
		c.validateName(k.Pos("namespace"), "the namespace", k.Namespace, validation.IsDNS1123Label)
	}
	if replicas, isInt := k.Tree().Get("replicas").Int(); isInt && (replicas < 1 || replicas > mostControllerReplicas) {
		c.problem(k.Pos("replicas"), "gpu.controller.replicas must be from 1 to %d; write controller: null to run none", mostControllerReplicas)
	}
	for _, name := range k.ImagePullSecrets {
		c.validateName(k.Pos("imagePullSecrets"), "the Secret's name", name, validation.IsDNS1123Subdomain)
	}
	for _, key := range slices.Sorted(maps.Keys(k.NodeSelector)) {
		c.validateName(k.Pos("nodeSelector", key), "the label", key, validation.IsQualifiedName)
		c.validateName(k.Pos("nodeSelector", key), "the label value", k.NodeSelector[key], validation.IsValidLabelValue)
	}
	for _, t := range k.Tolerations {
		c.validateToleration(t)
	}
}

func (c *Cluster) validateToleration(t Toleration) {
	oneOf(c, t.Pos("operator"), "a toleration's operator", t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
	oneOf(c, t.Pos("effect"), "a toleration's effect", t.Effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
	c.validateName(t.Pos("value"), "the taint value", t.Value, validation.IsValidLabelValue)
	exists := t.Operator == corev1.TolerationOpExists
	if t.Key != "" || !exists {
		c.validateName(t.Pos("key"), "the taint key", t.Key, validation.IsQualifiedName)
	}
	if exists && t.Value != "" {
		c.problem(t.Pos("value"), "a toleration with the operator Exists can have no value")
	}
}
