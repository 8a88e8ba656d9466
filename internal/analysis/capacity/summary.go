package capacity

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Summary totals a Usage. Its JSON form is part of the command line's contract.
type Summary struct {
	Resources  []Total        `json:"usage"`
	Pools      []PoolUse      `json:"poolUsage"`
	Namespaces []NamespaceUse `json:"namespaceUsage"`
	// Unusable is empty if no pod waits.
	Unusable []Unusable `json:"unusable"`
	// Unseen says what the totals leave out.
	Unseen []string `json:"unseen"`
	// Nodes has each node's totals, by its name.
	Nodes map[string][]Total `json:"-"`
}

// A Total is the use of one resource. For a pool or a node, Pending counts the pods that could run there.
type Total struct {
	Name    string `json:"name"`
	Used    int    `json:"used"`
	Free    int    `json:"free"`
	Pending int    `json:"pending"`
}

// A PoolUse is the totals of one pool. The nodes in no pool have the name "".
type PoolUse struct {
	Name  string  `json:"name"`
	Usage []Total `json:"usage"`
}

// A NamespaceUse is what one namespace holds, waits for and may have.
type NamespaceUse struct {
	Name  string  `json:"name"`
	Usage []Share `json:"usage"`
}

// A Share is a namespace's use of one resource.
type Share struct {
	Name    string `json:"name"`
	Used    int    `json:"used"`
	Pending int    `json:"pending"`
	// Quota is the lowest limit of the ResourceQuotas that have no scope, or nil.
	Quota *int `json:"quota"`
}

// A Prospect says where a pending pod could run. Its lists are sorted, and pods that are alike share them.
type Prospect struct {
	// Nodes would take it if they had room and were open, and Open would now.
	Nodes, Open []string
	// Held is set if something other than the nodes keeps it waiting.
	Held bool
}

// Summarize totals the use. poolOf names a node's pool, and prospect judges a pending pod.
func (u *Usage) Summarize(poolOf func(*Node) string, prospect func(*corev1.Pod) Prospect) *Summary {
	all := tally{}
	pools := tallies{}
	nodes := tallies{}
	for _, n := range u.Nodes {
		for _, s := range n.Stocks {
			for _, name := range s.Names {
				for _, t := range []tally{all, pools.of(poolOf(n)), nodes.of(n.Name)} {
					t.add(Total{Name: name, Used: s.Used(), Free: s.Free()})
				}
			}
		}
	}
	crowds := u.crowds(prospect)
	for _, c := range crowds {
		reached := []tally{all}
		counted := map[string]bool{}
		for _, name := range c.Nodes {
			n := u.byName[name]
			if n == nil {
				continue
			}
			reached = append(reached, nodes.of(name))
			if pool := poolOf(n); !counted[pool] {
				counted[pool] = true
				reached = append(reached, pools.of(pool))
			}
		}
		for _, t := range reached {
			for _, ask := range c.asks {
				t.add(Total{Name: ask.Resource, Pending: ask.Count * c.pods})
			}
		}
	}
	s := &Summary{
		Resources: all.sorted(), Pools: []PoolUse{}, Namespaces: u.byNamespace(all), Unusable: u.unusable(crowds), Unseen: u.unseen(),
		Nodes: make(map[string][]Total, len(nodes)),
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		s.Pools = append(s.Pools, PoolUse{name, pools[name].sorted()})
	}
	for name, t := range nodes {
		s.Nodes[name] = t.sorted()
	}
	return s
}

// A tally has a Total for each resource.
type tally map[string]Total

func (t tally) add(more Total) {
	was := t[more.Name]
	t[more.Name] = Total{more.Name, was.Used + more.Used, was.Free + more.Free, was.Pending + more.Pending}
}

func (t tally) sorted() []Total {
	totals := slices.AppendSeq([]Total{}, maps.Values(t))
	slices.SortFunc(totals, func(a, b Total) int { return cmp.Compare(a.Name, b.Name) })
	return totals
}

type tallies map[string]tally

func (t tallies) of(name string) tally {
	if t[name] == nil {
		t[name] = tally{}
	}
	return t[name]
}

