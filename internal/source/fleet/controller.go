package fleet

import "gpufleet.dev/gpufleet/internal/text/values"

// Controller says how gpufleet controller runs in the cluster.
type Controller struct {
	values.Source
}
