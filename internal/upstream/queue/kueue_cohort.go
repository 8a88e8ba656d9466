package queue

import "gpufleet.dev/gpufleet/internal/model/site"

type flavorResource struct{ flavor, resource string }

func quotaOf(groups []site.ResourceGroup, of flavorResource) *site.QueueQuota {
	for _, g := range groups {
		for _, f := range g.Flavors {
			if f.Flavor == of.flavor {
				return f.Resources[of.resource]
			}
		}
	}
	return nil
}

// A member is a ClusterQueue or a cohort in the tree of one flavor's resource. Its methods follow Kueue's pkg/cache/scheduler/resource_node.go.
type member struct {
	site.QueueQuota
	parent *member
	// subtree is its own quota and what its children lend. Reserved counts only what they use of that.
	subtree  int64
	children []*member
}

// local returns the quota that a member lends to nobody.
func (m *member) local() int64 { return max(m.subtree-m.LendingLimit, 0) }

func (m *member) sum() {
	m.subtree = m.Nominal
	for _, child := range m.children {
		child.sum()
		m.subtree = plus(m.subtree, child.subtree-child.local())
		m.Reserved = plus(m.Reserved, max(child.Reserved-child.local(), 0))
	}
}

func (m *member) most() int64 {
	if m.parent == nil {
		return m.subtree
	}
	return min(plus(m.local(), m.parent.most()), plus(m.subtree, m.BorrowingLimit))
}

func (m *member) free() int64 {
	if m.parent == nil {
		return m.subtree - m.Reserved
	}
	lent := m.subtree - m.local() - max(m.Reserved-m.local(), 0)
	return max(m.local()-m.Reserved, 0) + min(m.parent.free(), lent+m.BorrowingLimit)
}

// A forest has the cohorts of each flavor's resource by name.
type forest struct {
	*site.Kueue
	cohorts map[flavorResource]map[string]*member
	roots   []*member
}

// addReach sets how much each ClusterQueue can get of each resource.
func addReach(k *site.Kueue) {
	f := &forest{Kueue: k, cohorts: map[flavorResource]map[string]*member{}}
	type leaf struct {
		*member
		quota *site.QueueQuota
		// whole is set if the input shows everything from which it can borrow.
		whole bool
	}
	var leaves []leaf
	for _, q := range k.ClusterQueues.ByName {
		cohort := q.Cohort
		whole := cohort == "" || k.ClusterQueues.Whole && k.Cohorts.Whole
		if hasCycle(k, cohort) {
			cohort = ""
			whole = false
		}
		eachQuota(q.Groups, func(of flavorResource, quota *site.QueueQuota) {
			leaves = append(leaves, leaf{f.add(*quota, of, cohort), quota, whole})
		})
	}
	for name, c := range k.Cohorts.ByName {
		if !hasCycle(k, name) {
			eachQuota(c.Groups, func(of flavorResource, _ *site.QueueQuota) { f.cohort(of, name) })
		}
	}
	for _, root := range f.roots {
		root.sum()
	}
	for _, l := range leaves {
		l.quota.Sure = l.most()
		l.quota.Most = l.most()
		l.quota.Free = max(l.free(), 0)
		if !l.whole {
			l.quota.Most = plus(l.Nominal, l.BorrowingLimit)
			l.quota.Free = max(l.quota.Most-l.Reserved, 0)
		}
	}
}

func eachQuota(groups []site.ResourceGroup, visit func(flavorResource, *site.QueueQuota)) {
	for _, g := range groups {
		for _, f := range g.Flavors {
			for name, quota := range f.Resources {
				visit(flavorResource{f.Flavor, name}, quota)
			}
		}
	}
}

func (f *forest) add(quota site.QueueQuota, of flavorResource, parent string) *member {
	m := &member{QueueQuota: quota}
	if parent == "" {
		f.roots = append(f.roots, m)
		return m
	}
	m.parent = f.cohort(of, parent)
	m.parent.children = append(m.parent.children, m)
	return m
}

func (f *forest) cohort(of flavorResource, name string) *member {
	if m := f.cohorts[of][name]; m != nil {
		return m
	}
	quota := site.QueueQuota{BorrowingLimit: site.Unbounded, LendingLimit: site.Unbounded}
	parent := ""
	if c := f.Cohorts.ByName[name]; c != nil {
		parent = c.Parent
		if own := quotaOf(c.Groups, of); own != nil {
			quota = *own
		}
	}
	if f.cohorts[of] == nil {
		f.cohorts[of] = map[string]*member{}
	}
	m := f.add(quota, of, parent)
	f.cohorts[of][name] = m
	return m
}

func hasCycle(k *site.Kueue, cohort string) bool {
	for range len(k.Cohorts.ByName) + 1 {
		c := k.Cohorts.ByName[cohort]
		if c == nil {
			return false
		}
		cohort = c.Parent
	}
	return true
}
