package fit

import (
	"crypto/sha256"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/structured"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// A Present says why pods wait in a cluster as it is now. Unlike a Cluster it counts other pods, cordons and
// passing taints. It names no cause that the input does not show. It is not safe for concurrent use.
type Present struct {
	cluster *Cluster
	site    *site.Site
	related *rollout.Related

	pods   map[types.NamespacedName]*corev1.Pod
	claims map[types.NamespacedName]*resourcev1.ResourceClaim
	jobs   map[types.NamespacedName]*batchv1.Job
	// These have the pods that are not finished: by node, by the node that they are nominated to, and by namespace.
	bound, nominated, inNamespace map[string][]*corev1.Pod
	// owned has those pods by the name of their controller, and of its Deployment or CronJob.
	owned    map[types.NamespacedName][]*corev1.Pod
	holdings map[structured.DeviceID][]holding
	// antiAffinity is set if any pod has a required anti-affinity, and wideAntiAffinity if one is not by hostname.
	antiAffinity, wideAntiAffinity bool
	// anywhere has the resources that the device plugin of some node advertises.
	anywhere *gpus
	// unseen lists what the input lacks, whichever pod is asked about.
	unseen []string

	// index locates a node in the cluster's nodes, and in hosts, which is filled on demand.
	index     map[string]int
	hosts     []*host
	templates map[string]*site.NodeTemplate

	scratch    []candidate
	classified map[string][]device
	allocated  map[deviceTrial]outcome
	used       map[int]map[string]int64
	lists      map[string][]string
	prospects  map[[sha256.Size]byte]Prospect
	surveys    map[surveyKey]*survey
}

// NewPresent returns the Present of an Allocation that was predicted for a dump or a live cluster.
func NewPresent(a *allocation.Allocation) *Present {
	s := a.Site
	p := &Present{
		cluster: New(a), site: s, related: rollout.NewRelated(s.Cluster),
		pods: map[types.NamespacedName]*corev1.Pod{}, claims: map[types.NamespacedName]*resourcev1.ResourceClaim{},
		bound: map[string][]*corev1.Pod{}, nominated: map[string][]*corev1.Pod{}, inNamespace: map[string][]*corev1.Pod{},
		owned: map[types.NamespacedName][]*corev1.Pod{}, holdings: map[structured.DeviceID][]holding{},
		jobs: map[types.NamespacedName]*batchv1.Job{}, anywhere: advertisedAnywhere(s.Nodes), index: map[string]int{}, templates: map[string]*site.NodeTemplate{},
		classified: map[string][]device{}, allocated: map[deviceTrial]outcome{}, used: map[int]map[string]int64{},
		lists: map[string][]string{}, prospects: map[[sha256.Size]byte]Prospect{}, surveys: map[surveyKey]*survey{},
	}
	p.hosts = make([]*host, len(p.cluster.nodes))
	for i, n := range p.cluster.nodes {
		if n.seen != nil {
			p.index[n.name] = i
		}
	}
	for _, t := range s.Scaling.Templates {
		for _, node := range t.Nodes {
			p.templates[node] = t
		}
	}
	for _, pod := range s.Cluster.Pods {
		p.addPod(pod)
	}
	for _, claim := range s.Cluster.Claims {
		p.addClaim(claim)
	}
	for _, job := range s.Cluster.Jobs {
		p.jobs[rollout.InNamespace(job, job.Name)] = job
	}
	p.unseen = p.missingInput()
	return p
}

func (p *Present) addPod(pod *corev1.Pod) {
	p.pods[rollout.InNamespace(pod, pod.Name)] = pod
	if site.Finished(pod) {
		return
	}
	p.inNamespace[pod.Namespace] = append(p.inNamespace[pod.Namespace], pod)
	if node := pod.Spec.NodeName; node != "" {
		p.bound[node] = append(p.bound[node], pod)
	} else if node := pod.Status.NominatedNodeName; node != "" {
		p.nominated[node] = append(p.nominated[node], pod)
	}
	for _, name := range ownerNames(pod) {
		owner := rollout.InNamespace(pod, name)
		p.owned[owner] = append(p.owned[owner], pod)
	}
	p.antiAffinity = p.antiAffinity || len(antiAffinityOf(&pod.Spec)) > 0
	p.wideAntiAffinity = p.wideAntiAffinity || slices.ContainsFunc(antiAffinityOf(&pod.Spec), isWide)
}

// ownerNames returns the name of a pod's controller and, for a ReplicaSet or a Job, that name
// without the suffix which a Deployment or a CronJob adds.
func ownerNames(pod *corev1.Pod) []string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return nil
	}
	end := strings.LastIndexByte(owner.Name, '-')
	if end < 0 || owner.Kind != "ReplicaSet" && owner.Kind != site.KindJob {
		return []string{owner.Name}
	}
	return []string{owner.Name, owner.Name[:end]}
}

