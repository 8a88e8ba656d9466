package repartition

import (
	"cmp"
	"fmt"
	"slices"
)

// A model is the integer program of one aim of a part. The earlier aims may not get worse than in the part's best answer.
type model struct {
	*part
	program
	aim aim

	groups []group
	// cuts has, by shape, the variable that counts the slots of each layout.
	cuts [][]int
	// made has, by shape and row, the variable that counts the devices in those layouts.
	made []map[int]int
	// unserved has, by demand, the variable that counts its pods without a device.
	unserved map[int]int
	// shortfalls are the sums of those over the demands that the same shapes serve. Where the relaxation
	// fills the last GPU of a model with fractions of devices, it is such a sum that is not whole.
	shortfalls []int
	// balances has the variable of each row, which is its value less its start.
	balances map[int]int
	// tiers are the variables that count drained nodes, from the coarsest to the finest. Branching on
	// the coarse ones first moves the bound most, since the relaxation likes to drain part of a large node.
	tiers [3][]int
}

// A group is the nodes that are alike for the aim, in the order in which they are drained.
type group struct {
	variable int
	nodes    []int
}

func (p *part) model(a aim) *model {
	m := &model{part: p, aim: a, balances: map[int]int{}, unserved: map[int]int{}}
	rows := map[int][]term{}
	use := func(variable int, effect Counts) {
		for row, n := range effect {
			rows[row] = append(rows[row], term{variable, float64(n)})
		}
	}
	slots := make([][]term, len(p.shapes))
	most := make([]int, len(p.shapes))
	m.addGroups()
	var drained []term
	for _, g := range m.groups {
		n := p.Nodes[g.nodes[0]]
		s := p.shapeOf[n.Kind]
		use(g.variable, p.effects[g.nodes[0]])
		slots[s] = append(slots[s], term{g.variable, float64(n.Slots)})
		most[s] += n.Slots * len(g.nodes)
		drained = append(drained, term{g.variable, 1})
	}
	for s, shape := range p.shapes {
		m.cuts = append(m.cuts, nil)
		for _, layout := range shape.layouts {
			cut := m.addColumn(0, 0, most[s])
			use(cut, layout)
			slots[s] = append(slots[s], term{cut, -1})
			m.cuts[s] = append(m.cuts[s], cut)
		}
	}
	pods := sum(p.Pending) + p.Evicted.total()
	for _, n := range p.Nodes {
		pods += n.Running.total()
	}
	for _, f := range p.flows {
		use(m.addColumn(0, 0, pods), Counts{f.from: -1, f.to: 1})
	}
	var unserved []term
	for demand, pending := range p.Pending {
		if limit := min(pending, p.best.Unserved); limit > 0 {
			left := m.addColumn(m.costIf(leastUnserved, 1), 0, limit)
			use(left, Counts{demand: 1})
			unserved = append(unserved, term{left, 1})
			m.unserved[demand] = left
		}
	}

	for _, row := range sortedKeys(rows) {
		m.balances[row] = m.addRow(rows[row], -p.start[row], unlimited)
	}
	for _, terms := range slots {
		m.addRow(terms, 0, unlimited)
	}
	if a > leastUnserved {
		m.addRow(unserved, p.best.Bound.Unserved, p.best.Unserved)
	}
	if a > leastDrained {
		m.addRow(drained, p.best.Bound.Drained, p.best.Drained)
	}
	m.essential = len(m.rows)
	m.addTiers()
	m.addMade()
	m.addShortfalls()
	return m
}

func (m *model) costIf(a aim, cost int) int {
	if m.aim != a {
		return 0
	}
	return cost
}

// likeness returns keys that are equal for nodes that are alike, from the coarsest to the finest.
func (m *model) likeness(node int) [3]string {
	n := m.Nodes[node]
	size := fmt.Sprint(m.shapeOf[n.Kind], n.Slots)
	effect := fmt.Sprint(size, m.effects[node], n.Reversible)
	return [3]string{size, effect, fmt.Sprint(effect, m.costIf(leastEvicted, n.Evictions))}
}

func (m *model) addGroups() {
	order := make([]int, len(m.Nodes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(m.Nodes[a].Evictions, m.Nodes[b].Evictions) })
	index := map[string]int{}
	alike := map[string]int{}
	for _, node := range order {
		keys := m.likeness(node)
		alike[keys[1]]++
		if m.aim > leastUnserved && alike[keys[1]] > m.best.Drained {
			continue
		}
		if _, known := index[keys[2]]; !known {
			index[keys[2]] = len(m.groups)
			m.groups = append(m.groups, group{})
		}
		g := &m.groups[index[keys[2]]]
		g.nodes = append(g.nodes, node)
	}
	for i, g := range m.groups {
		n := m.Nodes[g.nodes[0]]
		least := 0
		if m.aim == leastUnserved && n.Reversible {
			least = len(g.nodes)
		}
		m.groups[i].variable = m.addColumn(m.costIf(leastDrained, 1)+m.costIf(leastEvicted, n.Evictions), least, len(g.nodes))
	}
}

func (m *model) addTiers() {
	for tier := range m.tiers {
		members := map[string][]term{}
		for _, g := range m.groups {
			key := m.likeness(g.nodes[0])[tier]
			members[key] = append(members[key], term{g.variable, 1})
		}
		m.tiers[tier] = m.addSums(members)
	}
}

func (m *model) addShortfalls() {
	members := map[string][]term{}
	for _, demand := range sortedKeys(m.unserved) {
		var makers []int
		for s, made := range m.made {
			if _, makes := made[demand]; makes {
				makers = append(makers, s)
			}
		}
		key := fmt.Sprint(makers)
		members[key] = append(members[key], term{m.unserved[demand], 1})
	}
	m.shortfalls = m.addSums(members)
}

// addSums returns a variable for each sum of columns.
func (m *model) addSums(sums map[string][]term) []int {
	var variables []int
	for _, key := range sortedKeys(sums) {
		variable := sums[key][0].column
		if len(sums[key]) > 1 {
			variable = m.addRow(sums[key], 0, unlimited)
		}
		variables = append(variables, variable)
	}
	return variables
}

func (m *model) addMade() {
	for s, shape := range m.shapes {
		terms := map[int][]term{}
		for i, layout := range shape.layouts {
			for row, n := range layout {
				terms[row] = append(terms[row], term{m.cuts[s][i], float64(n)})
			}
		}
		made := map[int]int{}
		for _, row := range sortedKeys(terms) {
			made[row] = m.addRow(terms[row], 0, unlimited)
		}
		m.made = append(m.made, made)
	}
}
