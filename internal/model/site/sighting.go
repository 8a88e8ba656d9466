package site

import (
	"cmp"
	"fmt"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Sighting is a release of one of NVIDIA's charts that is not judged. Its Note says where it is, and why not.
type Sighting struct {
	// Chart is empty if it is not known which chart it is.
	Chart Chart
	diag.Note
	// Deployed is set if the release is or may be deployed, and was not understood. Otherwise it is a leftover, or turned off.
	Deployed bool
	// Cluster is the one that its tool names, or else the directory of its root. It is empty if it has no root.
	Cluster string
}

func (s Sighting) String() string { return fmt.Sprintf("%s: %s: %s", s.Pos, s.Subject(), s.Message) }

// Subject returns the chart's name, or other words if that is not known.
func (s Sighting) Subject() string { return cmp.Or(string(s.Chart), "GPU set-up") }
