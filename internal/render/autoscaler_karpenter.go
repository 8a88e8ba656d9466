package render

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/analysis/nodetemplate"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

const overlaysSuffix = ".nodeoverlays.yaml"

// overlayWeight is above that of an overlay without one. Of two with one weight and one resource, Karpenter drops one.
const overlayWeight = 100

type nodeOverlay struct {
	Weight       int                              `json:"weight"`
	Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
	Capacity     map[string]string                `json:"capacity"`
}

func (w autoscalerWriter) addOverlays(providers []site.Provider, sizes []size) {
	var docs []string
	for _, provider := range providers {
		for _, s := range sizes {
			if len(s.Resources) > 0 {
				docs = append(docs, overlayOf(provider, s))
			}
		}
	}
	if len(docs) == 0 {
		return
	}
	pool := sizes[0].pool
	name := pool.Name + overlaysSuffix
	if w.folder.Target.ForHub {
		name += ".txt" // kubectl apply --recursive would take a .yaml file to the hub.
	}
	w.addFile(name, commented(
		"What the nodes of pool "+pool.Name+" advertise, where Karpenter assumes one nvidia.com/gpu for each GPU.",
		"Karpenter reads these only under its feature gate NodeOverlay, which is off by default. Apply them once the NodePool creates such nodes:",
		"  "+w.kubectl()+" apply --server-side --filename "+Quote(name),
	)+strings.Join(docs, "---\n"))
}

func overlayOf(provider site.Provider, s size) string {
	selector := autoscaler.SizeSelector(provider, s.gpus)
	for key, value := range s.pool.Selector {
		if _, sized := selector[key]; !sized {
			selector[key] = value
		}
	}
	spec := nodeOverlay{Weight: overlayWeight, Capacity: map[string]string{}}
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		spec.Requirements = append(spec.Requirements, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{selector[key]}})
	}
	for name, amount := range s.Resources {
		spec.Capacity[name] = fmt.Sprint(amount)
	}
	meta := metadata{
		Name:   fmt.Sprintf("gpufleet-%s-%s-%dgpu", objectName(s.pool.Name), provider, s.gpus),
		Labels: map[string]string{site.LabelManagedBy: site.ManagedByUs, site.LabelPool: s.pool.Name},
	}
	return string(manifestOf("karpenter.sh/v1alpha1", "NodeOverlay", meta, &spec).YAML())
}

// objectName turns a pool's name, which is any label value, into a part of an object's name. Different pools stay different.
func objectName(pool string) string {
	if len(validation.IsDNS1123Label(pool)) == 0 {
		return pool
	}
	sum := sha256.Sum256([]byte(pool))
	return fmt.Sprintf("%s-%x", strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(pool)), sum[:4])
}

func patchName(need nodetemplate.Need) string { return need.Pools[0].Name + ".nodepool.patch" }

// addNodePoolPatch writes a merge patch as a template for kubectl get. A merge patch replaces whole lists, and a JSON
// patch can append only to a list that exists, so the NodePool's other taints must be read when the patch is applied.
func (w autoscalerWriter) addNodePoolPatch(need nodetemplate.Need) {
	pool := need.Pools[0]
	if need.Conflict != "" {
		w.note("no patch is written for the NodePool of pool %s: %s.", pool.Name, need.Conflict)
		return
	}
	name := patchName(need)
	nodePool := `nodepools.karpenter.sh "${NODEPOOL:?}"`
	if named := pool.Selector[autoscaler.LabelNodePool]; named != "" {
		nodePool = "nodepools.karpenter.sh " + Quote(named)
	}
	about := commented(
		"The labels and taints that a NodePool must give the nodes of pool "+pool.Name+". Its other labels and taints stay.",
		"A CHANGE TO A NODEPOOL'S TEMPLATE MAKES KARPENTER REPLACE ALL ITS NODES, so nothing applies this file but you.",
		"Do so only if gpufleet plan asks for it, and after the charts are installed. If Git or Terraform owns the NodePool, copy the values there.",
		"A label that is null is removed: the pool needs none, or gpufleet controller sets it on each node that joins.",
		"kubectl fills this template in from the NodePool, which makes it a merge patch:",
		fmt.Sprintf(`  %[1]s patch %[2]s --type merge --patch "$(%[1]s get %[2]s --output %[3]s)"`, w.kubectl(), nodePool, Quote("go-template-file="+name)),
	)
	var b strings.Builder
	b.WriteString(strings.ReplaceAll(about, "{{", `{{"{{"}}`))
	b.WriteString("metadata:\n  resourceVersion: \"{{.metadata.resourceVersion}}\"\nspec:\n  template:\n    metadata:\n      labels:\n")
	for _, key := range slices.Sorted(maps.Keys(need.Labels)) {
		fmt.Fprintf(&b, "        %q: %q\n", key, need.Labels[key])
	}
	for _, key := range site.OwnedLabels() {
		_, needed := need.Labels[key]
		_, selected := pool.Selector[key]
		if !needed && !selected {
			fmt.Fprintf(&b, "        %q: null\n", key)
		}
	}
	b.WriteString("    spec:\n")
	// Karpenter refuses a taint that is in both lists, and a startup taint that no pool asks for would stay for ever.
	ours := append(slices.Clone(need.Taints), autoscaler.StartupTaint)
	b.WriteString(taintList("taints", need.Taints, ours))
	b.WriteString(taintList("startupTaints", need.StartupTaints, ours))
	w.addFile(name, b.String())
}

// taintList returns the template for one list of a NodePool: its taints without those to drop, and then those to add.
func taintList(field string, add, drop []corev1.Taint) string {
	var dropped []string
	for _, t := range drop {
		dropped = append(dropped, fmt.Sprintf("%q", site.TaintKey(t)))
	}
	text := fmt.Sprintf(`      %[1]s:
      {{- range .spec.template.spec.%[1]s}}{{if not (eq (print .key ":" .effect) %[2]s)}}
        - { {{- range $field, $value := .}}{{$field}}: {{printf "%%q" $value}}, {{end -}} }
      {{- end}}{{end}}
`, field, strings.Join(dropped, " "))
	for _, t := range add {
		value := ""
		if t.Value != "" {
			value = fmt.Sprintf("value: %q, ", t.Value)
		}
		text += fmt.Sprintf("        - {key: %q, %seffect: %s}\n", t.Key, value, t.Effect)
	}
	return text
}
