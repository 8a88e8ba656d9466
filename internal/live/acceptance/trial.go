package acceptance

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/trust/accept"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// A trial runs Jobs, one at a time.
type trial struct {
	cluster *engine.Cluster
	// seen is the cluster as it was last read.
	seen       *site.Site
	progress   Progress
	pullSecret *corev1.Secret
	// scratch is nil until a Job needs it.
	scratch *scratchSpace
	jobs    int
}

func (t *trial) try(ctx context.Context, p accept.Probe) (evidence.Result, error) {
	if why := p.Obstacle(t.seen); why != "" {
		return p.Result(accept.NotTested(why)), nil
	}
	job, err := t.start(ctx, p)
	if err != nil {
		return evidence.Result{}, err
	}
	end, err := t.follow(ctx, p, job)
	if err != nil {
		return evidence.Result{}, err
	}
	result := p.Result(*end)
	if i := slices.IndexFunc(t.seen.Nodes, func(n *site.Node) bool { return slices.Contains(end.Nodes, n.Name) }); i >= 0 {
		node := t.seen.Nodes[i]
		result.Kubelet = node.Status.NodeInfo.KubeletVersion
		result.Driver = (&allocation.Node{Group: &site.Group{Labels: node.Labels}}).DriverVersion()
	}
	return result, job.Remove(ctx)
}

func (t *trial) start(ctx context.Context, p accept.Probe) (*scratchJob, error) {
	if t.scratch == nil {
		t.scratch = newScratch(t.cluster.Connection)
		t.progress.Opening(t.scratch.Name)
		if err := t.scratch.Open(ctx, t.pullSecret); err != nil {
			return nil, err
		}
	}
	t.jobs++
	t.progress.Starting(p)
	job, template := p.Job(fmt.Sprint("sample-", t.jobs), t.scratch.Name)
	return t.scratch.Start(ctx, job, template)
}

// follow waits for the Job to end. Another pod may have taken the last device since the cluster was read. So the
// cluster is read again when the scheduler first finds no node, and once more before that counts as a failure.
func (t *trial) follow(ctx context.Context, p accept.Probe, running *scratchJob) (*evidence.Observation, error) {
	attempt := accept.Attempt{Probe: p}
	deadline := time.Now().Add(p.Deadline)
	for reread := false; ; {
		late := time.Now().After(deadline)
		job, pod, err := running.Look(ctx)
		if err != nil {
			return nil, err
		}
		end := attempt.Observe(job, pod, late)
		if attempt.Unschedulable() && (!reread || end != nil) {
			if err := t.reread(ctx); err != nil {
				return nil, err
			}
			reread = true
			if why := p.Obstacle(t.seen); why != "" {
				return new(accept.NotTested(why)), nil
			}
		}
		if end != nil {
			return end, nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(scratchPoll):
		}
	}
}

func (t *trial) reread(ctx context.Context) error {
	inventory, err := t.cluster.Connection.Read(ctx)
	if err != nil {
		return err
	}
	in := &manifest.Input{}
	if err := in.AddLive(inventory.Objects, inventory.Kinds); err != nil {
		return err
	}
	_, t.seen = in.Sites(t.cluster.Name)
	return checkComplete(t.cluster, t.seen)
}

func (t *trial) close(ctx context.Context) error {
	if t.scratch == nil {
		return nil
	}
	warnings, err := t.scratch.Close(ctx)
	for _, warning := range warnings {
		t.progress.Warning(warning)
	}
	return err
}
