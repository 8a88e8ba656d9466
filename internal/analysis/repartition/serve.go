package repartition

import "slices"

// Evaluate scores a change, and returns the pending pods that it leaves unserved in each
// demand. ok is false if an evicted pod would be left without a device.
func (p *Problem) Evaluate(drains []Drain) (score Score, unserved []int, ok bool) {
	b := p.untouched()
	for _, d := range drains {
		b.drain(d, 1)
		score.Drained++
		score.Evicted += p.Nodes[d.Node].Evictions
	}
	unserved, ok = b.serve()
	score.Unserved = sum(unserved)
	return score, unserved, ok
}

// A balance is the devices on offer by supply, and the evicted pods by demand.
type balance struct {
	*Problem
	devices, evicted Counts
}

func (p *Problem) untouched() balance {
	b := balance{Problem: p, devices: Counts{}, evicted: Counts{}}
	b.devices.add(p.Free, 1)
	b.evicted.add(p.Evicted, 1)
	for _, n := range p.Nodes {
		b.devices.add(n.Free, 1)
	}
	return b
}

// drain records a drain, or takes it back if times is -1.
func (b balance) drain(d Drain, times int) {
	n := b.Nodes[d.Node]
	b.devices.add(n.Free, -times)
	b.devices.add(n.Kept, times)
	b.evicted.add(n.Running, times)
	for _, layout := range d.Layouts {
		b.devices.add(b.Kinds[n.Kind][layout], times)
	}
}

// serve gives a device to every evicted pod, and then to as many pending ones as it can.
func (b balance) serve() (unserved []int, ok bool) {
	m := matching{takers: b.Supplies, accepts: make([][]int, len(b.Pending)), left: make([]int, len(b.Supplies)), given: map[pair]int{}}
	for supply, demands := range b.Supplies {
		m.left[supply] = b.devices[supply]
		for _, d := range demands {
			m.accepts[d] = append(m.accepts[d], supply)
		}
	}
	for d := range b.Pending {
		if m.place(d, b.evicted[d]) > 0 {
			return nil, false
		}
	}
	unserved = slices.Clone(b.Pending)
	for d, pods := range b.Pending {
		unserved[d] = m.place(d, pods)
	}
	return unserved, true
}

// A matching assigns devices to pods. Since it moves pods but never drops one, it serves as many as can be.
type matching struct {
	takers, accepts [][]int
	left            []int
	given           map[pair]int
}

type pair struct{ demand, supply int }

// place finds devices for pods of a demand, and returns how many got none.
func (m matching) place(demand, pods int) int {
	for pods > 0 {
		placed := m.augment(demand, pods, make([]bool, len(m.left)))
		if placed == 0 {
			break
		}
		pods -= placed
	}
	return pods
}

// augment places some pods along one path, on which each demand makes room for the one before it.
func (m matching) augment(demand, pods int, visited []bool) int {
	for _, s := range m.accepts[demand] {
		if n := min(pods, m.left[s]); n > 0 {
			m.left[s] -= n
			m.given[pair{demand, s}] += n
			return n
		}
	}
	for _, s := range m.accepts[demand] {
		if visited[s] {
			continue
		}
		visited[s] = true
		for _, other := range m.takers[s] {
			movable := min(pods, m.given[pair{other, s}])
			if other == demand || movable == 0 {
				continue
			}
			if n := m.augment(other, movable, visited); n > 0 {
				m.given[pair{other, s}] -= n
				m.given[pair{demand, s}] += n
				return n
			}
		}
	}
	return 0
}

func sum(numbers []int) int {
	total := 0
	for _, n := range numbers {
		total += n
	}
	return total
}
