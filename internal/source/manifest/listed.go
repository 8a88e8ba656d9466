package manifest

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// addKinds records the kinds that one more list has. onlyIn is as in site.Cluster.
func (o *objects) addKinds(listed map[string]bool, onlyIn map[string][]string) {
	c := &o.cluster
	if c.Kinds == nil {
		c.Kinds = map[string]bool{}
	}
	if c.OnlyIn == nil {
		c.OnlyIn = map[string][]string{}
	}
	for kind := range listed {
		wasWhole := c.Kinds[kind] && c.OnlyIn[kind] == nil
		if wasWhole || onlyIn[kind] == nil {
			delete(c.OnlyIn, kind)
		} else {
			c.OnlyIn[kind] = sets.List(sets.New(slices.Concat(c.OnlyIn[kind], onlyIn[kind])...))
		}
	}
	maps.Copy(c.Kinds, listed)
}

// onlyIn returns the namespace for each kind of a list whose items have only one, and otherwise nil.
func (o *objects) onlyIn() map[string][]string {
	namespaces := sets.New[string]()
	for _, pod := range o.cluster.Pods {
		namespaces.Insert(pod.Namespace)
	}
	for _, ds := range o.cluster.DaemonSets {
		namespaces.Insert(ds.Namespace)
	}
	for i := range o.cluster.Workloads {
		namespaces.Insert(o.cluster.Workloads[i].Namespace)
	}
	for _, claim := range o.cluster.Claims {
		namespaces.Insert(claim.Namespace)
	}
	for _, claim := range o.cluster.VolumeClaims {
		namespaces.Insert(claim.Namespace)
	}
	for _, object := range o.custom {
		namespaces.Insert(object.Namespace())
	}
	namespaces.Delete("")
	if namespaces.Len() != 1 {
		return nil
	}
	onlyIn := map[string][]string{}
	for kind := range o.kinds {
		onlyIn[kind] = namespaces.UnsortedList()
	}
	return onlyIn
}

// KindsOfAllNamespaces returns the CompleteKinds, without the custom ones that may be listed for some namespaces only.
func (in *Input) KindsOfAllNamespaces() []string {
	kinds := sets.KeySet(in.dump.cluster.Kinds)
	for _, object := range in.dump.custom {
		if name := object.Kind.Name(); object.Namespace() != "" && in.dump.cluster.OnlyIn[name] != nil {
			kinds.Delete(name)
		}
	}
	return sets.List(kinds)
}
