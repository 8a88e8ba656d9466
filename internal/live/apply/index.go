package apply

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// byNode indexes objects by their node. It identifies an object by name and not by UID, because after a broken watch a
// new object of the same name on another node arrives as an update of the old one.
type byNode[T metav1.Object] struct {
	nodeOf  map[types.NamespacedName]string
	objects map[string][]T
}

func newByNode[T metav1.Object]() byNode[T] {
	return byNode[T]{map[types.NamespacedName]string{}, map[string][]T{}}
}

// put adds an object that is not in the index yet.
func (b byNode[T]) put(o T, node string) {
	b.nodeOf[nameOf(o)] = node
	b.objects[node] = append(b.objects[node], o)
}

// remove deletes the object with o's name, and returns the node that it was on, or "".
func (b byNode[T]) remove(o T) string {
	node, had := b.nodeOf[nameOf(o)]
	if had {
		delete(b.nodeOf, nameOf(o))
		b.objects[node] = slices.DeleteFunc(b.objects[node], func(other T) bool { return nameOf(other) == nameOf(o) })
	}
	return node
}

// get returns the indexed object with o's name, or the zero value.
func (b byNode[T]) get(o T) (found T) {
	node, has := b.nodeOf[nameOf(o)]
	if !has {
		return found
	}
	objects := b.objects[node]
	return objects[slices.IndexFunc(objects, func(other T) bool { return nameOf(other) == nameOf(o) })]
}

func (b byNode[T]) on(node string) []T { return slices.Clone(b.objects[node]) }
