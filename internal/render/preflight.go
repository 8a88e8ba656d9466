package render

import (
	_ "embed"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The script's checks are the same for every fleet, and need only Helm and kubectl.
// The fleet's settings reach them as arguments.
//
//go:embed preflight.sh
var preflight string

// check adds a call of one of the functions in preflight.sh.
func (s *script) check(words ...string) { s.checks = append(s.checks, shell(words)) }

// checkRelease adds checks that Helm owns the release, and that the upgrade drops nothing that is set or in use.
// chart and given are Helm's quoted arguments for the chart and for its values.
func (s *script) checkRelease(r *fleet.Release, chart, given string) {
	s.check("find_release", r.Release, r.Namespace)
	fetch := shell([]string{"fetch_chart", string(r.Chart), skippedSubchart(r)}) + " " + chart
	var exempt []string
	if r.Chart == site.OperatorChart {
		s.check("require_operator_owner")
		guarded := slices.Concat(s.checkPluginUse(r.Intended), s.checkMIGUse(r.Intended), s.checkTolerations(r.Intended))
		s.checks = append(s.checks, fetch, shell([]string{"compare_policy", strings.Join(guarded, " ")})+" "+given)
		if config := r.Values.At("migManager.config"); creates(config) {
			s.check("adopt_own_configmap", config.Get("name").Text())
		}
		exempt = derivedOperatorValues(r.Intended)
	} else {
		s.check("require_owner", "deviceclasses", "--field-selector", "metadata.name="+site.DRADriverName)
		s.checkDRAUse(r.Values)
		s.check("keep_dra_name", r.DRAName())
		s.checks = append(s.checks, fetch)
		exempt = []string{"kubeletPlugin.nodeSelector", "kubeletPlugin.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"}
	}
	s.check("compare_values", s.description, ValuesFile(r.Chart), strings.Join(exempt, "\n"))
}

// skippedSubchart returns the subchart that the values turn off, or "". Its CRDs belong to another install.
func skippedSubchart(r *fleet.Release) string {
	if r.Values.At("nfd.enabled").Text() == "false" {
		return "node-feature-discovery"
	}
	return ""
}

// derivedOperatorValues returns the values that a render may drop because it expresses the same setting in another way.
func derivedOperatorValues(tree *values.Value) []string {
	exempt := []string{"devicePlugin.env[MIG_STRATEGY]", "migManager.config.name=" + site.BuiltInMIGConfigMap}
	if tree.At("driver.enabled").Text() == "false" {
		exempt = append(exempt, "driver.version")
	}
	for _, path := range []string{"devicePlugin.config", "migManager.config"} {
		if config := tree.At(path); creates(config) {
			exempt = append(exempt, "extraObjects[ConfigMap "+config.Get("name").Text()+"]")
		}
	}
	return exempt
}

func creates(config *values.Value) bool {
	create, _ := config.Get("create").Bool()
	return create
}

// definesConfigs reports whether the values decide which configs exist. They do not if they
// name a ConfigMap that someone else creates.
func definesConfigs(config *values.Value) bool {
	name := config.Get("name").Text()
	return creates(config) || name == "" || name == site.BuiltInMIGConfigMap
}

// labelValues drops the keys that are not valid label values, since no node can select those.
func labelValues(keys []string) []string {
	return slices.DeleteFunc(keys, func(key string) bool { return len(validation.IsValidLabelValue(key)) > 0 })
}

// checkPluginUse returns, as checkMIGUse and checkTolerations do, the fields of the ClusterPolicy that its checks guard.
func (s *script) checkPluginUse(tree *values.Value) (guarded []string) {
	if tree.At(allocpolicy.PathDevicePluginEnabled).Text() == "false" {
		s.check("keep_plugin")
		return []string{allocpolicy.PathDevicePluginEnabled}
	}
	config := tree.At("devicePlugin.config")
	if definesConfigs(config) {
		s.check(append([]string{"keep_plugin_configs"}, labelValues(config.Get("data").Keys())...)...)
		guarded = append(guarded, "devicePlugin.config.name")
	}
	if config.Get("default").Text() == "" {
		s.check("keep_plugin_default")
		guarded = append(guarded, "devicePlugin.config.default")
	}
	return guarded
}

func (s *script) checkMIGUse(tree *values.Value) (guarded []string) {
	config := tree.At("migManager.config")
	if definesConfigs(config) && tree.At("migManager.enabled").Text() != "false" {
		file, _ := config.Get("data", site.MIGConfigKey).Document() // check has already reported an unreadable file.
		s.check(append([]string{"keep_mig_configs"}, labelValues(file.Get("mig-configs").Keys())...)...)
		guarded = append(guarded, "migManager.config.name")
	}
	s.check("keep_mig_strategy", tree.At("mig.strategy").Text())
	// The default MIG config becomes empty, which changes no node.
	return append(guarded, "mig.strategy", "migManager.config.default")
}

func (s *script) checkTolerations(tree *values.Value) (guarded []string) {
	var keys []string
	for _, toleration := range tree.At("daemonsets.tolerations").Items() {
		keys = append(keys, toleration.Get("key").Text())
	}
	if len(keys) == 0 {
		keys = []string{gpu.Resource} // The operator's default toleration.
	}
	if !slices.Contains(keys, "") {
		s.check(append([]string{"keep_tolerations"}, keys...)...)
	}
	return []string{"daemonsets.tolerations"}
}

func (s *script) checkDRAUse(tree *values.Value) {
	switch {
	case tree.At(allocpolicy.PathDRAGPUsEnabled).Text() == "false":
		s.check("keep_dra_nodes")
	case tree.Get("kubeletPlugin", "nodeSelector", site.LabelDRA) != nil:
		s.check("keep_dra_nodes", site.LabelDRA+"=true")
	}
}

// checkClasses adds a check that no DeviceClass loses an extended resource name that is still requested.
func (s *script) checkClasses(classes []*values.Value) {
	var names, resources []string
	for _, class := range classes {
		names = append(names, class.At("metadata.name").Text())
		if resource := class.At("spec.extendedResourceName").Text(); resource != "" {
			resources = append(resources, resource)
		}
	}
	if len(names) > 0 {
		s.check(append([]string{"keep_resources", strings.Join(names, " ")}, resources...)...)
	}
}

// checkClosedClasses adds a check that no quota closes a DeviceClass that its namespace uses, unless the fleet states that limit.
func (s *script) checkClosedClasses(c *fleet.Cluster, objects []*values.Value) {
	var closed []string
	for _, o := range objects {
		namespace := o.At("metadata.namespace").Text()
		for _, limit := range o.At("spec.hard").Fields() {
			class, ofClaims := strings.CutSuffix(limit.Key, corev1.ResourceClaimsPerClass)
			if ofClaims && limit.Value.Text() == "0" && !c.StatesQuota(namespace, class) {
				closed = append(closed, namespace+"/"+class)
			}
		}
	}
	if len(closed) > 0 {
		s.check(append([]string{"keep_claims"}, closed...)...)
	}
}
