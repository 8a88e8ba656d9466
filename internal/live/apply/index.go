package apply

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// byNode files objects under their node. It goes by name, because a watch that
// was broken reports a namesake on another node as a change to the same object.
type byNode[T metav1.Object] struct {
	nodeOf  map[types.NamespacedName]string
	objects map[string][]T
}

func newByNode[T metav1.Object]() byNode[T] {
	return byNode[T]{map[types.NamespacedName]string{}, map[string][]T{}}
}

// put files an object that is not there yet, and returns its node.
func (b byNode[T]) put(o T, node string) string {
	b.nodeOf[nameOf(o)] = node
	b.objects[node] = append(b.objects[node], o)
	return node
}

// remove returns the node that the object of that name was on, if any.
func (b byNode[T]) remove(o T) string {
	node, had := b.nodeOf[nameOf(o)]
	if had {
		delete(b.nodeOf, nameOf(o))
		b.objects[node] = slices.DeleteFunc(b.objects[node], func(other T) bool { return nameOf(other) == nameOf(o) })
	}
	return node
}

// namesake returns the object of that name, or the zero value.
func (b byNode[T]) namesake(o T) (found T) {
	node, has := b.nodeOf[nameOf(o)]
	if !has {
		return found
	}
	objects := b.objects[node]
	return objects[slices.IndexFunc(objects, func(other T) bool { return nameOf(other) == nameOf(o) })]
}

func (b byNode[T]) on(node string) []T { return slices.Clone(b.objects[node]) }
