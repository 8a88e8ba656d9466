package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An Admission is what Kueue makes of one workload.
type Admission struct {
	Decision
	// Elsewhere is set if the nodes prove nothing: an AdmissionCheck may change the pods, bring nodes, or pick another cluster.
	Elsewhere bool
	// Choices has, for each pod set, the flavors that it can get, in the order in which Kueue tries them.
	Choices [][]Choice
	// RuledOut says, for each pod set, why it cannot get the others.
	RuledOut [][]diag.Note

	site  *site.Site
	kueue *site.Kueue
	queue *site.ClusterQueue
}

// Admit decides on the pod sets of a workload that Kueue holds.
func Admit(s *site.Site, sub Submission, sets []PodSet) *Admission {
	a := admit(s, sub, sets)
	if len(a.Refusals) == 0 || !sub.Whole {
		return a
	}
	least := admit(s, sub, withLeastRequests(sets))
	if len(least.Refusals) > 0 {
		return a
	}
	least.warnf("is never admitted unless a LimitRange gives it requests below its limits: %s", a.Refusals[0].Message)
	return least
}

func admit(s *site.Site, sub Submission, sets []PodSet) *Admission {
	a := &Admission{site: s, kueue: cmp.Or(s.Queues.Kueue, &site.Kueue{}), RuledOut: make([][]diag.Note, len(sets))}
	first := sets[0].Workload
	a.findQueue(sub, first.Namespace)
	a.Provisional = sub.implied || a.queue == nil || len(a.Refusals) > 0
	a.Elsewhere = objectOf(first).Spec.Get("managedBy").Text() == controllerMultiKueue
	if len(a.Refusals) > 0 {
		return a
	}
	if a.queue == nil {
		for range sets {
			a.Choices = append(a.Choices, []Choice{{Open: true}})
		}
		return a
	}
	a.Elsewhere = a.Elsewhere || len(a.queue.Checks) > 0
	for i, set := range sets {
		a.Choices = append(a.Choices, a.choices(set, sub.count(set.Workload), &a.RuledOut[i]))
	}
	if len(a.Refusals) == 0 {
		a.refuse(a.OverQuota(a.Choices)...)
	}
	if len(a.Refusals) == 0 {
		a.noteShortage()
	}
	return a
}

// findQueue sets the ClusterQueue, if the input shows it, and refuses a workload that does not reach an active one.
func (a *Admission) findQueue(sub Submission, namespace string) {
	local := a.findLocalQueue(sub, namespace)
	if local == nil {
		return
	}
	if local.Stopped.Message != "" {
		a.refuse(local.Stopped)
	}
	name := local.ClusterQueue.Value
	q, exists := a.kueue.ClusterQueues.Find(name)
	switch exists {
	case site.No:
		a.refusef(local.ClusterQueue.Pos, "%s leads to ClusterQueue %s, which does not exist%s", local, name, meant(name, a.kueue.ClusterQueues))
		return
	case site.Unknown:
		a.lacksf("the quota and the flavors of ClusterQueue %s, which was not given", name)
		return
	}
	a.queue = q
	if q.Stopped.Message != "" {
		a.refuse(q.Stopped)
	}
	a.refuse(q.Inactive...)
	switch selected := selects(q.Namespaces, namespace, a.site); {
	case q.Namespaces == nil:
		a.refuse(SelectsNoNamespace(q))
	case selected == site.No:
		a.refusef(q.NamespacesPos, "the namespaceSelector of %s does not match the namespace %s", q, namespace)
	case selected == site.Unknown:
		a.lacksf("whether the namespaceSelector of %s matches its Namespace, which was not given", q)
	}
}

// SelectsNoNamespace describes a ClusterQueue without a namespaceSelector.
func SelectsNoNamespace(q *site.ClusterQueue) diag.Note {
	return diag.Notef(q.Pos, "%s has no namespaceSelector, so it admits from no namespace ({} would select all)", q)
}

func (a *Admission) findLocalQueue(sub Submission, namespace string) *site.LocalQueue {
	queues := a.kueue.LocalQueues
	local, exists := queues.Find(types.NamespacedName{Namespace: namespace, Name: sub.Queue})
	if exists == site.No && !a.site.HasAllIn(localQueueKind.Name(), namespace) {
		exists = site.Unknown
	}
	// A manifest without a namespace is applied to that of its workloads.
	local = cmp.Or(queues.ByName[types.NamespacedName{Name: sub.Queue}], local)
	switch {
	case local != nil:
		return local
	case sub.ofOwner:
		a.lacksf("which queue its owner names")
	case sub.Queue == "" && exists == site.No && namespace != "":
		a.refusef(a.kueue.Config.Pos, "it has no label %s, and under manageJobsWithoutQueueName Kueue holds it all the same", LabelQueueName)
	case namespace == "" && len(queues.ByName) > 0:
		a.lacksf("the namespace of its LocalQueue %s; -n gives one", cmp.Or(sub.Queue, defaultLocalQueue))
	case exists == site.No && namespace != "" && !isPlaceholder(sub.Queue) && !isPlaceholder(namespace):
		a.refusef(diag.Pos{}, "the namespace %s has no LocalQueue %s%s", namespace, sub.Queue, a.otherQueues(namespace))
	default:
		a.lacksf("the quota and the flavors behind LocalQueue %s, which was not given", cmp.Or(sub.Queue, defaultLocalQueue))
	}
	return nil
}

