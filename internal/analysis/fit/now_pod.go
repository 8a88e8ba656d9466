package fit

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// A waiter is a stored pod without a node, as the scheduler sees it.
type waiter struct {
	present *Present
	pod     *corev1.Pod
	// trial has the claims that are still to be allocated. Its affinity includes that of the volumes and the other claims.
	trial     *trial
	footprint *room.Footprint

	// holds and overQuota keep the pod off every node.
	holds     []hold
	overQuota []excess
	// ties say what restricts it to some nodes. unallocated names the claims that have no devices yet.
	ties        []Obstacle
	unallocated []string
	unknown     []string

	// claimsKey is the same for pods whose unallocated claims are. needs caches what is asked of DRA, by resource names.
	claimsKey string
	needs     map[string]*deviceNeed
	// crowded is set once a node had too few free DRA devices.
	crowded bool
}

// waiterOf returns the waiter for a pod. q says why its queue keeps it waiting, if that is known.
func (p *Present) waiterOf(pod *corev1.Pod, q queue.Hold) *waiter {
	w := &waiter{present: p, pod: pod, needs: map[string]*deviceNeed{}}
	for _, gate := range pod.Spec.SchedulingGates {
		w.holds = append(w.holds, gateHold(gate.Name, q))
	}
	switch gated := slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: queue.AdmissionGate}); {
	case gated && q.Why == "":
		w.unknown = append(w.unknown, whyNotAdmitted)
	case !gated && q.Why != "":
		w.holds = append(w.holds, queueHold(q))
	}
	claims, selectors := w.readClaims()
	spec := room.WithRequiredAffinity(placedAsStored(pod), append(selectors, w.readVolumes()...)...)
	d := p.cluster.catalog.demandOf(pod.Namespace, spec, claims)
	d.Tolerations = spec.Tolerations
	d.GetsTolerations = false
	w.trial = p.evaluatorOf(pod).trial(d)
	if queued := w.trial.queued; queued != nil {
		queued.Asked = d.asked()
	}
	w.overQuota = p.exceeded(w.trial, 0, 1, p.anywhere)

	var specs []*resourcev1.ResourceClaimSpec
	for _, k := range claims {
		specs = append(specs, &resourcev1.ResourceClaimSpec{Devices: k.DeviceClaim})
	}
	w.footprint = p.footprint(pod, specs)
	text, _ := json.Marshal(claims) // Kubernetes' types always encode.
	w.claimsKey = string(text)
	return w
}

// placedAsStored returns a pod's spec. A DaemonSet's controller gives each pod tolerations, so one that has none
// was recorded without them, and may tolerate anything.
func placedAsStored(pod *corev1.Pod) *corev1.PodSpec {
	spec := pod.Spec
	if ownerKind(pod) == site.KindDaemonSet && len(spec.Tolerations) == 0 {
		spec.Tolerations = anyTaint()
	}
	return &spec
}

func ownerKind(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind
	}
	return ""
}

func (w *waiter) hasInvalidClaim() bool {
	return slices.ContainsFunc(w.trial.Claims, func(k claim) bool { return k.invalid() != "" })
}

// key is the same for pods that every node treats alike.
func (w *waiter) key() [sha256.Size]byte {
	parts := struct {
		*demand
		Queued          *queueing
		Namespace, Name string
		Labels          map[string]string
		Avoids          []corev1.PodAffinityTerm
		Priority        int32
	}{demand: w.trial.demand, Queued: w.trial.queued, Namespace: w.pod.Namespace, Avoids: antiAffinityOf(&w.pod.Spec)}
	if w.present.antiAffinity {
		parts.Labels = w.pod.Labels
	}
	if len(w.present.nominated) > 0 {
		parts.Priority = scheduling.PodPriority(w.pod)
	}
	if w.pod.Status.NominatedNodeName != "" {
		parts.Name = w.pod.Name
	}
	text, _ := json.Marshal(parts)
	return sha256.Sum256(text)
}

// readClaims returns the claims that the scheduler has yet to allocate, and the nodes that the others allow.
func (w *waiter) readClaims() (claims []claim, selectors []*corev1.NodeSelector) {
	names := rollout.ClaimNames(w.pod)
	for i, ref := range w.pod.Spec.ResourceClaims {
		name := names[i]
		stored := w.present.claims[rollout.InNamespace(w.pod, name)]
		switch {
		case name != "" && slices.Contains(names[:i], name):
			continue
		case stored == nil:
			claims = append(claims, w.absentClaim(ref, name)...)
		case stored.DeletionTimestamp != nil:
			step := stepf(Create, name, "create ResourceClaim %s again once it is gone", name)
			w.holds = append(w.holds, holdf(ByClaim, step, "its ResourceClaim %s is being deleted", name))
		case stored.Status.Allocation == nil:
			claims = append(claims, claim{DeviceClaim: stored.Spec.Devices, Existing: true})
			w.unallocated = append(w.unallocated, name)
		default:
			selectors = append(selectors, w.allocatedClaim(stored)...)
		}
	}
	return claims, selectors
}

