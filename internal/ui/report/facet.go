package report

import (
	"fmt"
	"slices"
	"strings"
)

// A drop-down list with more than mostOptions options is left out. The search box still finds them.
const mostOptions = 500

// A facet is one of the filter's drop-down lists.
type facet struct {
	Name string
	// Options are sorted.
	Options []string
	of      func(*cluster, *row) []string
}

func newFacets(r *Report) []*facet {
	facets := []*facet{
		{Name: "cluster", of: func(c *cluster, _ *row) []string { return []string{c.Name} }},
		{Name: "action", of: func(_ *cluster, r *row) []string { return []string{r.Action} }},
		{Name: "pool", of: func(_ *cluster, r *row) []string {
			return append(r.collect(func(p *picture) []string { return []string{p.Pool} }), r.Pool)
		}},
		{Name: "class", of: func(_ *cluster, r *row) []string { return r.collect((*picture).markNames) }},
		{Name: "model", of: func(_ *cluster, r *row) []string {
			return r.collect(func(p *picture) []string { return []string{p.Model} })
		}},
	}
	for _, f := range facets {
		for _, c := range r.Clusters {
			for _, row := range c.Rows {
				f.Options = append(f.Options, f.of(c, row)...)
			}
		}
		f.Options = distinct(f.Options)
	}
	return facets
}

func (r *row) collect(of func(*picture) []string) (all []string) {
	for _, p := range r.Pictures {
		all = append(all, of(p)...)
	}
	return all
}

func (p *picture) markNames() (names []string) {
	for _, o := range p.Offers {
		names = append(names, o.Mark.Name)
	}
	return names
}

// choices returns the options that match a row. It names them by index, so that no name from the input needs quoting.
func choices(facets []*facet, c *cluster, r *row) string {
	var chosen []string
	for _, f := range facets {
		for _, option := range distinct(f.of(c, r)) {
			i, _ := slices.BinarySearch(f.Options, option)
			chosen = append(chosen, fmt.Sprint(f.Name, i))
		}
	}
	return strings.Join(chosen, " ")
}

// terms returns the words for which the search box matches a whole row.
func terms(facets []*facet, c *cluster, r *row) string {
	all := r.collect(func(p *picture) []string {
		words := []string{string(p.Advertiser)}
		for _, o := range p.Offers {
			words = append(words, o.Profile, string(o.Sharing))
			words = append(words, o.Resources...)
		}
		return words
	})
	for _, f := range facets {
		all = append(all, f.of(c, r)...)
	}
	return strings.Join(distinct(all), " ")
}

// distinct sorts names, and removes duplicates and the empty name.
func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