func (u *Usage) byNamespace(resources tally) []NamespaceUse {
	namespaces := tallies{}
	for _, n := range u.Nodes {
		for _, s := range n.Stocks {
			for _, h := range s.Holdings {
				for _, name := range s.Names {
					namespaces.of(h.Namespace).add(Total{Name: name, Used: h.Count})
				}
			}
		}
	}
	for _, w := range u.Pending {
		for _, ask := range w.Asks {
			namespaces.of(w.Pod.Namespace).add(Total{Name: ask.Resource, Pending: ask.Count})
		}
	}
	quotas := u.quotas()
	for at, limit := range quotas {
		if _, exists := resources[at.name]; exists && limit > 0 {
			namespaces.of(at.namespace).add(Total{Name: at.name})
		}
	}
	all := []NamespaceUse{}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		use := NamespaceUse{Name: namespace}
		for _, t := range namespaces[namespace].sorted() {
			share := Share{Name: t.Name, Used: t.Used, Pending: t.Pending}
			if limit, limited := quotas[objectName{namespace, t.Name}]; limited {
				share.Quota = &limit
			}
			use.Usage = append(use.Usage, share)
		}
		all = append(all, use)
	}
	return all
}

// quotas returns the limit on each resource in each namespace. One on a DeviceClass counts for the class's resource.
func (u *Usage) quotas() map[objectName]int {
	resourceOf := map[string]string{}
	for _, class := range u.site.DeviceClasses {
		resourceOf[class.Name] = class.Resource.Value
	}
	limits := map[objectName]int{}
	for _, q := range u.site.Quotas {
		if len(q.Spec.Scopes) > 0 || q.Spec.ScopeSelector != nil {
			continue
		}
		for key, hard := range q.Spec.Hard {
			name, isRequest := strings.CutPrefix(string(key), corev1.DefaultResourceRequestsPrefix)
			class, isClass := strings.CutSuffix(name, corev1.ResourceClaimsPerClass)
			if isClass {
				name = cmp.Or(resourceOf[class], resourcev1.ResourceDeviceClassPrefix+class)
			}
			at := objectName{q.Namespace, name}
			limit := int(min(hard.AsApproximateFloat64(), mostAsked))
			if lowest, limited := limits[at]; (isRequest || isClass) && (!limited || limit < lowest) {
				limits[at] = limit
			}
		}
	}
	return limits
}

// SuspendedNote names the Suspended Jobs, or returns "".
func (u *Usage) SuspendedNote() string {
	if len(u.Suspended) == 0 {
		return ""
	}
	return diag.Count(len(u.Suspended), "suspended Job") + " without pods (" + diag.List(u.Suspended) + "), for which gpufleet fit gives the reason"
}

func (u *Usage) unseen() []string {
	notes := []string{}
	namespaces := map[string]bool{}
	for _, p := range u.site.Cluster.Pods {
		namespaces[p.Namespace] = true
	}
	if len(namespaces) == 1 && !u.site.Cluster.Live {
		notes = append(notes, "the input has pods of namespace "+u.site.Cluster.Pods[0].Namespace+" only: devices that others hold count as free")
	}
	if len(u.Uncounted) > 0 {
		names := make([]string, len(u.Uncounted))
		for i, p := range u.Uncounted {
			names[i] = p.Namespace + "/" + p.Name
		}
		notes = append(notes, "the input lacks the ResourceClaims of "+diag.List(names)+": their devices are not counted")
	}
	if note := u.SuspendedNote(); note != "" {
		notes = append(notes, "not counted as pending: "+note)
	}
	var overlapping, predicted, unpublished []string
	for _, n := range u.Nodes {
		if n.Overlaps() {
			overlapping = append(overlapping, n.Name)
		}
		if n.hasUnpublished {
			unpublished = append(unpublished, n.Name)
		} else if n.Allocation.Advertiser == site.DRA && len(n.ResourceSlices) == 0 && !u.site.HasAll(site.KindResourceSlice) {
			predicted = append(predicted, n.Name)
		}
	}
	if len(overlapping) > 0 {
		notes = append(notes, "under dynamic MIG on "+diag.List(overlapping)+", free devices overlap: taking one blocks others")
	}
	if len(unpublished) > 0 {
		notes = append(notes, "no ResourceSlice in the input has the devices that are taken on "+diag.List(unpublished)+", so free ones there are not counted")
	}
	if len(predicted) > 0 {
		notes = append(notes, "the input lacks ResourceSlices, so the devices of "+diag.List(predicted)+" are the predicted ones")
	}
	return notes
}
