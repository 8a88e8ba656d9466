package kube

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// Snapshot converts the inventory to a snapshot that is safe to give to others. It changes the inventory's objects in place.
func (in *Inventory) Snapshot() (*snapshot.Snapshot, error) {
	s := &snapshot.Snapshot{Kinds: slices.Sorted(slices.Values(in.Kinds)), Objects: in.Objects}
	if in.Version != "" {
		s.Measurements = snapshot.Server(in.Version)
	}
	for _, k := range slices.Concat(inventoryKinds, []Kind{ConfigMaps}) {
		if !slices.Contains(in.Kinds, k.Name) {
			s.Unknown = append(s.Unknown, k.Name)
		}
	}
	for _, k := range listedCustomKinds {
		if !slices.Contains(in.Kinds, k.Name()) {
			s.Unknown = append(s.Unknown, k.Name())
		}
	}
	slices.Sort(s.Unknown)
	entries := valuesEntries(in.Objects)
	for i, object := range s.Objects {
		kept, err := record(object, entries)
		if err != nil {
			return nil, fmt.Errorf("recording a %s: %w", object.GetObjectKind().GroupVersionKind().Kind, err)
		}
		s.Objects[i] = kept
	}
	return s, nil
}

var advertiserContainer = regexp.MustCompile(`nvidia|device-plugin|dra-driver|config-manager|^(gpus|compute-domains) `)

// isSidecar reports whether a container in an advertiser's pod is a third party's, such as a log shipper.
func isSidecar(c corev1.Container, spec *corev1.PodSpec) bool {
	return len(spec.Containers) > 0 && c.Image != spec.Containers[0].Image && !advertiserContainer.MatchString(c.Name+" "+c.Image)
}
