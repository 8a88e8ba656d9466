package osmo

import (
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/internal/text/jinja"
)

// A Gate is a Pool over the nodes of one cluster. Nodes that its rules cannot
// tell apart are one shape, and are judged once.
type Gate struct {
	pool    *Pool
	classes map[string]string
	// forPods are the shapes of all the nodes, and shapeOf indexes them by node.
	forPods []*shape
	shapeOf []int
	// forTasks are the shapes of each platform's nodes.
	forTasks [][]*shape
}

type shape struct {
	// vars has the variables that the rules read, with nil for those that are unknown.
	vars variables
	// platforms index those of the pool that the nodes belong to.
	platforms []int
	names     map[string]bool
	// planned is set where a pool that has no nodes yet is of this shape.
	planned bool
}

// Over returns the Gate for these nodes. classes maps the name of a resource to that of its class.
func (p *Pool) Over(nodes []Node, classes map[string]string) *Gate {
	var read []string
	for _, platform := range p.platforms {
		for _, rule := range platform.rules {
			read = append(read, rule.ofNode()...)
		}
	}
	slices.Sort(read)
	read = slices.Compact(read)

	g := &Gate{pool: p, classes: classes, shapeOf: make([]int, len(nodes))}
	forPods := folder{read: read}
	forTasks := make([]folder, len(p.platforms))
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
	for _, f := range forTasks {
		g.forTasks = append(g.forTasks, f.shapes)
	}
	return g
}

// Shape returns the shape, as pods see it, of the i'th of the Gate's nodes.
func (g *Gate) Shape(i int) int { return g.shapeOf[i] }

// A folder folds nodes into shapes.
type folder struct {
	read   []string
	shapes []*shape
	byKey  map[string]int
}

func (f *folder) add(node string, platforms []int, variable func(name string) any) int {
	var key []byte
	for _, p := range platforms {
		key = append(strconv.AppendInt(key, int64(p), 10), ' ')
	}
	for _, name := range f.read {
		key = strconv.AppendQuote(key, jinja.Text(variable(name)))
	}
	i, seen := f.byKey[string(key)]
	if !seen {
		s := &shape{vars: variables{}, platforms: platforms, names: map[string]bool{}}
		for _, name := range f.read {
			s.vars[name] = variable(name)
		}
		if f.byKey == nil {
			f.byKey = map[string]int{}
		}
		i = len(f.shapes)
		f.shapes = append(f.shapes, s)
		f.byKey[string(key)] = i
	}
	if node == "" {
		f.shapes[i].planned = true
	} else {
		f.shapes[i].names[node] = true
	}
	return i
}
