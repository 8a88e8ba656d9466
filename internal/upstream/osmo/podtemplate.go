package osmo

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/jinja"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A podTemplate is what a platform's merged pod templates decide.
type podTemplate struct {
	placement site.Placement
	// everywhere is set if the files have no pools, so that every node belongs to the platform.
	everywhere bool
	// sidecar is what OSMO's own container takes from a task's node.
	sidecar amounts
}

// amounts are cores and bytes.
type amounts struct{ cpu, memory, storage float64 }

const gi = 1 << 30

var (
	// assumedSidecar is used if the templates give the sidecar no requests.
	assumedSidecar = amounts{cpu: 0.25, memory: gi, storage: 3 * gi}
	// minimalSidecar supplies the requests that a template leaves out.
	minimalSidecar = amounts{storage: gi}
)

// has reports whether a node belongs to the platform, or may.
func (t podTemplate) has(n Node) bool {
	return t.everywhere || t.placement.Selects(n.Label) != site.No && len(t.placement.Untolerated(n.Taints)) == 0
}

func (r *reader) podTemplates(p *Pool, names []*values.Value) []*values.Value {
	all := values.Merge(defaults().Get(keyTemplates), r.templates)
	var found []*values.Value
	for _, v := range names {
		if t := all.Get(v.Text()); t != nil {
			found = append(found, t)
		} else if v.IsSet() {
			r.add(UnknownName, diag.Error, v.Pos(), suggest(v.Text(), all.Keys()), "pool %s uses the pod template %s, which is not defined", p.Name, v)
		}
	}
	return found
}

// mergeTemplates merges as OSMO does: maps by key, containers by name, and other lists end to end.
func (r *reader) mergeTemplates(templates []*values.Value, defaults variables) podTemplate {
	selector := map[string]string{}
	tolerations := []corev1.Toleration{}
	var requests *values.Value
	for _, t := range templates {
		for _, f := range r.entries(t.At("spec.nodeSelector"), "a nodeSelector") {
			selector[f.Key] = f.Value.Text()
		}
		for _, v := range t.At("spec.tolerations").Items() {
			tolerations = append(tolerations, corev1.Toleration{
				Key: v.Get("key").Text(), Operator: corev1.TolerationOperator(v.Get("operator").Text()),
				Value: v.Get("value").Text(), Effect: corev1.TaintEffect(v.Get("effect").Text()),
			})
		}
		for _, c := range t.At("spec.containers").Items() {
			if c.Get("name").Text() == "osmo-ctrl" {
				requests = values.Merge(requests, c.At("resources.requests"))
			}
		}
	}
	merged := podTemplate{sidecar: assumedSidecar, placement: site.Placement{
		Selector:    site.Fact[map[string]string]{Value: selector, Known: true},
		Affinity:    site.Fact[*corev1.NodeSelector]{Known: true},
		Tolerations: site.Fact[[]corev1.Toleration]{Value: tolerations, Known: true},
	}}
	if requests != nil {
		merged.sidecar = sidecarOf(requests, defaults)
	}
	return merged
}

// sidecarOf renders the sidecar's requests with the default variables. An unreadable request counts as 0, as in OSMO.
func sidecarOf(requests *values.Value, defaults variables) amounts {
	sidecar := minimalSidecar
	fields := map[string]*float64{"cpu": &sidecar.cpu, "memory": &sidecar.memory, "ephemeral-storage": &sidecar.storage}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if requests.Get(name) == nil {
			continue
		}
		text := ""
		if t, err := jinja.Compile(requests.Get(name).Text()); err == nil {
			text, _ = t.Render(defaults.lookup, ruleWorkLimit)
		}
		if name == "cpu" {
			cores, _ := resource.ParseQuantity(text)
			sidecar.cpu = float64(cores.MilliValue()) / 1000
		} else {
			size, _ := parseQuantity(text)
			*fields[name] = size.in("B")
		}
	}
	return sidecar
}