func advertisedAnywhere(nodes []*site.Node) *gpus {
	g := &gpus{}
	for _, n := range nodes {
		for name, quantity := range n.Status.Allocatable {
			if units, _ := g.units(string(name)); units == 0 && isExtended(string(name)) && !quantity.IsZero() {
				g.plugin = append(g.plugin, allocation.Device{Count: 1, Replicas: 1, Resources: []string{string(name)}})
			}
		}
	}
	return g
}

func (p *Present) missingInput() []string {
	var missing []string
	switch {
	case len(p.index) == 0 && !p.site.HasAll(site.KindNode):
		return []string{"the state of the nodes, as the input has no Node"}
	case !p.site.HasAll(site.KindNode):
		missing = append(missing, "whether there are other nodes, as the input has no list of them")
	}
	switch {
	case len(p.bound) == 0 && !p.site.Cluster.Live:
		missing = append(missing, "whether the nodes are full, as the input has no pod that is on a node")
	case !p.site.HasAll(site.KindPod):
		missing = append(missing, "what else runs on the nodes, as the input may not list all pods")
	case p.lacksDaemonPods():
		missing = append(missing, "what the pods of DaemonSets request, as the input omits some")
	}
	if listed := p.site.Cluster.OnlyIn[site.KindPod]; listed != nil && len(p.bound) > 0 {
		missing = append(missing, "what else runs on the nodes, as the dump has only the pods of "+diag.List(listed))
	}
	return missing
}

// lacksDaemonPods reports whether a DaemonSet has pods that are neither in the input nor summed on its Nodes.
func (p *Present) lacksDaemonPods() bool {
	if slices.ContainsFunc(p.site.Nodes, func(n *site.Node) bool { return n.Annotations[site.AnnotationOmitted] != "" }) {
		return false
	}
	for _, ds := range p.site.Cluster.DaemonSets {
		if ds.Status.NumberReady > 0 && len(p.owned[rollout.InNamespace(ds, ds.Name)]) == 0 {
			return true
		}
	}
	return false
}

// A Prospect says where a pod without a node could go. Identical pods share its lists, which are sorted.
type Prospect struct {
	// Nodes are the existing nodes that would take the pod if they were empty, healthy and uncordoned.
	Nodes []string
	// Open are those of them that would take it now.
	Open []string
	// Held is set if a gate, a missing claim or a spent quota keeps it off every node.
	Held bool
}

// Starts reports whether nothing in the input keeps the pod waiting.
func (p Prospect) Starts() bool { return len(p.Open) > 0 && !p.Held }

// Prospect returns the Prospect of a stored pod that has no node.
func (p *Present) Prospect(pod *corev1.Pod) Prospect {
	w := p.waiterOf(pod, queue.Hold{})
	key := w.key()
	prospect, known := p.prospects[key]
	if !known {
		suited := make([]byte, len(p.hosts))
		open := make([]byte, len(p.hosts))
		for c := range w.candidates() {
			suited[c.index] = 1
			if !c.room.TooFull(w.footprint) && w.isOpen(c, w.shortages(c.host, false)) {
				open[c.index] = 1
			}
		}
		prospect = Prospect{Nodes: p.names(suited), Open: p.names(open)}
		p.prospects[key] = prospect
	}
	prospect.Held = len(w.holds)+len(w.overQuota) > 0
	return prospect
}

// names returns the nodes that are marked, in one list for all who mark the same nodes.
func (p *Present) names(marked []byte) []string {
	sum := sha256.Sum256(marked)
	names, known := p.lists[string(sum[:])]
	if !known {
		for i, mark := range marked {
			if mark != 0 {
				names = append(names, p.cluster.nodes[i].name)
			}
		}
		p.lists[string(sum[:])] = slices.Clip(names)
	}
	return slices.Clip(names)
}
