package site

import "gpufleet.dev/gpufleet/internal/text/diag"

// A Sighting is a release of one of NVIDIA's charts that is not judged. Its Note says where it is, and why not.
type Sighting struct {
	// Chart is empty if it is not known which chart it is.
	Chart Chart
	diag.Note
}