// absentClaim returns what a claim that is not in the input will ask for, if its template shows that.
func (w *waiter) absentClaim(ref corev1.PodResourceClaim, name string) []claim {
	kind := site.KindResourceClaim
	if template := ref.ResourceClaimTemplateName; template != nil {
		if spec := w.present.cluster.claims(site.KindResourceClaimTemplate, w.pod.Namespace, *template); spec != nil {
			return []claim{{DeviceClaim: spec.Devices, Existing: name != ""}}
		}
		if name == "" || w.present.site.HasAllIn(kind, w.pod.Namespace) {
			kind = site.KindResourceClaimTemplate
			name = *template
		}
	}
	if w.present.site.HasAllIn(kind, w.pod.Namespace) {
		step := stepf(Create, name, "create %s %s/%s", kind, w.pod.Namespace, name)
		w.holds = append(w.holds, holdf(ByClaim, step, "its %s %s does not exist", kind, name))
	} else {
		w.unknown = append(w.unknown, "whether its "+kind+" "+name+" exists, as the input lists none")
	}
	return nil
}

func (w *waiter) allocatedClaim(c *resourcev1.ResourceClaim) []*corev1.NodeSelector {
	isOwn := func(user resourcev1.ResourceClaimConsumerReference) bool { return user.Name == w.pod.Name }
	users := c.Status.ReservedFor
	if len(users) >= resourcev1.ResourceClaimReservedForMaxSize && !slices.ContainsFunc(users, isOwn) {
		step := stepf(Wait, c.Name, "wait until one of the pods that use ResourceClaim %s ends", c.Name)
		w.holds = append(w.holds, holdf(ByClaim, step, "its ResourceClaim %s has the most pods that a claim can have, %d", c.Name, len(users)))
	}
	selector := c.Status.Allocation.NodeSelector
	if selector == nil {
		return nil
	}
	where := "some nodes only"
	if terms := selector.NodeSelectorTerms; len(terms) == 1 && len(terms[0].MatchFields) == 1 {
		where = diag.List(terms[0].MatchFields[0].Values)
	}
	w.ties = append(w.ties, Obstacle{Cause: ByClaim, Message: "its ResourceClaim " + c.Name + " is allocated on " + where})
	if !slices.ContainsFunc(users, func(user resourcev1.ResourceClaimConsumerReference) bool { return !isOwn(user) }) {
		w.unknown = append(w.unknown, "whether the scheduler will allocate ResourceClaim "+c.Name+" anew, as no other pod uses it")
	}
	return []*corev1.NodeSelector{selector}
}

// readVolumes returns the nodes that the pod's bound volumes allow.
func (w *waiter) readVolumes() []*corev1.NodeSelector {
	related := w.present.related
	for _, name := range rollout.VolumeClaimNames(w.pod) {
		key := rollout.InNamespace(w.pod, name)
		switch stored := related.Claims[key]; {
		case stored == nil && w.present.site.HasAllIn(site.KindPersistentVolumeClaim, w.pod.Namespace):
			step := stepf(Create, name, "create PersistentVolumeClaim %s", key)
			w.holds = append(w.holds, holdf(ByVolume, step, "its PersistentVolumeClaim %s does not exist", name))
		case stored != nil && stored.DeletionTimestamp != nil:
			step := stepf(Create, name, "create PersistentVolumeClaim %s again once it is gone", key)
			w.holds = append(w.holds, holdf(ByVolume, step, "its PersistentVolumeClaim %s is being deleted", name))
		case stored != nil && stored.Spec.VolumeName == "":
			w.unknown = append(w.unknown, "whether its PersistentVolumeClaim "+name+", which is not bound, can get a volume")
		case related.Volumes[key] == nil:
			w.unknown = append(w.unknown, "where the volume of its PersistentVolumeClaim "+name+" is, as the input lacks it")
		}
	}
	affinity := room.VolumeAffinityOf(related, w.pod)
	if len(affinity.Volumes) > 0 {
		w.ties = append(w.ties, Obstacle{Cause: ByVolume, Message: "PersistentVolume " + diag.List(affinity.Volumes) + " ties it to some nodes"})
	}
	return affinity.Selectors
}

// notEvaluated names those of the scheduler's filters that apply to the pod and are left out here.
func (w *waiter) notEvaluated() []string {
	spec := &w.pod.Spec
	hasHostPort := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	}
	follows := spec.Affinity != nil && spec.Affinity.PodAffinity != nil && len(spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	var filters []string
	for _, filter := range []struct {
		applies bool
		name    string
	}{
		{slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), hasHostPort), "its host ports"},
		{follows, "its pod affinity"},
		{w.present.wideAntiAffinity, "pod anti-affinity other than by hostname and namespace name"},
		{slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.WhenUnsatisfiable != corev1.ScheduleAnyway
		}), "its topology spread"},
		{slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil || v.Ephemeral != nil
		}), "the provisioning and attaching of its volumes"},
	} {
		if filter.applies {
			filters = append(filters, filter.name)
		}
	}
	if len(filters) == 0 {
		return nil
	}
	return []string{"what is not evaluated: " + diag.List(filters)}
}

func antiAffinityOf(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// isWide reports whether a term reaches further than a room.Footprint follows it.
func isWide(term corev1.PodAffinityTerm) bool {
	return term.TopologyKey != corev1.LabelHostname || term.NamespaceSelector != nil
}

func (p *Present) footprint(pod *corev1.Pod, claims []*resourcev1.ResourceClaimSpec) *room.Footprint {
	if p.cluster.catalog.shared {
		claims = nil
	}
	return room.FootprintOf(pod, Requests(&pod.Spec), claims)
}
