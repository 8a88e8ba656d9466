// Package snapshot holds the format in which a cluster is recorded, and takes readings
// in that format from what the clouds' command lines print and from a host's files.
package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// What a snapshot says that it is.
const (
	APIVersion = "gpufleet.dev/v1alpha1"
	Kind       = "Snapshot"
)

// readable are our version, and those under which NVIDIA AI Cluster Runtime writes the same measurements.
var readable = []string{APIVersion, "aicr.run/v1", "aicr.run/v1alpha2", "aicr.nvidia.com/v1alpha1"}

// ErrForeign marks the apiVersion of another project that has a kind Snapshot.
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
