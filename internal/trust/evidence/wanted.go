package evidence

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// WantedFrom identifies the chosen cluster of the fleet in dir. If none is chosen, recorded (the cluster that the
// evidence names) must be the fleet's only cluster. It returns nil if the fleet does not have that cluster.
func WantedFrom(dir, chosen, recorded string, sets []string) (*Wanted, error) {
	repo, err := fleet.Open(dir)
	switch {
	case err != nil:
		return nil, err
	case repo == nil:
		return nil, fmt.Errorf("%s is not a fleet: it has no fleet/<cluster>.yaml", dir)
	case chosen == "" && !slices.Contains(repo.Clusters(), recorded):
		return nil, nil
	case chosen == "" && len(repo.Clusters()) > 1:
		return nil, fmt.Errorf("%s has the clusters %s, and the evidence is of %s: name the one to verify with --cluster",
			dir, diag.List(repo.Clusters()), recorded)
	}
	c, err := repo.Cluster(cmp.Or(chosen, recorded), sets...)
	if err != nil {
		return nil, err
	}
	// A key that belongs under "gpu" and is misplaced would be missing from the digest.
	if len(c.Problems) > 0 {
		return nil, diag.Errorf(c.Problems[0].Pos, "%s; gpufleet check reports all that is wrong with the fleet", c.Problems[0].Message)
	}
	return &Wanted{Configuration: ConfigurationOf(c), ClusterUID: c.UID, Fence: c.FenceName()}, nil
}
