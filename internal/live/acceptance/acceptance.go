// Package acceptance runs the command accept: it checks a live cluster, and runs a CUDA Job on each class of device.
package acceptance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/trust/accept"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// An Acceptance is a live cluster that has been checked, with the Jobs still to run.
type Acceptance struct {
	// Record has the checks, and gains a result for each probe.
	Record *evidence.Record

	cluster    *engine.Cluster
	probes     []accept.Probe
	pullSecret *corev1.Secret
	// differs is set if the cluster does not match the fleet.
	differs bool
}

// Check checks a cluster that was read live against its fleet, against what was reviewed, and against a
// baseline unless that is nil. It writes nothing.
func Check(ctx context.Context, c *engine.Cluster, options accept.Options, review Review, baseline *accept.State) (*Acceptance, error) {
	observed := c.Observed.Site
	if err := checkComplete(c, observed); err != nil {
		return nil, err
	}
	probes, err := accept.Probes(c.Fleet, observed, options)
	if err != nil {
		return nil, err
	}
	if len(probes) == 0 {
		return nil, fmt.Errorf("cluster %s offers no class, so there is nothing to accept", c.Name)
	}
	pullSecret, err := options.Credentials.Secret(probes)
	if err != nil {
		return nil, err
	}
	plan, err := c.Plan(plan.Options{})
	if err != nil {
		return nil, err
	}
	namespaces := accept.Namespaces(observed)
	if baseline != nil {
		namespaces = accept.Namespaces(baseline.Site)
	}
	identities, err := c.Connection.Identities(ctx, namespaces)
	if err != nil {
		return nil, err
	}
	reviewed, err := review.checks(ctx, c)
	if err != nil {
		return nil, err
	}
	subject := accept.Subject{Fleet: c.Fleet, Observed: c.Observed, Proposed: c.Proposed, Findings: c.Findings, Plan: plan, Identities: identities}
	record := &evidence.Record{
		Format: evidence.Format, Configuration: evidence.ConfigurationOf(c.Fleet), ClusterUID: observed.Cluster.UID,
		Versions: accept.Versions(observed), Ignored: slices.Compact(slices.Sorted(slices.Values(c.Ignore))),
		Checks: append(subject.Checks(), reviewed...),
	}
	a := &Acceptance{Record: record, cluster: c, probes: probes, pullSecret: pullSecret, differs: record.Conclude() == evidence.SomeFailed}
	if baseline != nil {
		record.Checks = append(record.Checks, accept.State{Site: observed, Identities: identities}.CompareWith(*baseline)...)
	}
	return a, nil
}

// checkComplete fails unless every kind that accept needs was listed. Otherwise a busy device could
// look free, and a problem could go unseen.
func checkComplete(c *engine.Cluster, s *site.Site) error {
	kinds := []string{accept.KindNamespace, site.KindNode, site.KindPod, site.KindDaemonSet, site.KindConfigMap, site.KindClusterPolicy}
	if slices.ContainsFunc(c.Fleet.Pools, func(p *fleet.Pool) bool { return p.Advertiser == site.DRA }) {
		kinds = append(kinds, site.KindDeviceClass, site.KindResourceSlice, "ResourceClaim")
	}
	if unread := slices.DeleteFunc(kinds, s.HasAll); len(unread) > 0 {
		return fmt.Errorf("accept could not read every %s; deploy/rbac.yaml and deploy/accept.yaml grant what it needs", strings.Join(unread, ", "))
	}
	return nil
}

// Progress has the callbacks through which Run reports what it is doing.
type Progress struct {
	// Opening is given the name of the namespace and the PriorityClass.
	Opening  func(name string)
	Starting func(accept.Probe)
	Warning  func(string)
}

// Run tries each probe in turn, and removes the objects that it created, even if ctx has ended. The Record is finished
// if it has an Outcome, which it keeps if only the removal fails.
func (a *Acceptance) Run(ctx context.Context, progress Progress) error {
	t := &trial{cluster: a.cluster, seen: a.cluster.Observed.Site, progress: progress, pullSecret: a.pullSecret}
	var err error
	for _, p := range a.probes {
		result := p.Result(accept.NotTested("the cluster is not as the fleet says"))
		if !a.differs {
			result, err = t.try(ctx, p)
			if err != nil {
				break
			}
		}
		a.Record.Results = append(a.Record.Results, result)
	}
	if err == nil {
		a.Record.Time = time.Now().UTC().Truncate(time.Second)
		a.Record.Outcome = a.Record.Conclude()
	} else if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return errors.Join(err, t.close(ctx))
}
