package queue

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// KAI's keys, as its chart sets them by default.
const (
	KAIScheduler  = "kai-scheduler"
	LabelNodePool = "kai.scheduler/node-pool"
	// LabelMIGEnabled overrides whether KAI takes a node for one with MIG devices.
	LabelMIGEnabled = "node-role.kubernetes.io/mig-enabled"
	// KAIRuntimeClass is given to a pod that asks for a share of a GPU and names no other.
	KAIRuntimeClass = "nvidia"

	labelKAIQueue       = "kai.scheduler/queue"
	labelPreemptibility = "kai.scheduler/preemptibility"
	annotationMinMember = "kai.scheduler/batch-min-member"
	annotationDevices   = "gpu-fraction-num-devices"
	annotationMPS       = "mps"
)

var kaiAnnotations = []string{site.AnnotationGPUFraction, site.AnnotationGPUMemory, annotationDevices, annotationMPS, annotationMinMember}

var (
	kaiQueueKind = &site.CustomKind{
		Group: "scheduling.run.ai", Kind: "Queue", Resource: "queues", Versions: []string{"v2"},
		Record: picking("spec.parentQueue", "spec.resources", "status.allocated"),
	}
	shardKind = &site.CustomKind{
		Group: "kai.scheduler", Kind: "SchedulingShard", Resource: "schedulingshards", Versions: []string{"v1"},
		Record: picking("spec.partitionLabelValue"),
	}
)

// kaiGPU is a Queue's one figure for all GPUs.
const kaiGPU = "gpu"

var kaiResources = []string{kaiGPU, cpu, memory}

func (r *reader) kai() *site.KAI {
	if !r.has(kaiQueueKind, shardKind) {
		return nil
	}
	k := &site.KAI{Queues: list(r, kaiQueueKind, site.CustomObject.Name, readKAIQueue), Shards: list(r, shardKind, site.CustomObject.Name, readShard)}
	for _, name := range slices.Sorted(maps.Keys(k.Queues.ByName)) {
		q := k.Queues.ByName[name]
		// A shard sees only the queues of its node pool.
		if parent := k.Queues.ByName[q.Parent.Value]; parent != nil && parent.NodePool.Value == q.NodePool.Value {
			parent.Children = append(parent.Children, name)
		}
	}
	return k
}

func readKAIQueue(o site.CustomObject) (*site.KAIQueue, error) {
	var object struct {
		Spec struct {
			Resources map[string]struct {
				Quota float64 `json:"quota"`
				Limit float64 `json:"limit"`
			} `json:"resources"`
		} `json:"spec"`
		Status struct {
			Allocated corev1.ResourceList `json:"allocated"`
		} `json:"status"`
	}
	if err := o.Tree.Pick("spec.resources", "status.allocated").Into(&object); err != nil {
		return nil, err
	}
	q := &site.KAIQueue{
		QueueObject: identify(o), Parent: textAt(o.Tree, "spec", "parentQueue"), NodePool: textAt(o.Tree, "metadata", "labels", LabelNodePool),
		Resources: map[string]site.KAIResource{},
	}
	allocated := kaiAmounts(object.Status.Allocated)
	for _, name := range kaiResources {
		// An absent figure is 0.
		figure := func(key string, value float64) site.Fact[float64] {
			return site.Given(value, "resources."+name+"."+key, o.Tree.Locate("spec", "resources", name, key))
		}
		given := object.Spec.Resources[name]
		q.Resources[name] = site.KAIResource{Quota: figure("quota", given.Quota), Limit: figure("limit", given.Limit), Allocated: allocated[name]}
	}
	return q, nil
}

func readShard(o site.CustomObject) (*site.Shard, error) {
	return &site.Shard{QueueObject: identify(o), NodePool: o.Tree.Get("spec", "partitionLabelValue").Text()}, nil
}

// kaiAmounts returns resources in the units of a Queue: thousandths of a core, MB, and GPUs, where a MIG device counts as its compute slices.
func kaiAmounts(resources corev1.ResourceList) map[string]float64 {
	amounts := map[string]float64{cpu: float64(amount(cpu, *resources.Cpu())), memory: float64(amount(memory, *resources.Memory())) / 1e6}
	for name, q := range resources {
		if name == gpu.Resource {
			amounts[kaiGPU] += q.AsApproximateFloat64()
		} else if profile, isMIG := strings.CutPrefix(string(name), gpu.MIGResource("")); isMIG {
			digits, _, _ := strings.Cut(profile, "g.")
			slices, _ := strconv.Atoi(digits) // KAI counts another form as 0 too.
			amounts[kaiGPU] += float64(slices) * q.AsApproximateFloat64()
		}
	}
	return amounts
}

