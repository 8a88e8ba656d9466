package collect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// An AgentRequest asks for measurements of the GPU nodes' hosts, each taken by a Job.
type AgentRequest struct {
	Namespace, Image string
	Timeout          time.Duration
	// Sample reads one node of each pool.
	Sample bool
	// Starting is called with the nodes before their Jobs are created.
	Starting func(nodes []string)
}

// run collects the hosts' measurements. A node that does not report gets a warning, which becomes an error only if none reports.
func (a *AgentRequest) run(ctx context.Context, cluster *kube.Cluster, s *snapshot.Snapshot) (hosts snapshot.Measurements, warnings []string, err error) {
	nodes, failures, err := a.choose(s)
	if err != nil {
		return nil, nil, err
	}
	var reports []AgentReport
	if len(nodes) > 0 {
		a.Starting(nodes)
		task := progress.Begin(ctx, "waiting for their Jobs")
		reports, err = RunAgent(ctx, cluster, Agent{Namespace: a.Namespace, Image: a.Image, Timeout: a.Timeout, Nodes: nodes})
		task.End()
		if err != nil {
			return nil, nil, err
		}
	}
	for _, report := range reports {
		if host, err := readReport(report); err != nil {
			failures[err.Error()] = append(failures[err.Error()], report.Node)
		} else {
			hosts = hosts.With(host.Measurements())
		}
	}
	for _, why := range slices.Sorted(maps.Keys(failures)) {
		warnings = append(warnings, fmt.Sprintf("the host of %s is unknown: %s", diag.List(failures[why]), why))
	}
	if hosts == nil {
		err = errors.New("the agent read no host")
	}
	return hosts, warnings, err
}

// choose returns the nodes to read, and the nodes that cannot be read, grouped by reason.
func (a *AgentRequest) choose(s *snapshot.Snapshot) (nodes []string, failures map[string][]string, err error) {
	in := &manifest.Input{}
	if err := in.AddLive(s.Objects, s.Kinds); err != nil {
		return nil, nil, err
	}
	_, cluster := in.Sites("")
	gpuNodes := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n *site.Node) bool { return !n.HasGPU() })
	if len(gpuNodes) == 0 {
		return nil, nil, errors.New("--agent runs on GPU nodes, and no node that could be read shows a GPU")
	}
	sampled := map[string]bool{}
	for _, n := range gpuNodes {
		if rollout.Ready(n.Node) && !sampled[poolOf(n)] {
			nodes = append(nodes, n.Name)
			sampled[poolOf(n)] = a.Sample
		}
	}
	failures = map[string][]string{}
	for _, n := range gpuNodes {
		if !rollout.Ready(n.Node) && !sampled[poolOf(n)] {
			const why = "the node is not Ready"
			failures[why] = append(failures[why], n.Name)
		}
	}
	return nodes, failures, nil
}

// poolOf returns a node's gpufleet pool, or else its cloud node group. Nodes that have neither are
// grouped by GPU product, OS image and kernel.
func poolOf(n *site.Node) string {
	if pool := n.Labels[site.LabelPool]; pool != "" {
		return site.LabelPool + "=" + pool
	}
	if key, group := autoscaler.NodeGroup(n.Labels); key != "" {
		return key + "=" + group
	}
	return strings.Join([]string{n.Labels[site.LabelGPUProduct], n.Status.NodeInfo.OSImage, n.Status.NodeInfo.KernelVersion}, "\n")
}

// readReport returns only the node's own measurements, whatever else its Job wrote.
func readReport(report AgentReport) (snapshot.Host, error) {
	if report.Failure != "" {
		return snapshot.Host{}, errors.New(report.Failure)
	}
	in := &manifest.Input{}
	if err := loader.ReadDocuments(in, "its report", strings.NewReader(report.Snapshot)); err != nil {
		return snapshot.Host{}, err
	}
	for _, host := range in.Measurements.Hosts() {
		if host.Node == report.Node {
			return host, nil
		}
	}
	return snapshot.Host{}, errors.New("its report has no measurements of it")
}
