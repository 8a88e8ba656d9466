package collect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
)

const agentPoll = 500 * time.Millisecond

// wait returns when every Job has reported or failed, or the time is up.
func (r *agentRun) wait(ctx context.Context) ([]AgentReport, error) {
	for deadline := time.Now().Add(r.Timeout); ; {
		reports, err := r.look(ctx, time.Now().After(deadline))
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil || !slices.ContainsFunc(reports, func(a AgentReport) bool { return a.Snapshot == "" && a.Failure == "" }) {
			return reports, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(agentPoll):
		}
	}
}

// look returns the reports so far. It reads the pods before the results, so that the result of a pod that has ended is final.
func (r *agentRun) look(ctx context.Context, late bool) ([]AgentReport, error) {
	var running corev1.PodList
	var results corev1.ConfigMapList
	if err := r.list(ctx, kube.Pods, &running); err != nil {
		return nil, err
	}
	if err := r.list(ctx, kube.ConfigMaps, &results); err != nil {
		return nil, err
	}
	onNode := map[string]*corev1.Pod{}
	written := map[string]string{}
	for i, p := range running.Items {
		onNode[p.Spec.NodeName] = &running.Items[i]
	}
	for i, c := range results.Items {
		written[c.Name] = kube.SnapshotIn(&results.Items[i])
	}
	reports := make([]AgentReport, len(r.Nodes))
	for i, node := range r.Nodes {
		reports[i] = AgentReport{Node: node, Snapshot: written[r.nameFor(i)]}
		if reports[i].Snapshot != "" {
			continue
		}
		if state, final := r.stateOf(onNode[node]); final {
			reports[i].Failure = state
		} else if late {
			reports[i].Failure = fmt.Sprintf("after %v, %s", r.Timeout, state)
		}
	}
	return reports, nil
}

func (r *agentRun) list(ctx context.Context, k kube.Kind, into runtime.Object) error {
	err := kube.Retry(func() error {
		return r.cluster.Core().Get().Namespace(r.Namespace).Resource(k.Resource).Param("labelSelector", r.selector().LabelSelector).
			Timeout(kube.RequestTimeout).Do(ctx).Into(into)
	})
	if err != nil {
		return fmt.Errorf("listing the agent's %s: %w", k.Resource, err)
	}
	return nil
}

// stateOf says why a pod has not reported. final is set if waiting longer will not help.
func (r *agentRun) stateOf(p *corev1.Pod) (state string, final bool) {
	if p == nil {
		return fmt.Sprintf("its Job has created no pod; namespace %s must allow hostPath volumes", r.Namespace), false
	}
	reason := p.Status.Reason
	message := p.Status.Message
	for _, c := range p.Status.ContainerStatuses {
		if s := c.State.Waiting; s != nil {
			reason = s.Reason
			message = s.Message
		} else if s := c.State.Terminated; s != nil {
			reason = s.Reason
			message = s.Message
		}
	}
	final = site.Finished(p) ||
		slices.Contains([]string{"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}, reason)
	state = fmt.Sprintf("its pod is %s", p.Status.Phase)
	if detail := cmp.Or(strings.TrimSpace(message), reason); detail != "" {
		state += ": " + detail
	}
	return state, final
}
