package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/live/daemon"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// A Config is what a server takes from files. Any part of it can be nil.
type Config struct {
	Fleet *fleet.Cluster
	// Fit is the evaluator of a dump, which is then used instead of the live cluster.
	Fit *fit.Cluster
	// Cloud are the node pools that the clouds' files describe.
	Cloud snapshot.Measurements
	Rules *osmo.Config
	// Pool is the OSMO pool whose rules apply to pods.
	Pool *osmo.Pool
}

// A ConfigRequest names the files of a Config.
type ConfigRequest struct {
	// Paths are a fleet, a dump, both or neither.
	Paths   []string
	Cluster string
	Set     []string
	Cloud   cloud.Files
	// Rules are files that take the place of the fleet's gpu.admission.
	Rules []string
	Pool  string
}

// Load reads the files. It refuses rules that have any error, and a fleet with a finding that invalidates it.
func (r ConfigRequest) Load(ctx context.Context) (*Config, error) {
	cloud, err := r.Cloud.Read(ctx)
	if err != nil {
		return nil, err
	}
	config := &Config{Cloud: cloud}
	err = config.readCluster(ctx, r)
	if err == nil && len(r.Rules) > 0 {
		config.Rules, err = osmo.Load(r.Rules...)
	}
	switch {
	case err != nil:
		return nil, err
	case config.Rules == nil && r.Pool != "":
		return nil, errors.New("--pool names a pool of the admission rules, and there are none")
	case config.Rules == nil:
		return config, nil
	case config.Rules.Err() != nil:
		return nil, config.Rules.Err()
	}
	config.Pool, err = config.Rules.Pool(r.Pool)
	if err != nil {
		return nil, fmt.Errorf("--pool: %w", err)
	}
	return config, nil
}

func (config *Config) readCluster(ctx context.Context, r ConfigRequest) error {
	if len(r.Paths) == 0 {
		if r.Cluster != "" || len(r.Set) > 0 {
			return errors.New("--cluster and --set are about a fleet, and none is given")
		}
		return nil
	}
	if slices.Contains(r.Paths, "-") {
		return errors.New("a server reads its input again when it changes, so it cannot take standard input")
	}
	result, err := engine.Load(ctx, engine.Request{Paths: r.Paths, Cluster: r.Cluster, Set: r.Set, Cloud: r.Cloud})
	if err != nil {
		return err
	}
	c, err := result.One()
	if err != nil {
		return err
	}
	if c.Fleet == nil && c.Observed == nil {
		return fmt.Errorf("%s is neither a fleet nor a dump of a cluster", diag.List(r.Paths))
	}
	config.Fleet = c.Fleet
	if c.Fleet != nil {
		if i := slices.IndexFunc(c.Findings, check.InvalidatesFleet); i >= 0 {
			return diag.Errorf(c.Findings[i].Pos, "%s; gpufleet check lists every finding", c.Findings[i].Message)
		}
		config.Rules = c.Fleet.Spec.Admission.Config()
	}
	if c.Observed != nil {
		config.Fit = beforeOrAfter(c.Result)
	}
	return nil
}

// Files returns the files that a Config depends on, including those that would count if they existed. last may be nil.
func (r ConfigRequest) Files(last *Config) []string {
	if last == nil {
		last = &Config{}
	}
	return slices.Concat(r.Rules, r.Cloud.Paths(), daemon.InputFiles(r.Paths, last.Fleet))
}
