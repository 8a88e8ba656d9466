// Package snapshot defines the format in which gpufleet records a cluster: its objects,
// measurements of its cloud and its hosts, and a digest that detects truncation.
package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// The apiVersion and kind of a snapshot.
const (
	APIVersion = "gpufleet.dev/v1alpha1"
	Kind       = "Snapshot"
)

// readable lists gpufleet's own apiVersion, and those under which NVIDIA AI Cluster Runtime writes the same measurements.
var readable = []string{APIVersion, "aicr.run/v1", "aicr.run/v1alpha2", "aicr.nvidia.com/v1alpha1"}

// ErrForeign marks a document of kind Snapshot whose apiVersion belongs to another project.
var ErrForeign = errors.New("not a gpufleet or AICR snapshot")

// CheckVersion returns nil if a snapshot of that apiVersion can be read.
func CheckVersion(apiVersion string) error {
	group, _, _ := strings.Cut(apiVersion, "/")
	switch {
	case slices.Contains(readable, apiVersion):
		return nil
	case apiVersion == "":
		return fmt.Errorf("the snapshot has no apiVersion; this release writes %s", APIVersion)
	case slices.ContainsFunc(readable, func(v string) bool { return strings.HasPrefix(v, group+"/") }):
		return fmt.Errorf("cannot read a snapshot of apiVersion %q: this release reads %s; upgrade gpufleet, or take the snapshot again",
			apiVersion, strings.Join(readable, ", "))
	}
	return fmt.Errorf("apiVersion %q is %w", apiVersion, ErrForeign)
}

// IsBare reports whether a document is a snapshot's measurements without its header, as in AICR's own tests.
func IsBare(doc *values.Value) bool {
	if doc.Get("apiVersion") != nil || doc.Get("kind") != nil || doc.Get(keyObjects) != nil {
		return false
	}
	return slices.ContainsFunc(doc.Get("measurements").Items(), func(m *values.Value) bool {
		return m.Get("type").IsSet() && m.Get("subtypes").IsSet()
	})
}
