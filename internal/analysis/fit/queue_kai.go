package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// A kaiPod is what KAI holds against a node, beside what the default scheduler does.
type kaiPod struct {
	queue.Share
	// NodePool is unknown unless the input shows that KAI has shards.
	NodePool site.Fact[string]
}

const labelMIGStrategy = "nvidia.com/mig.strategy"

// kaiKeys are the labels that KAI reads.
var kaiKeys = []string{queue.LabelNodePool, queue.LabelMIGEnabled, labelMIGStrategy, labelGPUMemory}

func usesKAI(w *site.Workload) bool { return queue.SchedulerOf(w) == queue.KAIScheduler }

// kaiPodOf returns what a workload asks of KAI, or why its webhook refuses the pods.
func (c *Cluster) kaiPodOf(w *site.Workload) (pod *kaiPod, problem string) {
	pod = &kaiPod{}
	pod.Share, problem = queue.ShareOf(&w.Template)
	pod.NodePool.Value, pod.NodePool.Known = queue.NodePoolOf(w, c.catalog.Queues.KAI)
	return pod, problem
}

// withShare returns the verdict v on a pod that asks for a share of a GPU, with what depends on KAI's settings.
func (c *Cluster) withShare(w *site.Workload, v Verdict) Verdict {
	if !v.Fits {
		return v
	}
	if !w.Admitted {
		v.Unknown = append(slices.Clip(v.Unknown), "whether KAI's chart has global.gpuSharing: true, without which it refuses a share of a GPU")
	}
	if spec := w.Template.Spec; spec.RuntimeClassName == nil && !w.Admitted {
		spec.RuntimeClassName = new(queue.KAIRuntimeClass)
		if problem, _ := c.runtimes.missingClass(&spec); problem.Message != "" {
			v.Warnings = append(slices.Clip(v.Warnings), "may be refused, because KAI by default gives it runtimeClassName: "+queue.KAIRuntimeClass+", and "+problem.Message)
		}
	}
	return v
}

func (t *trial) sharesGPU() bool {
	return t.queued != nil && t.queued.KAI != nil && t.queued.KAI.Devices > 0
}

// underKAI follows PredicateByNodeResourcesType in KAI's pkg/scheduler/api/node_info. It returns o unless KAI rules the cell out.
func (t *trial) underKAI(cell *cell, o outcome) outcome {
	if t.queued == nil || t.queued.KAI == nil || o.unschedulable() {
		return o
	}
	pod := t.queued.KAI
	if pool, has := cell.label(queue.LabelNodePool); pod.NodePool.Known && has != site.Unknown && pool != pod.NodePool.Value {
		return refusal(Unschedulable, "KAI's shard takes only nodes whose label "+queue.LabelNodePool+" is the pod's", nil)
	}
	problem, unknown := t.kaiRefuses(cell, cell.gpus)
	if problem != "" && cell.gpus.today != nil {
		if now, _ := t.kaiRefuses(cell, cell.gpus.today); now == "" {
			problem = ""
		}
	}
	if problem != "" {
		return refusal(Unschedulable, problem, nil)
	}
	o.unknown = cmp.Or(o.unknown, unknown)
	return o
}

func (t *trial) kaiRefuses(cell *cell, g *gpus) (problem, unknown string) {
	share := t.queued.KAI.Share
	asksMIG := slices.ContainsFunc(t.Requests, func(r request) bool { return isMIGResource(r.Name) })
	migNode, mixed := kaiMIG(cell.label, g)
	switch {
	case asksMIG && migNode == site.No:
		return "KAI gives no MIG device where the label " + queue.LabelMIGEnabled + " is not true", ""
	case !asksMIG && migNode.And(mixed) == site.Yes && (share.Devices > 0 || t.amountOf(gpu.Resource) > 0):
		return "KAI gives out only MIG devices on a node that has any under the strategy mixed", ""
	case share.Devices == 0:
		return "", ""
	case g.pluginUnknown:
		return "", unknownDevices
	}
	switch have, _ := g.units(gpu.Resource); {
	case have == 0 && g.dra != nil:
		return "KAI shares no GPU that DRA serves", ""
	case have == 0:
		return "no " + gpu.Resource + " for KAI to share", ""
	case have < share.Devices:
		return fmt.Sprintf("only %d of the %d GPUs of which it asks for a share", have, share.Devices), ""
	case share.MiB == 0:
		return "", ""
	}
	label, has := cell.label(labelGPUMemory)
	mib, err := strconv.ParseInt(label, 10, 64)
	switch {
	case has == site.Unknown:
		return "", "the label " + labelGPUMemory + ", against which KAI holds gpu-memory"
	case err != nil:
		return "no label " + labelGPUMemory + ", which KAI needs for gpu-memory", ""
	case share.MiB > mib-mib%100:
		return fmt.Sprintf("a GPU has %d MiB for KAI, and gpu-memory is %d", mib-mib%100, share.MiB), ""
	}
	return "", ""
}

// kaiMIG reports whether KAI takes a node for one with MIG devices, and for one with the strategy mixed.
func kaiMIG(label site.LabelLookup, g *gpus) (migNode, mixed site.Truth) {
	advertises := site.Unknown
	if !g.pluginUnknown {
		advertises = site.TruthOf(slices.ContainsFunc(g.plugin, func(d allocation.Device) bool { return slices.ContainsFunc(d.Resources, isMIGResource) }))
	}
	migNode = advertises
	if value, has := label(queue.LabelMIGEnabled); has == site.Yes {
		enabled, _ := strconv.ParseBool(value) // KAI takes any other text as false.
		migNode = site.TruthOf(enabled)
	}
	// Only that strategy gives MIG devices resources of their own, and feature discovery reports it.
	if advertises == site.Yes {
		_, has := label(labelMIGStrategy)
		return migNode, site.TruthOf(has != site.No)
	}
	return migNode, site.Unknown
}

func isMIGResource(name string) bool { return strings.HasPrefix(name, gpu.MIGResource("")) }