func (a *Admission) otherQueues(namespace string) string {
	var names []string
	for name := range a.kueue.LocalQueues.ByName {
		if name.Namespace == namespace {
			names = append(names, name.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return ", only " + diag.List(names)
}

// maxSteps bounds the search for flavors that suit all pod sets together.
const maxSteps = 10_000

// OverQuota returns nothing if each pod set can get one of its choices, and otherwise why not. Kueue takes the first
// flavor that has room, which depends on other workloads, so any assignment counts.
func (a *Admission) OverQuota(choices [][]Choice) []diag.Note {
	var notes []diag.Note
	for _, s := range shortages(choices, func(q *site.QueueQuota) int64 { return q.Most }) {
		notes = append(notes, a.overQuota(s, "its pod sets together need"))
	}
	return notes
}

// A shortage is a need that exceeds one quota.
type shortage struct {
	flavorResource
	quota *site.QueueQuota
	need  int64
}

// shortages returns nothing if some assignment stays within limit, or may. Otherwise it returns the smallest need that exceeded each quota.
func shortages(choices [][]Choice, limit func(*site.QueueQuota) int64) []shortage {
	used := map[*site.QueueQuota]int64{}
	short := map[flavorResource]shortage{}
	steps := 0
	var assign func(rest [][]Choice) bool
	assign = func(rest [][]Choice) bool {
		steps++
		if len(rest) == 0 || steps > maxSteps {
			return true
		}
		for _, c := range rest[0] {
			i := slices.IndexFunc(c.needs, func(n shortage) bool { return n.need > 0 && used[n.quota]+n.need > limit(n.quota) })
			if i >= 0 {
				s := c.needs[i]
				s.need += used[s.quota]
				if least, seen := short[s.flavorResource]; !seen || s.need < least.need {
					short[s.flavorResource] = s
				}
				continue
			}
			for _, n := range c.needs {
				used[n.quota] += n.need
			}
			if assign(rest[1:]) {
				return true
			}
			for _, n := range c.needs {
				used[n.quota] -= n.need
			}
		}
		return false
	}
	if assign(choices) {
		return nil
	}
	return slices.SortedFunc(maps.Values(short), func(a, b shortage) int {
		return cmp.Or(cmp.Compare(a.flavor, b.flavor), cmp.Compare(a.resource, b.resource))
	})
}

func (a *Admission) overQuota(s shortage, needs string) diag.Note {
	borrowed := ""
	if s.quota.Most > s.quota.Nominal {
		borrowed = ", with what it can borrow in cohort " + a.queue.Cohort
	}
	return diag.Notef(s.quota.Pos, "%s has at most %s of %s on flavor %s%s, and %s %s",
		a.queue, format(s.resource, s.quota.Most), s.resource, s.flavor, borrowed, needs, format(s.resource, s.need))
}

// noteShortage records whether the workload depends on a cohort that is not shown, and whether it must wait now.
func (a *Admission) noteShortage() {
	if short := shortages(a.Choices, func(q *site.QueueQuota) int64 { return q.Sure }); len(short) > 0 {
		a.lacksf("whether cohort %s can lend %s enough %s; a dump of all ClusterQueues and Cohorts would tell", a.queue.Cohort, a.queue, short[0].resource)
	}
	short := shortages(a.Choices, func(q *site.QueueQuota) int64 { return q.Free })
	if len(short) == 0 {
		return
	}
	s := slices.MinFunc(short, func(a, b shortage) int {
		return cmp.Compare(float64(b.quota.Free)/float64(b.need), float64(a.quota.Free)/float64(a.need))
	})
	amount := func(n int64) string { return format(s.resource, n) }
	// That covers its own use, and what its cohort has borrowed from it.
	enough := max(s.quota.Reserved+s.need, s.quota.Nominal+s.need-s.quota.Free)
	a.Hold = Hold{
		Pos: s.quota.Pos,
		Why: fmt.Sprintf("%s has %s of %s left on flavor %s, where it uses %s of a nominalQuota of %s, and it needs %s",
			a.queue, amount(s.quota.Free), s.resource, s.flavor, amount(s.quota.Reserved), amount(s.quota.Nominal), amount(s.need)),
		Fix: fmt.Sprintf("raise the nominalQuota of %s on flavor %s in %s to %s", s.resource, s.flavor, a.queue, amount(enough)),
	}
}
