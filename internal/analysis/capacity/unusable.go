package capacity

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Unusable is free devices that no waiting pod can use, for one reason.
type Unusable struct {
	Name   string   `json:"name"`
	Count  int      `json:"count"`
	Reason string   `json:"reason"`
	Nodes  []string `json:"nodes"`
}

// A crowd is pending pods that ask for the same devices and have the same Prospect.
type crowd struct {
	Prospect
	asks []Ask
	pods int
}

func (u *Usage) crowds(prospect func(*corev1.Pod) Prospect) []*crowd {
	var all []*crowd
	index := map[string]*crowd{}
	for _, w := range u.Pending {
		p := prospect(w.Pod)
		key := fmt.Sprintf("%p %d %p %d %t %#v", p.Nodes, len(p.Nodes), p.Open, len(p.Open), p.Held, w.Asks)
		if index[key] == nil {
			index[key] = &crowd{Prospect: p, asks: w.Asks}
			all = append(all, index[key])
		}
		index[key].pods++
	}
	return all
}

// A distance is how far a waiting pod is from using a free device, the nearest first.
type distance int

const (
	usable distance = iota
	held
	noRoom
	tooFew
	otherNodes
	notAsked
)

var reasons = map[distance]string{
	held:       "the pods that ask for it are held by a gate, a queue, a claim or a quota",
	noRoom:     "the node has no room for the rest of the pods that ask for it",
	tooFew:     "the pods that ask for it need more on one node",
	otherNodes: "the pods that ask for it cannot run on the node",
	notAsked:   "no waiting pod asks for it",
}

func (c *crowd) distance(s *Stock, ask Ask) distance {
	_, suits := slices.BinarySearch(c.Nodes, s.Node.Name)
	_, isOpen := slices.BinarySearch(c.Open, s.Node.Name)
	switch {
	case isOpen && !c.Held:
		return usable
	case isOpen:
		return held
	case suits && ask.Count <= s.Free():
		return noRoom
	case suits || ask.Count > s.Advertised:
		return tooFew
	}
	return otherNodes
}

func (u *Usage) unusable(crowds []*crowd) []Unusable {
	all := []Unusable{}
	if len(crowds) == 0 {
		return all
	}
	nearest := map[*Stock]distance{}
	for _, c := range crowds {
		for _, ask := range c.asks {
			for s := range u.Stocks(ask) {
				if s.Free() == 0 {
					continue
				}
				d := c.distance(s, ask)
				if was, has := nearest[s]; !has || d < was {
					nearest[s] = d
				}
			}
		}
	}
	index := map[[2]string]int{}
	for _, n := range u.Nodes {
		for _, s := range n.Stocks {
			d, isAsked := nearest[s]
			if !isAsked {
				d = notAsked
			}
			if d == usable || s.Free() == 0 {
				continue
			}
			reason := reasons[d]
			if closed := n.Closed(); closed != "" && d < otherNodes {
				reason = "the node is " + closed
			}
			key := [2]string{s.Names[0], reason}
			if _, has := index[key]; !has {
				index[key] = len(all)
				all = append(all, Unusable{Name: s.Names[0], Reason: reason})
			}
			entry := &all[index[key]]
			entry.Count += s.Free()
			entry.Nodes = slices.Compact(append(entry.Nodes, n.Name))
		}
	}
	slices.SortFunc(all, func(a, b Unusable) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Reason, b.Reason))
	})
	return all
}
