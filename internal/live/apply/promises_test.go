package apply_test

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// The promises of docs/apply.md, by number. They are checked against the simulated machine's real
// state, without using the code under test.

const (
	autoscalerAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	karpenterAnnotation  = "karpenter.sh/do-not-disrupt"
)

// history is what the promises need to know of a machine's past.
type history struct {
	nodeWrites int
	evicted    []string
	// theirs is set while someone else's cordon is on, and meddled while someone has removed ours.
	theirs, meddled bool
	// late are the pods that came after the cordon, with when.
	late map[string]time.Time
}

func (m *machine) broke(promise int, format string, args ...any) {
	m.tb.Helper()
	m.tb.Errorf("promise %d is broken on %s: "+format, append([]any{promise, m.node.Name}, args...)...)
}

func journalOf(n *corev1.Node) string { return n.Annotations[site.AnnotationJournal] }

func stepOf(from, to *corev1.Node) rollout.Step {
	differs := func(key string) bool { return from.Labels[key] != to.Labels[key] }
	on := to.Labels[site.LabelDeployPlugin] == "true" || to.Labels[site.LabelDRA] == "true"
	switch switched := differs(site.LabelDeployPlugin) || differs(site.LabelDRA); {
	case differs(labelSkip) && (inTurn(from) || inTurn(to)):
		return rollout.Driver
	case differs(labelSkip):
		return rollout.Hold
	case journalOf(to) == "" && journalOf(from) != "":
		return rollout.Release
	case journalOf(to) == "" || strings.Contains(journalOf(to), `"cordon":"none"`):
		return rollout.Relabel
	case from.Annotations[autoscalerAnnotation] == "" || !from.Spec.Unschedulable:
		return rollout.Cordon
	case switched && on:
		return rollout.Advertise
	case switched:
		return rollout.Withdraw
	}
	return rollout.Reshape
}

// checkServing is promise 1. It is asked after every change, ours or not.
func (m *machine) checkServing() {
	if m.node.Spec.Unschedulable || m.meddled {
		return
	}
	plugin, dra := m.advertised(false), m.advertised(true)
	switch {
	case (len(plugin) > 0 || m.pods[pluginDaemon] != nil) && (len(dra) > 0 || m.pods[draDaemon] != nil):
		m.broke(1, "it is schedulable with two advertisers")
	case len(dra) > 0 && !maps.Equal(dra, m.geometry),
		len(plugin) > 0 && !maps.Equal(plugin, pluginDevices(m.geometry, m.node.Labels[site.LabelPluginConfig])):
		m.broke(1, "it is schedulable, has %v and advertises %v %v", m.geometry, plugin, dra)
	}
}

// checkDrained is promise 2.
func (m *machine) checkDrained(what string) {
	if !m.node.Spec.Unschedulable && !m.meddled {
		m.broke(2, "%s while it was schedulable", what)
	}
	for name, p := range m.pods {
		inTheWay := m.settings.Evict == rollout.EvictAll && !undrained(m.node) || len(p.Spec.Containers[0].Resources.Limits) > 0
		if p.Namespace == "ml" && inTheWay && p.Status.Phase == corev1.PodRunning && (m.late[name].IsZero() || what == "it was relabelled") {
			m.broke(2, "%s under pod %s", what, name)
		}
	}
}

// checkWrite is asked just before a write of ours takes effect.
func (m *machine) checkWrite(p *process, to *corev1.Node) {
	from, step := m.node, stepOf(m.node, to)
	m.nodeWrites++
	m.checkRun(p, to)
	m.checkOthers(to)
	m.checkCordon(to, step)
	m.checkTurn(to)
	switched := from.Labels[site.LabelDeployPlugin] != to.Labels[site.LabelDeployPlugin]
	if state := from.Labels[site.LabelMIGState]; switched && (state == "pending" || state == "rebooting") {
		m.broke(8, "a deploy label was written during a MIG run")
	}
	reshaped := !maps.Equal(migConfigs[from.Labels[site.LabelMIGConfig]], migConfigs[to.Labels[site.LabelMIGConfig]]) ||
		from.Labels[site.LabelPluginConfig] != to.Labels[site.LabelPluginConfig]
	if reshaped || step == rollout.Withdraw || step == rollout.Advertise {
		m.checkDrained("it was relabelled")
	}
	if reshaped && (m.pods[pluginDaemon] != nil || m.pods[draDaemon] != nil) {
		m.broke(2, "it was reshaped under a running advertiser")
	}
	if strings.Contains(journalOf(from), `"reshaped"`) && step == rollout.Release {
		m.checkRelease(to)
	}
	m.failed = m.failed || givenUp(to) && !givenUp(from)
}

func givenUp(n *corev1.Node) bool {
	return strings.Contains(journalOf(n), `"failure"`) && !strings.Contains(journalOf(n), `"retrying"`)
}

