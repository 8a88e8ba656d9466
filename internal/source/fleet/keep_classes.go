package fleet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// aliasSuffix ends the name of an alias. A DeviceClass has only one resource name, so when that name changes,
// an alias (a DeviceClass with the same selectors) keeps the old name for the workloads that request it.
var aliasSuffix = regexp.MustCompile(`-was-[0-9a-f]{8}$`)

func aliasOf(class site.DeviceClass) site.DeviceClass {
	digest := sha256.Sum256([]byte(class.Resource.Value))
	class.Name = fmt.Sprintf("%s-was-%x", class.Name, digest[:4])
	return class
}

// aliasedClass returns the name of the class that this one is an alias of, or "" if it is not an alias.
func aliasedClass(class site.DeviceClass) string {
	if !aliasSuffix.MatchString(class.Name) {
		return ""
	}
	return aliasSuffix.ReplaceAllString(class.Name, "")
}

// addClass keeps a DeviceClass if gpufleet created it. The list stays sorted, so
// that a render does not depend on the order in which the classes were found.
func (k *Keep) addClass(class site.DeviceClass) {
	i, found := slices.BinarySearchFunc(k.classes, class, compareClasses)
	if class.Ours && !found {
		k.classes = slices.Insert(k.classes, i, class)
	}
}

func compareClasses(a, b site.DeviceClass) int {
	return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Resource.Value, b.Resource.Value))
}

// OnlyRequested keeps a class's former resource name only while a workload in the
// cluster requests it. If the cluster's pods are unknown, every name is kept.
func (k *Keep) OnlyRequested(s *site.Site) {
	if s.HasAll(site.KindPod) {
		k.unrequested = func(resource string) bool { return s.Cluster.Requester(resource) == "" }
	}
}

// keptClasses returns the old DeviceClasses to render in addition to the fleet's own.
func (c *Cluster) keptClasses(keep Keep) []site.DeviceClass {
	names := map[string]bool{}
	resources := map[string]bool{}
	for _, k := range c.Classes {
		if k.ThroughDRA() {
			names[k.Name] = true
			resources[k.ResourceName()] = true
		}
	}
	var kept []site.DeviceClass
	for _, old := range keep.classes {
		if names[old.Name] && aliasedClass(old) == "" {
			old = aliasOf(old)
		}
		if resources[old.Resource.Value] {
			old.Resource.Value = "" // The API server would accept both classes, and the scheduler would pick one.
		}
		resource := old.Resource.Value
		unused := resource == "" || keep.unrequested != nil && keep.unrequested(resource)
		if names[old.Name] || aliasedClass(old) != "" && unused {
			continue
		}
		names[old.Name] = true
		resources[resource] = true
		kept = append(kept, old)
	}
	slices.SortFunc(kept, compareClasses)
	return kept
}
