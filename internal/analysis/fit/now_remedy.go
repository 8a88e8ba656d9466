package fit

import (
	"cmp"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A remedy is the steps that get a pod onto one node.
type remedy struct {
	steps []Step
	// doubt is what the input does not show of that node.
	doubt string
}

// A price orders remedies: by the pods that must end, then by repairs, by changes, by waits, and then by the highest priority that ends.
type price [5]int

func priceOf(steps []Step) price {
	var p price
	for _, s := range steps {
		switch s.Action {
		case EndPods:
			p[0] += len(s.Pods)
		case Repair:
			p[1]++
		case Wait:
			p[3]++
		default:
			p[2]++
		}
	}
	return p
}

func (p price) less(other price) bool { return slices.Compare(p[:], other[:]) < 0 }

// A remedySearch looks for the cheapest remedy, one node after another.
type remedySearch struct {
	*waiter
	best  *remedy
	price price
	// retreats is how many more choices it may take back. gaveUp is set once it wanted more.
	retreats int
	gaveUp   bool
	// hopeless is set once a node was too full even without all the pods that can end.
	hopeless bool
}

// maxRetreats bounds the search for one pod to a fraction of a second, since covering several resources is NP-hard.
const maxRetreats = 20_000

func newRemedySearch(w *waiter) *remedySearch {
	return &remedySearch{waiter: w, price: price{math.MaxInt}, retreats: maxRetreats}
}

// try looks for a cheaper remedy on a node. short is what that lacks.
func (s *remedySearch) try(c candidate, short []shortage) {
	if !(price{0, 0, len(c.overQuota)}).less(s.price) {
		return
	}
	var steps []Step
	for _, e := range c.overQuota {
		steps = append(steps, e.hold().step)
	}
	for _, h := range s.closures(c) {
		if h.step.Action == "" {
			return
		}
		steps = append(steps, h.step)
	}
	outOfReach := func(one shortage) bool { return one.needsMoreThan(c.host, s.allowance(c, steps)) }
	if s.best == nil || len(c.leaving) > 0 || !slices.ContainsFunc(short, outOfReach) {
		s.makeRoom(c, steps, false)
	}
	if repair, needed := c.repair(short); needed {
		s.makeRoom(c, append(slices.Clip(steps), repair), true)
	}
}

// repair returns the step that brings back the devices which the pod lacks on a node, if any are unhealthy or absent.
func (c candidate) repair(all []shortage) (step Step, needed bool) {
	var subjects []string
	for _, short := range all {
		// What a node will advertise after a change is unknown.
		if short.kind == absent && c.changing {
			return Step{}, false
		}
		if c.mayHeal(short) {
			subjects = append(subjects, short.subject)
		}
	}
	if len(subjects) == 0 {
		return Step{}, false
	}
	return stepf(Repair, c.name, "get %s to advertise all its %s again", c.name, diag.List(subjects)), true
}

// allowance returns how many pods a remedy may end beside those steps, and still be the cheapest so far.
func (s *remedySearch) allowance(c candidate, steps []Step) int {
	tie := priceOf(steps)
	tie[0] = s.price[0]
	most := min(s.price[0], len(c.tenants))
	if most == s.price[0] && !tie.less(s.price) {
		most--
	}
	return most
}

// needsMoreThan is a quick test that rules out most nodes: that many pods cannot relieve the shortage, even if each were the largest.
func (s shortage) needsMoreThan(h *host, pods int) bool {
	if pods <= 0 {
		return true
	}
	each := (s.need - s.free + int64(pods) - 1) / int64(pods)
	return !slices.ContainsFunc(h.tenants, func(f *room.Footprint) bool { return s.share(f) >= each })
}

// makeRoom records the remedy that adds the fewest pods to steps, if it is the cheapest so far.
func (s *remedySearch) makeRoom(c candidate, steps []Step, healed bool) {
	most := s.allowance(c, steps)
	if most < 0 {
		return
	}
	defer c.restoreAll()
	for _, f := range c.leaving {
		c.release(f)
	}
	ended, found := s.fewest(c.host, most, healed)
	if !found {
		return
	}
	for _, f := range ended {
		c.release(f)
	}
	var awaited []*room.Footprint
	for _, f := range c.leaving {
		c.restore(f)
		if len(s.shortages(c.host, healed)) > 0 {
			c.release(f)
			awaited = append(awaited, f)
		}
	}
	steps = slices.Concat(steps, podStep(Wait, c.name, awaited, "wait for the deletion of %s on %s"),
		podStep(EndPods, c.name, ended, "end %s on %s"))
	price := priceOf(steps)
	for _, f := range ended {
		price[4] = max(price[4], int(scheduling.PodPriority(f.Pod)))
	}
	if price.less(s.price) {
		s.best = &remedy{steps: steps, doubt: s.doubt(c)}
		s.price = price
	}
}

// podStep returns a step about some pods on a node, or none if there are no pods. format takes the pods and the node.
func podStep(action Action, node string, pods []*room.Footprint, format string) []Step {
	if len(pods) == 0 {
		return nil
	}
	var names []string
	for _, f := range pods {
		names = append(names, rollout.PodName(f.Pod))
	}
	slices.Sort(names)
	step := stepf(action, node, format, "pod "+names[0], node)
	if len(names) > 1 {
		step = stepf(action, node, format, "pods "+strings.Join(names, ", "), node)
	}
	step.Pods = names
	return []Step{step}
}

func (h *host) restoreAll() {
	for _, f := range h.tenants {
		if h.gone.Has(f) {
			h.restore(f)
		}
	}
}

// fewest returns the fewest pods whose end makes room, if that takes no more than most.
func (s *remedySearch) fewest(h *host, most int, healed bool) (ended []*room.Footprint, found bool) {
	if s.best == nil && !s.possible(h, healed) {
		return nil, false
	}
	for most >= 0 {
		fewer, enough := s.choose(h, most, healed, sets.New[*room.Footprint]())
		if !enough {
			break
		}
		ended = fewer
		found = true
		most = len(fewer) - 1
	}
	return ended, found
}

// possible reports whether there is room once all pods have ended that can.
func (s *remedySearch) possible(h *host, healed bool) bool {
	for _, f := range h.tenants {
		if s.canEnd(f) && !h.gone.Has(f) {
			h.release(f)
			defer h.restore(f)
		}
	}
	short := s.shortages(h, healed)
	s.hopeless = s.hopeless || len(short) > 0 && !slices.ContainsFunc(short, shortage.isAbsent)
	return len(short) == 0
}

// canEnd is false for a DaemonSet's pod and a static pod, which come back to the same node,
// and for a pod of the waiting one's controller, whose replacement would wait in its place.
func (w *waiter) canEnd(f *room.Footprint) bool {
	kind := ownerKind(f.Pod)
	return kind != site.KindDaemonSet && kind != site.KindNode && !areSiblings(f.Pod, w.pod)
}

func areSiblings(a, b *corev1.Pod) bool {
	ofA := metav1.GetControllerOfNoCopy(a)
	ofB := metav1.GetControllerOfNoCopy(b)
	return ofA != nil && ofB != nil && ofA.Name == ofB.Name && ofA.Kind == ofB.Kind && a.Namespace == b.Namespace
}

// choose returns at most that many pods, none of them barred, whose end makes room. It branches
// on the shortage that the fewest pods can relieve, and tries the pod that has most of it first.
func (s *remedySearch) choose(h *host, most int, healed bool, barred sets.Set[*room.Footprint]) (ended []*room.Footprint, enough bool) {
	short := s.shortages(h, healed)
	if len(short) == 0 || most == 0 {
		return nil, len(short) == 0
	}
	var choices []*room.Footprint
	for _, one := range short {
		holders := s.holders(one, h, most, barred)
		if len(holders) == 0 {
			return nil, false
		}
		if choices == nil || len(holders) < len(choices) {
			choices = holders
		}
	}
	defer barred.Delete(choices...)
	for _, f := range choices {
		h.release(f)
		ended, enough = s.choose(h, most-1, healed, barred)
		h.restore(f)
		if enough {
			return append(ended, f), true
		}
		barred.Insert(f)
		s.retreats--
		if s.retreats < 0 {
			s.gaveUp = true
			break
		}
	}
	return nil, false
}

// holders returns the pods that could relieve a shortage, those that have most first, or none if that many of them cannot.
func (w *waiter) holders(s shortage, h *host, most int, barred sets.Set[*room.Footprint]) []*room.Footprint {
	type holder struct {
		*room.Footprint
		share int64
	}
	var all []holder
	for _, f := range h.tenants {
		if share := s.share(f); share > 0 && w.canEnd(f) && !h.gone.Has(f) && !barred.Has(f) {
			all = append(all, holder{f, share})
		}
	}
	lacking := s.need - s.free
	slices.SortStableFunc(all, func(a, b holder) int {
		return cmp.Or(cmp.Compare(min(b.share, lacking), min(a.share, lacking)), cmp.Compare(scheduling.PodPriority(a.Pod), scheduling.PodPriority(b.Pod)), cmp.Compare(b.share, a.share))
	})
	pods := make([]*room.Footprint, len(all))
	for i, one := range all {
		pods[i] = one.Footprint
		if i < most {
			lacking -= one.share
		}
	}
	if lacking > 0 {
		return nil
	}
	return pods
}
