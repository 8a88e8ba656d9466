package check

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A vacancy is a place in a pool that no node fills: a name that the cluster
// lacks or the pool repeats, or a selector that matches nothing.
type vacancy struct {
	pool *site.Pool
	// names are missing from the cluster, and repeated are listed twice. Both are empty for a selector.
	names, repeated []string
	// formerly are the pools that the pool's other nodes are in today.
	formerly map[string]bool
}

func vacancies(s *Subject) []vacancy {
	if !s.Site.HasAll(site.KindNode) {
		return nil
	}
	var all []vacancy
	for _, p := range s.Site.Fleet.Pools {
		members := selectedNodes(s, p)
		v := vacancy{pool: p, formerly: map[string]bool{}}
		v.names = slices.DeleteFunc(slices.Clone(p.Nodes), func(name string) bool { return s.Node(name) != nil })
		v.repeated = repeated(p.Nodes)
		if len(v.names)+len(v.repeated) == 0 && (len(p.Selector) == 0 || len(members) > 0) {
			continue
		}
		for name := range members {
			if today := s.Observed.Node(name); today != nil {
				v.formerly[today.Labels[site.LabelPool]] = true
			}
		}
		all = append(all, v)
	}
	return all
}

func repeated(names []string) []string {
	var twice []string
	count := map[string]int{}
	for _, name := range names {
		count[name]++
		if count[name] == 2 {
			twice = append(twice, name)
		}
	}
	return twice
}

// explains reports whether the vacancy was probably meant for a node that is leaving the pools.
// Any vacancy in the node's own pool counts, even if that pool was renamed. A vacancy in
// another pool may be a deleted node, so it counts only if it looks like a typo.
func (v vacancy) explains(s *Subject, n *site.Node) bool {
	own := n.Labels[site.LabelPool]
	if v.pool.Name == own || v.formerly[own] && s.Site.Fleet.Pool(own) == nil {
		return true
	}
	if s.Node(n.Name).Hardware.Contradicts(v.pool) {
		return false
	}
	if len(v.pool.Selector) == 0 {
		host, _, _ := strings.Cut(n.Name, ".")
		return slices.ContainsFunc(v.names, func(name string) bool {
			return isTypo(name, n.Name) || name == host || strings.HasPrefix(name, n.Name+".")
		})
	}
	keys := slices.Collect(maps.Keys(n.Labels))
	for key, value := range v.pool.Selector {
		if !slices.ContainsFunc(keys, func(has string) bool { return isTypo(key, has) && isTypo(value, n.Labels[has]) }) {
			return false
		}
	}
	return true
}

func (v vacancy) report(n *site.Node, report Reporter) {
	if len(v.pool.Selector) > 0 {
		selector := labels.Set(v.pool.Selector)
		report.Fixf("fix the selector; if the nodes are meant to leave, remove pool %s", v.pool.Name).
			Errorf("would be in no pool any more, while the selector %s of pool %s matches no GPU node", selector, v.pool.Name)
		return
	}
	if len(v.names) == 0 {
		report.Fixf("write %s in place of the second %s; if the node is meant to leave, name each of the others once", n.Name, v.repeated[0]).
			Errorf("would be in no pool any more, while pool %s names %s twice", v.pool.Name, diag.List(v.repeated))
		return
	}
	nearest, _ := diag.Nearest(n.Name, v.names)
	report.Fixf("write %s in place of %s; if the node is meant to leave, remove the names that the cluster lacks", n.Name, nearest).
		Errorf("would be in no pool any more, while pool %s names %s, which the cluster lacks", v.pool.Name, diag.List(v.names))
}

var number = regexp.MustCompile(`0*([0-9]+)`)

// isTypo reports whether written equals meant, or has a character too many, too few or
// out of order. Names that differ in a number or a letter, such as gpu-9 and gpu-10
// or zone-a and zone-b, usually name different things.
func isTypo(written, meant string) bool {
	written = strings.ToLower(written)
	meant = strings.ToLower(meant)
	if number.ReplaceAllString(written, "0") == number.ReplaceAllString(meant, "0") {
		return number.ReplaceAllString(written, "$1") == number.ReplaceAllString(meant, "$1")
	}
	_, near := diag.Nearest(written, []string{meant})
	reordered := slices.Equal(slices.Sorted(slices.Values([]byte(written))), slices.Sorted(slices.Values([]byte(meant))))
	return near && (len(written) != len(meant) || reordered)
}
