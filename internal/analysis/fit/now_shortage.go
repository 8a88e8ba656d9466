package fit

import (
	"cmp"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A candidate is an existing node that would take a pod if it were empty, healthy and uncordoned.
type candidate struct {
	*host
	index int
	// assumed names what the input does not show, and was assumed for the node to suit.
	assumed string
	// overQuota are the quotas that the pod's claims would exceed on this node.
	overQuota []excess
}

// candidates yields the pod's candidates in the order of their names. While one is yielded, it
// also has the pods that are nominated to it and that the scheduler keeps room for.
func (w *waiter) candidates() iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		all := w.suited()
		slices.SortFunc(all, func(a, b candidate) int { return cmp.Compare(a.index, b.index) })
		for _, c := range all {
			var ahead []*room.Footprint
			for _, other := range w.present.nominated[c.name] {
				if byName(other, w.pod) != 0 && scheduling.PodPriority(other) >= scheduling.PodPriority(w.pod) {
					f := w.present.footprint(other, nil)
					c.room.Keep(f)
					ahead = append(ahead, f)
				}
			}
			more := yield(c)
			for _, f := range ahead {
				c.room.Release(f)
			}
			if !more {
				return
			}
		}
	}
}

// suited returns the candidates in a slice that the next call overwrites.
func (w *waiter) suited() []candidate {
	t := w.trial
	p := w.present
	if w.hasInvalidClaim() {
		return nil
	}
	all := p.scratch[:0]
	defer func() { p.scratch = all }()
	for _, cell := range t.podView().candidates(t.placement) {
		selects := t.placement.Selects(cell.label)
		if selects == site.No || cell.nodes == 0 {
			continue
		}
		o := t.evaluateCell(cell)
		if o.unschedulable() {
			continue
		}
		needs := t.catalog.fromAllocatable(t.demand, cell.gpus)
		allLarge := cell.smallest != nil && cell.smallest.lacks(needs) < 0
		overQuota := p.exceeded(t, 0, 1, cell.gpus)
		for _, name := range cell.names {
			i, exists := p.index[name]
			n := p.cluster.nodes[i]
			if !exists || !allLarge && n.size.lacks(needs) >= 0 || selects == site.Unknown && t.placement.Selects(n.labelNow) == site.No {
				continue
			}
			c := candidate{host: p.host(i), index: i, assumed: o.unknown, overQuota: overQuota}
			// A node of which nothing is known may have no GPU at all.
			if c.assumed == "" || c.changing || !slices.ContainsFunc(w.shortages(c.host, false), shortage.isAbsent) {
				all = append(all, c)
			}
		}
	}
	return all
}

// labelNow returns a label as the scheduler sees it.
func (n *node) labelNow(key string) (string, site.Truth) {
	if key == site.NameLabel {
		return n.name, site.Yes
	}
	value, has := n.seen.Labels[key]
	return value, site.TruthOf(has)
}

// isOpen reports whether the node would take the pod, but for what keeps that off every node. short is what the node lacks.
func (w *waiter) isOpen(c candidate, short []shortage) bool {
	return len(short) == 0 && len(w.trial.placement.Untolerated(c.passing)) == 0 && len(w.ownQuotas(c)) == 0
}

// ownQuotas returns the quotas that stop the pod on this node and not on all, since it is DRA that serves a resource here.
func (w *waiter) ownQuotas(c candidate) []excess {
	return slices.DeleteFunc(slices.Clone(c.overQuota), func(e excess) bool { return slices.Contains(w.overQuota, e) })
}

// A shortage is something of which a node has too little left for a pod.
type shortage struct {
	kind shortageKind
	// subject is a resource's name, or names the devices.
	subject    string
	need, free int64
	// share returns the most that would come free if a pod left.
	share func(*room.Footprint) int64
}

type shortageKind int

const (
	ofResource shortageKind = iota
	ofDevices
	// ofDistance is a shortage of nodes without the pods that an anti-affinity forbids. Its need counts those pods.
	ofDistance
	// absent is for devices that the node should advertise, and does not.
	absent
)

func (s shortage) isAbsent() bool { return s.kind == absent }

// mayHeal reports whether a shortage may be for devices that are unhealthy or absent.
func (h *host) mayHeal(s shortage) bool {
	return s.kind == absent || h.unhealthy[s.subject] > 0 || s.kind == ofDevices && h.published.tainted
}

// shortages returns what the node lacks for the pod. If healed is set, it has all its devices, and they are healthy.
func (w *waiter) shortages(h *host, healed bool) []shortage {
	var all []shortage
	for _, s := range h.room.Shortages(w.footprint) {
		if healed {
			s.Free += h.unhealthy[s.Names[0]]
		}
		if s.Free < s.Amount {
			share := func(f *room.Footprint) int64 { return h.room.Share(f, s.Ask) }
			all = append(all, shortage{ofResource, s.Names[0], s.Amount, s.Free, share})
		}
	}
	if w.present.antiAffinity {
		all = append(all, w.repelled(h)...)
	}
	throughDRA, missing := w.uncounted(h)
	if need := w.deviceNeed(throughDRA); need != nil {
		switch {
		case h.published != nil:
			all = append(all, w.deviceShortage(need, h, healed)...)
		case need.ofGPUs && len(h.seen.ResourceSlices) == 0 && w.present.site.HasAll(site.KindResourceSlice):
			missing = append(missing, need.subject)
		}
	}
	if !healed {
		for _, subject := range missing {
			all = append(all, shortage{kind: absent, subject: subject, need: 1, share: func(*room.Footprint) int64 { return 0 }})
		}
	}
	return all
}

// uncounted returns the pod's extended resources that are not in the node's allocatable: those that DRA serves, and the others.
func (w *waiter) uncounted(h *host) (throughDRA []request, missing []string) {
	for _, r := range w.trial.Requests {
		if _, counted := h.counted[corev1.ResourceName(r.Name)]; counted || !isExtended(r.Name) {
			continue
		}
		if len(w.trial.catalog.classesOf(r.Name)) > 0 {
			throughDRA = append(throughDRA, r)
		} else if h.size != nil && (len(h.seen.ResourceSlices) == 0 || !h.gpus.classesUnknown) {
			missing = append(missing, r.Name)
		}
	}
	return throughDRA, missing
}

func (w *waiter) repelled(h *host) []shortage {
	s := shortage{kind: ofDistance, share: func(f *room.Footprint) int64 {
		if w.footprint.Repels(f) {
			return 1
		}
		return 0
	}}
	for _, f := range h.room.Pods() {
		s.need += s.share(f)
	}
	if s.need == 0 {
		return nil
	}
	return []shortage{s}
}

func (w *waiter) deviceShortage(need *deviceNeed, h *host, healed bool) []shortage {
	taken := h.published.without(h.gone)
	if !w.allocate(need, h, taken, healed).refuses() {
		return nil
	}
	lacking := int64(1)
	if !need.admin && !taken.shared {
		lacking = max(need.least-taken.free, 1)
	}
	return []shortage{{kind: ofDevices, subject: need.subject, need: lacking, share: h.published.share}}
}

// doubt says what the input does not show of the pod's devices on a node, or returns "".
func (w *waiter) doubt(c candidate) string {
	throughDRA, _ := w.uncounted(c.host)
	need := w.deviceNeed(throughDRA)
	switch {
	case c.size == nil:
		return "the size of the nodes, as they have no allocatable"
	case need == nil:
		return ""
	case !need.ofGPUs:
		return "whether the devices of other DRA drivers are free"
	case c.published == nil:
		return c.blind
	}
	return w.allocate(need, c.host, c.published.without(c.gone), false).unknown
}
