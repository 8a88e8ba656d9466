package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/nodetemplate"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// AutoscalerFolder is below a cluster's folder, and has what the autoscalers need to know of the pools.
// No target installs from it: the templates are the user's, and a change to one replaces its nodes.
const AutoscalerFolder = "autoscaler"

// An autoscalerWriter adds the files of AutoscalerFolder to a Folder.
type autoscalerWriter struct {
	folder *Folder
	fleet  *fleet.Cluster
	// alone is the prediction for the fleet without a cluster, so that the files do not depend on whether one was given.
	alone *allocation.Allocation
}

// A size is the nodes of a pool that have one number of GPUs.
type size struct {
	autoscaler.Description
	pool *site.Pool
	gpus int
	// name begins the names of the files that are for this size alone.
	name string
}

func (s size) String() string {
	if len(s.pool.GPUs) == 1 {
		return "pool " + s.pool.Name
	}
	return fmt.Sprintf("pool %s (gpus: %d)", s.pool.Name, s.gpus)
}

// addAutoscalers adds the files for each pool whose nodes are created from a template.
func (f *Folder) addAutoscalers(in Input) error {
	if !slices.ContainsFunc(in.Fleet.Pools, func(p *fleet.Pool) bool { return len(p.Selector) > 0 }) {
		return nil
	}
	alone, err := analysis.Predict(analysis.Input{Name: in.Name, Fleet: in.Fleet, Documents: &manifest.Input{}})
	if err != nil {
		return err
	}
	w := autoscalerWriter{folder: f, fleet: in.Fleet, alone: alone.Proposed}
	for _, need := range nodetemplate.Of(w.alone, nil) {
		w.add(need)
	}
	f.noteRightTemplates(in)
	return nil
}

func (w autoscalerWriter) add(need nodetemplate.Need) {
	patched := false
	for _, pool := range need.Pools {
		sizes := w.sizesOf(pool)
		var karpenters []site.Provider
		for _, setup := range autoscaler.SetupsFor(pool.Selector, w.platform()) {
			if setup.Autoscaler == site.Karpenter {
				karpenters = append(karpenters, setup.Provider)
				continue
			}
			for _, s := range sizes {
				w.addGroup(setup.Provider, need, s)
			}
		}
		w.addOverlays(karpenters, sizes)
		patched = patched || len(karpenters) > 0
		if pool.Advertiser == site.DRA {
			w.note("no autoscaler can be told of the devices of pool %s, which DRA publishes. "+
				"The cluster autoscaler grows a group that has a node to copy, so keep one. Karpenter needs a NodePool with replicas. "+
				"A count of 0 in its files only keeps a pod that asks for nvidia.com/gpu from adding a node.", pool.Name)
		}
	}
	if patched {
		w.addNodePoolPatch(need)
	}
}

// noteRightTemplates warns against the patch of a NodePool that the cluster shows to need none.
func (f *Folder) noteRightTemplates(in Input) {
	for _, need := range nodetemplate.Of(in.Proposed, in.Observed) {
		name := patchName(need)
		written := slices.ContainsFunc(f.Autoscaler, func(file File) bool { return file.Name == name })
		if written && need.Template != nil && need.Template.Autoscaler == site.Karpenter && len(need.Lacks) == 0 {
			f.Notes = append(f.Notes, fmt.Sprintf("%s creates the right nodes as it is, so it does not need %s/%s.", need.Template, AutoscalerFolder, name))
		}
	}
}

// platform returns the fleet's platform, as autoscaler.SetupsFor takes it.
func (w autoscalerWriter) platform() string {
	name, _, _ := strings.Cut(w.fleet.Profile.Selection, "=")
	switch {
	case w.fleet.Spec.Components.OperatorOCP != nil:
		return "openshift"
	case w.fleet.Profile.OfCloud():
		return name
	}
	return ""
}

func (w autoscalerWriter) sizesOf(pool *site.Pool) []size {
	declared := w.fleet.Pools[slices.IndexFunc(w.fleet.Pools, func(p *fleet.Pool) bool { return p.Name == pool.Name })]
	var sizes []size
	for _, n := range w.alone.Nodes {
		if n.Pool != pool {
			continue
		}
		s := size{pool: pool, gpus: n.Hardware.GPUs, name: pool.Name}
		if len(pool.GPUs) > 1 {
			s.name = fmt.Sprintf("%s+%dgpu", pool.Name, s.gpus) // No pool's name has a plus.
		}
		s.Labels = w.labelsOf(n, declared)
		s.Taints = pool.Taints
		s.Resources = w.resourcesOf(n, declared)
		sizes = append(sizes, s)
	}
	return sizes
}

// labelsOf returns the labels that a pod may select, and that the node is certain to get.
func (w autoscalerWriter) labelsOf(n *allocation.Node, declared *fleet.Pool) map[string]string {
	labels := map[string]string{}
	if p := n.Plugin(); p != nil && site.On(p.FeatureDiscovery) == site.Yes {
		labels = w.alone.AllocationLabels(n)
		labels[site.LabelGPUPresent] = "true"
	}
	if declared.Product == "" && len(declared.Hardware.Products) > 1 {
		maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasSuffix(key, ".product") })
	}
	maps.Copy(labels, n.Pool.Labels)
	maps.Copy(labels, n.Pool.Selector)
	return labels
}

// resourcesOf returns what the node's allocatable will have, or nil if that is what the autoscalers assume.
func (w autoscalerWriter) resourcesOf(n *allocation.Node, declared *fleet.Pool) map[string]int {
	if n.Advertiser == site.DRA && n.Resources()[gpu.Resource] > 0 {
		return nil // A pod that asks for that name runs there, so it should go on getting a node.
	}
	resources := map[string]int{gpu.Resource: 0}
	for _, d := range declared.DevicesOf(n.Hardware.GPUs, w.fleet.MIGStrategy()) {
		if d.PluginName != "" {
			resources[d.PluginName] += d.Units
		}
	}
	if len(resources) == 1 && resources[gpu.Resource] == n.Hardware.GPUs {
		return nil
	}
	return resources
}

func (w autoscalerWriter) note(format string, args ...any) {
	w.folder.Notes = append(w.folder.Notes, fmt.Sprintf(format, args...))
}

func (w autoscalerWriter) addFile(name, text string) {
	w.folder.Autoscaler = append(w.folder.Autoscaler, File{Name: name, Data: []byte(text)})
}

// kubectl returns the start of a command for the fleet's cluster.
func (w autoscalerWriter) kubectl() string {
	if w.fleet.Context == "" {
		return "kubectl"
	}
	return shell([]string{"kubectl", "--context=" + w.fleet.Context})
}

// commented returns the header and the lines as comments, whatever the lines contain.
func commented(lines ...string) string {
	text := strings.NewReplacer("\n", "\n# ", "\r", " ").Replace(strings.Join(lines, "\n"))
	return header + "# " + text + "\n"
}
