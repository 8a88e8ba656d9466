package apply

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// maxReturns is how many times a controller may put new pods on a node that is being drained.
const maxReturns = 2

// arrivals detects a controller whose pods tolerate the cordon and return to the node after each
// eviction. Such a drain would never end.
type arrivals struct {
	known sets.Set[types.UID]
	// rounds counts, for each controller, the rounds of evictions that found new pods of that controller.
	rounds map[string]int
}

func newArrivals() *arrivals {
	return &arrivals{known: sets.New[types.UID](), rounds: map[string]int{}}
}

// note records the pods of one round of evictions, and fails once a controller's pods have returned too often.
func (a *arrivals) note(pods []*corev1.Pod) error {
	controllers := sets.New[string]()
	for _, p := range pods {
		if owner := metav1.GetControllerOfNoCopy(p); owner != nil && !a.known.Has(p.UID) {
			controllers.Insert(fmt.Sprintf("%s %s/%s", owner.Kind, p.Namespace, owner.Name))
		}
		a.known.Insert(p.UID)
	}
	for _, controller := range sets.List(controllers) {
		a.rounds[controller]++
		if a.rounds[controller] > 1+maxReturns {
			return &fatalError{"the pods of " + controller + " keep coming back past the cordon: restrict their tolerations, " +
				"or pass --evict gpu if they use no GPU"}
		}
	}
	return nil
}