// checkRun is promise 5, and the driver upgrade of promise 11.
func (m *machine) checkRun(p *process, to *corev1.Node) {
	if m.holder() != p.identity && p.frozenUntil.IsZero() {
		m.broke(5, "%s wrote while %q held the Lease", p.identity, m.holder())
	}
	state := m.node.Labels[site.LabelDriverUpgrade]
	held := state == "upgrade-required" && (m.node.Labels[labelSkip] == "true" || to.Labels[labelSkip] == "true")
	if state != "" && state != "upgrade-done" && !held && !inTurn(m.node) {
		m.broke(11, "it was touched during a driver upgrade")
	}
}

// checkTurn is promises 2 and 8, for the operator's driver.
func (m *machine) checkTurn(to *corev1.Node) {
	from := m.node
	if m.driver == nil {
		return
	}
	if !inTurn(from) && inTurn(to) && (from.Labels[site.LabelMIGState] == "pending" || !to.Spec.Unschedulable) {
		m.broke(2, "its turn began during a MIG run, or without a cordon")
	}
	if inTurn(from) && !inTurn(to) && (!isReady(m.pods[driverDaemon]) || from.Labels[labelUpgrade] != "upgrade-done") {
		m.broke(8, "its turn ended at %s", from.Labels[labelUpgrade])
	}
}

// checkOthers is promise 11.
func (m *machine) checkOthers(to *corev1.Node) {
	others := func(n *corev1.Node) *corev1.Node {
		n = n.DeepCopy()
		for _, key := range append(site.OwnedLabels(), site.LabelMIGState) {
			delete(n.Labels, key)
		}
		for _, key := range []string{site.AnnotationJournal, site.AnnotationTaints, autoscalerAnnotation, karpenterAnnotation} {
			delete(n.Annotations, key)
		}
		if m.node.Labels[labelSkip] == "" && m.driver != nil || m.node.Annotations[annotationHold] != "" {
			delete(n.Labels, labelSkip)
			delete(n.Annotations, annotationHold)
			delete(n.Annotations, annotationCordoned)
		}
		if inTurn(m.node) && m.node.Labels[labelUpgrade] == "upgrade-failed" || m.driver != nil && m.pod == m.template && to.Annotations[annotationHold] == "" {
			delete(n.Labels, labelUpgrade)
		}
		n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "example.org/pool" })
		return n
	}
	if a, b := others(m.node), others(to); !maps.Equal(a.Labels, b.Labels) || !maps.Equal(a.Annotations, b.Annotations) || !slices.Equal(a.Spec.Taints, b.Spec.Taints) {
		m.broke(11, "what is not ours changed:\n%s", cmp.Diff(a, b))
	}
}

// checkCordon is promises 3, 4, 9 and 10.
func (m *machine) checkCordon(to *corev1.Node, step rollout.Step) {
	switch from := m.node; {
	case !m.theirs && to.Spec.Unschedulable && journalOf(to) == "":
		m.broke(3, "our cordon has no journal")
	case m.theirs && !to.Spec.Unschedulable:
		m.broke(3, "someone else's cordon was removed")
	case m.theirs && journalOf(from) == "" && !m.settings.IncludeCordoned && step != rollout.Hold:
		m.broke(3, "it was moved under someone else's cordon")
	case to.Spec.Unschedulable && journalOf(to) != "" && step != rollout.Relabel && (to.Annotations[autoscalerAnnotation] != "true" || to.Annotations[karpenterAnnotation] != "true"):
		m.broke(10, "it is cordoned without its autoscaler annotations")
	case step == rollout.Release && (to.Annotations[autoscalerAnnotation] != "" || to.Annotations[karpenterAnnotation] != "false"):
		m.broke(10, "its autoscaler annotations did not get their earlier values: %v", to.Annotations)
	case step == rollout.Cordon && journalOf(from) == "":
		m.checkStart()
	}
	m.meddled = m.meddled && !to.Spec.Unschedulable
}

func (m *machine) checkStart() {
	if m.failed {
		m.broke(9, "it was started after a failure")
	}
	unavailable, moving := 1, 1
	for _, other := range m.machines {
		if other != m && (other.node.Spec.Unschedulable || !rollout.Ready(other.node)) {
			unavailable++
		}
		if other != m && journalOf(other.node) != "" && !other.waiting() {
			moving++
		}
	}
	if unavailable > m.settings.MaxUnavailable.Of(len(m.machines)) || moving > m.settings.Parallel {
		m.broke(4, "its start makes %d unavailable and %d moving", unavailable, moving)
	}
	for _, p := range m.pods {
		if m.lacksFlag(p) && m.settings.Evict != rollout.EvictNone {
			m.broke(7, "it was cordoned without the flag needed for %s", p.Name)
		}
	}
}

