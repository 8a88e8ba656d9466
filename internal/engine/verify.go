package engine

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/evidence"
	"gpufleet.dev/gpufleet/internal/fleet"
)

// Configuration identifies a cluster of the fleet in dir: the chosen one, or else
// the one that some evidence names. It returns nil where the fleet lacks the latter.
func Configuration(dir, chosen, recorded string, sets []string) (*evidence.Configuration, error) {
	repo, err := fleet.Open(dir)
	switch {
	case err != nil:
		return nil, err
	case repo == nil:
		return nil, fmt.Errorf("%s is not a fleet: it has no fleet/<cluster>.yaml", dir)
	case chosen == "" && !slices.Contains(repo.Clusters(), recorded):
		return nil, nil
	}
	c, err := repo.Cluster(cmp.Or(chosen, recorded), sets...)
	if err != nil {
		return nil, err
	}
	// A key that was meant to stand under "gpu", and does not, is in no digest.
	if len(c.Problems) > 0 {
		return nil, diag.Errorf(c.Problems[0].Pos, "%s; gpufleet check reports all that is wrong with the fleet", c.Problems[0].Message)
	}
	return new(evidence.ConfigurationOf(c)), nil
}
