package osmo

import (
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/internal/text/jinja"
)

// A Gate applies a Pool to the nodes of one cluster. Nodes that the rules cannot tell apart
// form one shape, which is evaluated once.
type Gate struct {
	pool    *Pool
	classes map[string]string
	// forPods are the shapes of all the nodes. shapeOf gives each node's index in forPods.
	forPods []*shape
	shapeOf []int
	// forTasks are the shapes of each platform's nodes.
	forTasks [][]*shape
}

// A shape is a group of nodes that the rules cannot tell apart.
type shape struct {
	// vars has the variables that the rules read, with nil for those that are unknown.
	vars variables
	// platforms are the indexes of the pool's platforms that the nodes belong to.
	platforms []int
	names     map[string]bool
	// planned is set if the shape includes a fleet's pool that has no nodes yet.
	planned bool
}

// Over returns the Gate for these nodes. classes maps a resource name to the name of its class.
func (p *Pool) Over(nodes []Node, classes map[string]string) *Gate {
	var read []string
	for _, platform := range p.platforms {
		for _, rule := range platform.rules {
			read = append(read, rule.nodeVariables()...)
		}
	}
	slices.Sort(read)
	read = slices.Compact(read)

	g := &Gate{pool: p, classes: classes, shapeOf: make([]int, len(nodes))}
	forPods := shapeSet{read: read}
	forTasks := make([]shapeSet, len(p.platforms))
	for i, n := range nodes {
		var in []int
		for j, platform := range p.platforms {
			if platform.has(n) {
				in = append(in, j)
				forTasks[j].read = read
				forTasks[j].add(n.Name, nil, func(name string) any { return n.forTask(name, platform.sidecar) })
			}
		}
		g.shapeOf[i] = forPods.add(n.Name, in, n.forPod)
	}
	g.forPods = forPods.shapes
	for _, set := range forTasks {
		g.forTasks = append(g.forTasks, set.shapes)
	}
	return g
}

// Shape returns the index of the shape of the i'th node, for use with Result.On.
func (g *Gate) Shape(i int) int { return g.shapeOf[i] }

// A shapeSet groups nodes into shapes, by their platforms and by the variables in read.
type shapeSet struct {
	read   []string
	shapes []*shape
	byKey  map[string]int
}

func (set *shapeSet) add(node string, platforms []int, variable func(name string) any) int {
	var key []byte
	for _, p := range platforms {
		key = append(strconv.AppendInt(key, int64(p), 10), ' ')
	}
	for _, name := range set.read {
		key = strconv.AppendQuote(key, jinja.Text(variable(name)))
	}
	i, seen := set.byKey[string(key)]
	if !seen {
		s := &shape{vars: variables{}, platforms: platforms, names: map[string]bool{}}
		for _, name := range set.read {
			s.vars[name] = variable(name)
		}
		if set.byKey == nil {
			set.byKey = map[string]int{}
		}
		i = len(set.shapes)
		set.shapes = append(set.shapes, s)
		set.byKey[string(key)] = i
	}
	if node == "" {
		set.shapes[i].planned = true
	} else {
		set.shapes[i].names[node] = true
	}
	return i
}