func (m *machine) waiting() bool {
	for _, p := range m.pods {
		if p.Namespace == "ml" && (len(p.Annotations) > 0 || undrained(m.node) && !m.late[shortName(p)].IsZero() || m.settings.Evict == rollout.EvictNone) {
			return true
		}
	}
	return m.driver == nil && m.node.Labels[site.LabelDriverUpgrade] != ""
}

func (m *machine) lacksFlag(p *corev1.Pod) bool {
	return len(p.OwnerReferences) == 0 && !m.settings.Force || len(p.Spec.Volumes) > 0 && !m.settings.DeleteEmptyDirData
}

// checkRelease is promise 8: the node really is what its labels say.
func (m *machine) checkRelease(to *corev1.Node) {
	want, dra := migConfigs[to.Labels[site.LabelMIGConfig]], to.Labels[site.LabelDRA] == "true"
	advertises := want
	if !dra {
		advertises = pluginDevices(want, to.Labels[site.LabelPluginConfig])
	}
	if advertiser := map[bool]string{true: draDaemon, false: pluginDaemon}[dra]; !isReady(m.pods[advertiser]) {
		m.broke(8, "it was released before %s was Ready", advertiser)
	}
	if !maps.Equal(m.geometry, want) || !maps.Equal(m.advertised(dra), advertises) || m.noMPS && to.Labels[site.LabelPluginConfig] == mps.sharing {
		m.broke(8, "it was released with %v and advertising %v", m.geometry, m.advertised(dra))
	}
}

// checkEviction is promises 2 and 7.
func (m *machine) checkEviction(p *process, pod *corev1.Pod) {
	m.evicted = append(m.evicted, shortName(pod))
	switch {
	case m.holder() != p.identity && p.frozenUntil.IsZero():
		m.broke(5, "%s evicted while %q held the Lease", p.identity, m.holder())
	case shortName(pod) == managerDaemon:
	case pod.Namespace != "ml":
		m.broke(7, "the daemon %s was evicted", pod.Name)
	case wishesToStay(pod) || m.lacksFlag(pod) || m.settings.Evict == rollout.EvictNone:
		m.broke(7, "%s was evicted against its wish", pod.Name)
	case !m.node.Spec.Unschedulable && !m.meddled:
		m.broke(2, "%s was evicted from a schedulable node", pod.Name)
	}
}

// expectAt is promises 12 and 13: once all has come to rest, the machine is
// just as one that was created in s.
func (m *machine) expectAt(s state) {
	m.tb.Helper()
	time.Sleep(2 * time.Minute)
	m.do(func() {
		type facts struct {
			Labels, Annotations   map[string]string
			Spec                  corev1.NodeSpec
			Geometry, Plugin, DRA map[string]int
		}
		factsOf := func(m *machine) facts {
			return facts{m.node.Labels, m.node.Annotations, m.node.Spec, m.geometry, m.advertised(false), m.advertised(true)}
		}
		created := (&world{tb: m.tb, machines: map[string]*machine{}, ended: true}).boot("created", s)
		created.node.Spec.Unschedulable = m.theirs
		if m.driver != nil {
			// The controller never takes back upgrade-required.
			created.node.Labels[labelUpgrade] = map[bool]string{true: "upgrade-required", false: "upgrade-done"}[!s.leaves && m.node.Labels[labelUpgrade] == "upgrade-required"]
		}
		if m.driver != nil && !s.leaves {
			created.node.Labels[labelSkip] = "true"
			created.node.Annotations[annotationHold] = "true"
		}
		site.SetPoolTaints(created.node, s.taints)
		if diff := cmp.Diff(factsOf(created), factsOf(m)); diff != "" {
			m.tb.Errorf("%s is not at %s (-want +got):\n%s", m.node.Name, s.name, diff)
		}
	})
}

// finish runs to the end, and checks promise 13.
func (w *world) finish(s state) {
	w.tb.Helper()
	p := w.process()
	result, err := p.apply(s)
	if err != nil || result.Outcome() != "complete" {
		w.tb.Fatalf("the run to %s ended with %v: %+v", s.name, err, result)
	}
	var machines []*machine
	w.do(func() {
		if machines = slices.Collect(maps.Values(w.machines)); w.holder() != "" {
			w.tb.Errorf("promise 13 is broken: %s still holds the Lease", w.holder())
		}
	})
	for _, m := range machines {
		m.expectAt(s)
	}
	again := w.process()
	if _, err := again.apply(s); err != nil || again.writes > 0 {
		w.tb.Errorf("promise 13 is broken: a second run made %d writes, and ended with %v", again.writes, err)
	}
}

// wishesToStay treats any annotation as a protection, unless it is a duration that has run out.
func wishesToStay(pod *corev1.Pod) bool {
	for _, value := range pod.Annotations {
		duration, err := time.ParseDuration(value)
		if err != nil || pod.Status.StartTime == nil || time.Since(pod.Status.StartTime.Time) < duration {
			return true
		}
	}
	return false
}
