package fit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A survey is what all the existing nodes make of a pod now.
type survey struct {
	suited, open int
	// obstacles are those of the nodes that suit it. crowded is set if one is a shortage of DRA devices.
	obstacles []Obstacle
	crowded   bool
	// growth says what autoscalers can do, if no node is open.
	growth []hold
	// best is the cheapest way to get it a node, or nil if there is none.
	best    *remedy
	unknown []string
}

// namedNodes is how many nodes an Obstacle names.
const namedNodes = 6

// A surveyKey is the same for pods that have the same remedy.
type surveyKey struct {
	pod [sha256.Size]byte
	// controller is empty unless the pod's controller has a pod on a node.
	controller string
}

func (w *waiter) surveyKey() surveyKey {
	key := surveyKey{pod: w.key()}
	owner := metav1.GetControllerOfNoCopy(w.pod)
	isBound := func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }
	if owner != nil && slices.ContainsFunc(w.present.owned[rollout.InNamespace(w.pod, owner.Name)], isBound) {
		key.controller = owner.Kind + " " + owner.Name
	}
	return key
}

func (w *waiter) survey() *survey {
	key := w.surveyKey()
	if known := w.present.surveys[key]; known != nil {
		return known
	}
	s := &survey{}
	groups := obstacleGroups{}
	search := newRemedySearch(w)
	var templates []*site.NodeTemplate
	for c := range w.candidates() {
		s.suited++
		if c.template != nil && !slices.Contains(templates, c.template) {
			templates = append(templates, c.template)
		}
		short := w.shortages(c.host, false)
		if w.isOpen(c, short) {
			s.open++
			s.unknown = appendUnique(s.unknown, w.doubt(c))
		} else {
			groups.addNode(w, c, short)
		}
		search.try(c, short)
	}
	s.obstacles = groups.sorted()
	s.crowded = w.crowded
	s.best = search.best
	if s.best != nil {
		s.unknown = appendUnique(s.unknown, s.best.doubt)
	} else if search.hopeless {
		s.obstacles = append(s.obstacles, Obstacle{
			Cause: Full, Message: "ending pods makes too little room: the rest belongs to its own controller, DaemonSets, static pods, nominated pods or unused claims",
		})
	}
	if s.open == 0 {
		s.growth = w.growth(templates)
	}
	if search.gaveUp {
		s.unknown = append(s.unknown, "whether fewer pods would do, as the search for them was cut short")
	}
	w.present.surveys[key] = s
	return s
}

// obstacleGroups counts the nodes that have the same obstacle.
type obstacleGroups map[obstacleKey]*obstacleGroup

type obstacleKey struct {
	cause   Cause
	message string
}

type obstacleGroup struct {
	Obstacle
	// roomiest is the shortage of the node that has most left, for an obstacle that is one.
	roomiest *shortage
}

func (groups obstacleGroups) add(cause Cause, message, node string) *obstacleGroup {
	key := obstacleKey{cause, message}
	if groups[key] == nil {
		groups[key] = &obstacleGroup{Obstacle: Obstacle{Cause: cause, Message: message}}
	}
	g := groups[key]
	g.Nodes++
	if len(g.Names) < namedNodes {
		g.Names = append(g.Names, node)
	}
	return g
}

func (groups obstacleGroups) addNode(w *waiter, c candidate, short []shortage) {
	for _, h := range w.closures(c) {
		groups.add(h.Cause, h.Message, c.name)
	}
	for _, e := range w.ownQuotas(c) {
		groups.add(OverQuota, e.hold().Message+" where DRA serves it", c.name)
	}
	healed := short
	if slices.ContainsFunc(short, c.mayHeal) {
		healed = w.shortages(c.host, true)
	}
	for i, s := range short {
		remains := slices.ContainsFunc(healed, func(other shortage) bool { return other.subject == s.subject })
		switch {
		case s.kind == absent:
			groups.add(Unhealthy, "no "+s.subject+" advertised now", c.name)
		case s.kind == ofDistance:
			groups.add(AntiAffinity, "a pod there and this one have an anti-affinity", c.name)
		case !remains:
			groups.add(Unhealthy, "unhealthy devices leave too few "+s.subject, c.name)
		case s.kind == ofDevices:
			w.crowded = true
			groups.add(Full, "full: too few free "+s.subject, c.name)
		case s.subject == string(corev1.ResourcePods):
			groups.add(Full, "full: no room for another pod", c.name)
		default:
			if g := groups.add(Full, s.subject, c.name); g.roomiest == nil || s.free > g.roomiest.free {
				g.roomiest = &short[i]
			}
		}
	}
}

// closures returns what keeps the pod off a node however empty it is.
func (w *waiter) closures(c candidate) []hold {
	var holds []hold
	for _, taint := range w.trial.placement.Untolerated(c.passing) {
		h := c.closedBy(taint)
		if !slices.ContainsFunc(holds, func(other hold) bool { return other.Message == h.Message }) {
			holds = append(holds, h)
		}
	}
	return holds
}

func (groups obstacleGroups) sorted() []Obstacle {
	var all []Obstacle
	for _, g := range groups {
		if s := g.roomiest; s != nil {
			free := "none is"
			if s.free > 0 {
				free = "at most " + format(s.subject, s.free) + " is"
			}
			name := strings.Replace(s.subject, resourcev1.ResourceDeviceClassPrefix, "class ", 1)
			g.Message = fmt.Sprintf("full: it needs %s of %s, and %s free", format(s.subject, s.need), name, free)
		}
		all = append(all, g.Obstacle)
	}
	slices.SortFunc(all, func(a, b Obstacle) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Message, b.Message))
	})
	return all
}