// HasShard reports whether one of KAI's schedulers takes a node pool. k may be nil.
func HasShard(k *site.KAI, nodePool string) site.Truth {
	if k == nil {
		return site.Unknown
	}
	for _, shard := range k.Shards.ByName {
		if shard.NodePool == nodePool {
			return site.Yes
		}
	}
	if k.Shards.Whole {
		return site.No
	}
	return site.Unknown
}

// NodePoolOf returns the node pool of a workload, which is "" for that of the default shard. It is
// not known without shards, nor for a stored pod whose owner may have the label. k may be nil.
func NodePoolOf(w *site.Workload, k *site.KAI) (pool string, known bool) {
	pool = kaiLabel(w, LabelNodePool)
	return pool, k != nil && len(k.Shards.ByName) > 0 && (pool != "" || !isStored(w)) && !isPlaceholder(pool)
}

func kaiLabel(w *site.Workload, key string) string {
	return cmp.Or(objectOf(w).Labels[key], w.Template.Labels[key])
}

// A Share is a part of a GPU that a pod asks KAI for by annotations, and with no resource.
type Share struct {
	// Devices is how many GPUs give it, and is 0 for a pod that asks for none.
	Devices int64
	// One of Fraction and MiB is set, unless it is a placeholder.
	Fraction float64
	MiB      int64
}

// ShareOf returns the share that a pod asks for, or why KAI's webhook refuses it. It follows ValidateGpuRequests.
func ShareOf(template *corev1.PodTemplateSpec) (share Share, problem string) {
	fraction, byFraction := template.Annotations[site.AnnotationGPUFraction]
	mib, byMemory := template.Annotations[site.AnnotationGPUMemory]
	devices, counted := template.Annotations[annotationDevices]
	hasLimit := slices.ContainsFunc(slices.Concat(template.Spec.InitContainers, template.Spec.Containers), func(c corev1.Container) bool {
		_, has := c.Resources.Limits[gpu.Resource]
		return has
	})
	switch {
	case !byFraction && !byMemory && counted:
		return Share{}, annotationDevices + " needs gpu-fraction or gpu-memory"
	case !byFraction && !byMemory && template.Annotations[annotationMPS] == "true":
		return Share{}, "mps needs gpu-fraction or gpu-memory"
	case !byFraction && !byMemory:
		return Share{}, ""
	case byFraction && byMemory:
		return Share{}, "it has both gpu-fraction and gpu-memory"
	case hasLimit:
		return Share{}, "it asks for a share of a GPU, and also has a limit of " + gpu.Resource
	}
	share.Devices = 1
	if counted && !isPlaceholder(devices) {
		share.Devices, _ = strconv.ParseInt(devices, 10, 64)
		if share.Devices <= 0 {
			return Share{}, annotationDevices + " is " + strconv.Quote(devices) + ", and must be a whole number above 0"
		}
	}
	if byMemory && !isPlaceholder(mib) {
		share.MiB, _ = strconv.ParseInt(mib, 10, 64)
		if share.MiB <= 0 {
			return Share{}, "gpu-memory is " + strconv.Quote(mib) + ", and must be a whole number of MiB above 0"
		}
	}
	if byFraction && !isPlaceholder(fraction) {
		share.Fraction, _ = strconv.ParseFloat(fraction, 64)
		if _, err := resource.ParseQuantity(fraction); err != nil || share.Fraction <= 0 || share.Fraction >= 1 {
			return Share{}, "gpu-fraction is " + strconv.Quote(fraction) + ", and must be a number above 0 and below 1"
		}
	}
	return share, ""
}

// AdmitKAI decides on the pod sets of one object that name KAI as their scheduler.
func AdmitKAI(s *site.Site, sets []PodSet) Decision {
	var d Decision
	k := s.Queues.KAI
	first := sets[0].Workload
	if pool, known := NodePoolOf(first, k); known && pool != "" && HasShard(k, pool) == site.No {
		d.warnf("may never be scheduled, because it has the label %s=%s, and no SchedulingShard has that partitionLabelValue", LabelNodePool, pool)
	}
	lineage := findKAIQueue(&d, k, first)
	if len(d.Refusals) > 0 {
		d.Provisional = true
		return d
	}
	need := gangNeed(sets)
	protected, why := nonPreemptible(first)
	for _, q := range lineage {
		for _, name := range kaiResources {
			r := q.Resources[name]
			exceeds := func(bound site.Fact[float64], used float64) bool {
				return need[name] > 0 && bound.Value >= 0 && used+need[name] > bound.Value+1e-9
			}
			bounded := func(bound site.Fact[float64]) string {
				text := "KAI's " + q.String() + " has " + number(bound.Value) + " as its " + bound.Path
				if bound.Value == 0 {
					text += " (the default)"
				}
				return text + ", and it needs " + number(need[name]) + kaiUnits[name]
			}
			switch {
			case exceeds(r.Limit, 0):
				d.refusef(r.Limit.Pos, "%s", bounded(r.Limit))
			case exceeds(r.Quota, 0) && protected == site.Yes:
				d.refusef(r.Quota.Pos, "%s, and cannot go over quota %s", bounded(r.Quota), why)
			case exceeds(r.Quota, 0) && protected == site.Unknown:
				d.warnf("may never run, because %s, and cannot go over quota %s", bounded(r.Quota), why)
			case exceeds(r.Limit, r.Allocated) && d.Hold.Why == "":
				d.Hold = Hold{
					Pos: r.Limit.Pos, Why: bounded(r.Limit) + " beside the " + number(r.Allocated) + " in use",
					Fix: "raise " + r.Limit.Path + " of " + q.String() + " to " + number(r.Allocated+need[name]),
				}
			}
		}
	}
	return d
}

