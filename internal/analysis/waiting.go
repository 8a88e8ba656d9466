package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// FitNow is Fit, and also says why each workload waits that does. If pods are named, as namespace/name,
// it reports on them in place of the dump's workloads.
func (r *Result) FitNow(pods []string) (fit.Report, error) {
	report, err := r.explainWaiting(pods)
	if r.Observed == nil || r.Observed == r.Proposed {
		return report, err
	}
	for _, w := range report.Workloads {
		lacksOnlyNode := w.Now != nil && len(w.Now.Remedy) == 0 && len(w.Now.Reasons) == 1 && w.Now.Reasons[0].Cause == fit.NoNode
		if lacksOnlyNode && w.Fits && w.Nodes > 0 {
			w.Now.Remedy = []fit.Step{{Action: fit.Apply, Message: "roll out the given change, after which it suits " + diag.Count(w.Nodes, "node")}}
		}
	}
	return report, err
}

func (r *Result) explainWaiting(pods []string) (fit.Report, error) {
	submitted := r.Proposed.Site.Submitted
	submits := len(submitted)+len(r.use.Workflows) > 0
	named, err := r.findPods(pods)
	if err != nil {
		return fit.Report{}, err
	}
	var report fit.Report
	if submits || len(named) == 0 {
		report, err = r.Fit()
		if err != nil {
			return report, err
		}
	}
	isStored := func(w site.Workload) bool { return w.Admitted }
	if r.Observed == nil && len(named) == 0 && !slices.ContainsFunc(submitted, isStored) {
		return report, nil
	}
	present := fit.NewPresent(cmp.Or(r.Observed, r.Proposed))
	if submits {
		present.Explain(submitted, report.Workloads, false)
	} else if len(named) == 0 {
		present.Explain(r.Documents.Running(), report.Workloads, true)
	}
	if len(named) == 0 {
		return report, nil
	}
	if s := r.Proposed.Site; len(s.Nodes) == 0 && s.Fleet == nil && !s.HasAll(site.KindNode) {
		return report, fmt.Errorf("no nodes are given to evaluate %s against: add a dump that has the nodes, or --live", diag.List(pods))
	}
	results := fit.New(r.Proposed).EvaluatePods(named)
	for i, pod := range named {
		results[i].Pos = r.Documents.PodPos(pod)
		results[i].Now = present.OfPod(pod, results[i].Verdict)
	}
	report.Workloads = append(results, report.Workloads...)
	return report, nil
}

func (r *Result) findPods(names []string) ([]*corev1.Pod, error) {
	all := r.Proposed.Site.Cluster.Pods
	var found []*corev1.Pod
	for _, name := range names {
		i := slices.IndexFunc(all, func(p *corev1.Pod) bool { return rollout.PodName(p) == name })
		if i < 0 {
			return nil, fmt.Errorf("--pod %s: %s", name, whyNoPod(r.Proposed.Site, name))
		}
		if !slices.Contains(found, all[i]) {
			found = append(found, all[i])
		}
	}
	return found, nil
}

func whyNoPod(s *site.Site, name string) string {
	c := &s.Cluster
	switch {
	case c.Live && !s.HasAll(site.KindPod):
		return "the cluster's pods could not be listed: grant list on pods, as deploy/rbac.yaml does"
	case len(c.Pods) == 0 && s.HasAll(site.KindPod):
		return "the cluster has no such pod"
	case len(c.Pods) == 0:
		return "the input lists no pods: add the output of kubectl get pods -A -o json, or use --live"
	}
	namespace, short, _ := strings.Cut(name, "/")
	if listed := c.OnlyIn[site.KindPod]; listed != nil && !slices.Contains(listed, namespace) && !slices.ContainsFunc(c.Pods, func(p *corev1.Pod) bool { return p.Name == short }) {
		return "the dump has only the pods of " + diag.List(listed) + ": use kubectl get pods -A"
	}
	names := make([]string, len(c.Pods))
	var namesakes []string
	for i, p := range c.Pods {
		names[i] = rollout.PodName(p)
		if p.Name == short || p.Namespace == namespace && strings.HasPrefix(p.Name, short+"-") {
			namesakes = append(namesakes, names[i])
		}
	}
	if len(namesakes) > 0 {
		names = namesakes
	}
	slices.Sort(names)
	nearest, typo := diag.Nearest(name, names)
	for _, ds := range c.DaemonSets {
		if ds.Namespace == namespace && strings.HasPrefix(short, ds.Name+"-") && !typo {
			return "there is no such pod in the input. A live read and a snapshot omit the pods of DaemonSets that do not concern GPUs"
		}
	}
	return "there is no such pod; the nearest is " + nearest
}
