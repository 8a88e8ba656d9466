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

// A DeviceClass has one resource name. When a class gets another, a stand-in
// with the same selectors keeps the old name for the workloads that ask for it.
var standInSuffix = regexp.MustCompile(`-was-[0-9a-f]{8}$`)

func standInFor(class site.DeviceClass) site.DeviceClass {
	digest := sha256.Sum256([]byte(class.Resource.Value))
	class.Name = fmt.Sprintf("%s-was-%x", class.Name, digest[:4])
	return class
}

// standsInFor returns the name of the class whose former resource this one keeps, or "".
func standsInFor(class site.DeviceClass) string {
	if !standInSuffix.MatchString(class.Name) {
		return ""
	}
	return standInSuffix.ReplaceAllString(class.Name, "")
}

// addClass keeps the classes sorted, so that a render does not depend on where each was learnt of.
func (k *Keep) addClass(class site.DeviceClass) {
	i, found := slices.BinarySearchFunc(k.classes, class, compareClasses)
	if class.Ours && !found {
		k.classes = slices.Insert(k.classes, i, class)
	}
}

func compareClasses(a, b site.DeviceClass) int {
	return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Resource.Value, b.Resource.Value))
}

// OnlyRequested keeps a class's former resource name only while a workload of
// the cluster asks for it. A cluster whose pods are unknown shows no name to be unused.
func (k *Keep) OnlyRequested(s *site.Site) {
	if s.HasAll(site.KindPod) {
		k.unrequested = func(resource string) bool { return s.Cluster.Requester(resource) == "" }
	}
}

// keptClasses returns the DeviceClasses that stand beside the fleet's own.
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
		if names[old.Name] && standsInFor(old) == "" {
			old = standInFor(old)
		}
		if resources[old.Resource.Value] {
			old.Resource.Value = "" // The API server would take both classes, and the scheduler pick one.
		}
		resource := old.Resource.Value
		useless := resource == "" || keep.unrequested != nil && keep.unrequested(resource)
		if names[old.Name] || standsInFor(old) != "" && useless {
			continue
		}
		names[old.Name] = true
		resources[resource] = true
		kept = append(kept, old)
	}
	slices.SortFunc(kept, compareClasses)
	return kept
}