var kaiUnits = map[string]string{cpu: " thousandths of a core", memory: " MB"}

func number(f float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(f, 'f', 3, 64), "0"), ".")
}

// findKAIQueue returns a workload's Queue and its ancestors, as far as the input shows them.
func findKAIQueue(d *Decision, k *site.KAI, w *site.Workload) []*site.KAIQueue {
	name := kaiLabel(w, labelKAIQueue)
	// The label of a stored pod may be on its owner, and older or commercial releases read other labels.
	if name == "" && (isStored(w) || kaiLabel(w, "project") != "" || kaiLabel(w, "runai/queue") != "") || isPlaceholder(name) {
		d.lacksf("which of KAI's Queues it is in")
		return nil
	}
	name = cmp.Or(name, "default-queue")
	if k == nil {
		k = &site.KAI{}
	}
	var lineage []*site.KAIQueue
	for from := site.Given(name, "", diag.Pos{}); from.Value != ""; {
		q, exists := k.Queues.Find(from.Value)
		switch {
		case exists == site.Unknown:
			d.lacksf("the limits of KAI's Queue %s, which was not given", from.Value)
		case exists == site.No && lineage == nil:
			d.refusef(from.Pos, "KAI has no Queue %s%s", name, meant(name, k.Queues))
		case exists == site.No:
			d.refusef(from.Pos, "KAI ignores Queue %s, since its ancestor %s does not exist", name, from.Value)
		case lineage == nil && len(q.Children) > 0:
			d.refusef(q.Pos, "KAI's %s takes no pods, since it is the parent of %s", q, diag.List(q.Children))
		case lineage == nil && q.NodePool.Value != kaiLabel(w, LabelNodePool) && !isStored(w):
			d.warnf("may never be scheduled, because its label %s differs from that of KAI's %s, and a shard sees only its own queues", LabelNodePool, q)
		}
		if q == nil || slices.Contains(lineage, q) {
			break
		}
		lineage = append(lineage, q)
		from = q.Parent
	}
	return lineage
}

// gangNeed returns the least that the pods need which KAI starts together. It knows the gangs of Kubeflow's jobs and of Jobs.
func gangNeed(sets []PodSet) map[string]float64 {
	object := objectOf(sets[0].Workload)
	together := object.Group == "kubeflow.org" && object.Spec != nil && !object.Spec.At("runPolicy.schedulingPolicy.minAvailable").IsSet()
	members, _ := strconv.Atoi(object.Annotations[annotationMinMember])
	need := map[string]float64{}
	for _, set := range sets {
		each := kaiAmounts(set.Requests)
		share, _ := ShareOf(&set.Template)
		each[kaiGPU] += share.Fraction * float64(share.Devices)
		for _, claim := range set.Claims {
			for _, r := range claim.Requests {
				if r.Exactly != nil && strings.Contains(r.Exactly.DeviceClassName, "gpu") {
					each[kaiGPU] += float64(max(r.Exactly.Count, 1))
				}
			}
		}
		for name, amount := range each {
			switch {
			case together:
				need[name] += amount * float64(podsOf(set.Workload))
			case object.Group == "batch":
				need[name] = amount * float64(max(members, 1))
			default:
				need[name] = max(need[name], amount)
			}
		}
	}
	return need
}

// nonPreemptible reports whether KAI keeps a workload within its queue's quota, with a clause that says why.
func nonPreemptible(w *site.Workload) (site.Truth, string) {
	spec := &w.Template.Spec
	class := cmp.Or(kaiLabel(w, "priorityClassName"), spec.PriorityClassName)
	switch label := kaiLabel(w, labelPreemptibility); {
	case label != "":
		return site.TruthOf(label == "non-preemptible"), "as it is non-preemptible"
	case class == "build", class == "inference", class != "" && class == spec.PriorityClassName && spec.Priority != nil && *spec.Priority >= 100:
		return site.Yes, "at the priority " + class
	case class == "" && w.Kind == "Deployment":
		return site.Unknown, "at the priority inference, which a Deployment has by default"
	}
	return site.No, ""
}
