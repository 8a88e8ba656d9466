package collect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"

	"gpufleet.dev/gpufleet/internal/kube"
)

// An Agent runs "gpufleet snapshot --host" as a Job on each of some nodes.
type Agent struct {
	Namespace, Image string
	// Timeout is how long the Jobs have, once all have been created.
	Timeout time.Duration
	// Nodes must not be empty.
	Nodes []string
}

// An AgentReport is the result of one node's Job.
type AgentReport struct {
	Node string
	// Either there is a Snapshot, or Failure says why not.
	Snapshot, Failure string
}

// An agentRun labels every object that it creates with its own random name, so it never reads another run's results.
type agentRun struct {
	Agent
	cluster *kube.Cluster
	name    string
	account metav1.OwnerReference
}

// RunAgent returns a report for each node. Before it returns it removes every object that it created, even if ctx has ended.
func RunAgent(ctx context.Context, c *kube.Cluster, a Agent) (reports []AgentReport, err error) {
	r := &agentRun{Agent: a, cluster: c, name: "gpufleet-agent-" + rand.String(8)}
	r.account, err = r.create(ctx, agentAccounts, &corev1.ServiceAccount{ObjectMeta: r.meta(r.name)})
	if err != nil && !kube.Transient(err) {
		return nil, err // The request was refused, so there is nothing to remove.
	}
	if err == nil {
		err = r.start(ctx)
	}
	if err == nil {
		reports, err = r.wait(ctx)
	}
	return reports, errors.Join(err, r.remove(context.WithoutCancel(ctx)))
}

func (r *agentRun) start(ctx context.Context) error {
	if _, err := r.create(ctx, agentRoles, r.role()); err != nil {
		return err
	}
	if _, err := r.create(ctx, agentBindings, r.binding()); err != nil {
		return err
	}
	for i := range r.Nodes {
		if _, err := r.create(ctx, kube.ConfigMaps, r.result(i)); err != nil {
			return err
		}
		job, err := r.create(ctx, agentJobs, r.job(i))
		if err == nil && i == 0 {
			err = r.expireWith(ctx, job)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *agentRun) client(k kube.Kind) dynamic.ResourceInterface {
	return r.cluster.Custom.Resource(k.GroupVersionResource).Namespace(r.Namespace)
}

// create ignores the end of ctx once it has begun. Otherwise the object could appear after remove has looked for it.
func (r *agentRun) create(ctx context.Context, k kube.Kind, object runtime.Object) (metav1.OwnerReference, error) {
	if ctx.Err() != nil {
		return metav1.OwnerReference{}, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.RequestTimeout)
	defer cancel()
	object.GetObjectKind().SetGroupVersionKind(k.GroupVersion().WithKind(k.Name))
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return metav1.OwnerReference{}, err
	}
	created, err := r.client(k).Create(ctx, &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{})
	if err != nil {
		return metav1.OwnerReference{}, fmt.Errorf("creating the agent's %s in namespace %s: %w", k.Name, r.Namespace, err)
	}
	return metav1.OwnerReference{APIVersion: created.GetAPIVersion(), Kind: k.Name, Name: created.GetName(), UID: created.GetUID()}, nil
}

// expireWith makes a Job the owner of the ServiceAccount, and so of all that the account owns. Kubernetes then cleans
// up even if this process is killed.
func (r *agentRun) expireWith(ctx context.Context, job metav1.OwnerReference) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{job}}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	return kube.Retry(func() error {
		_, err := r.client(agentAccounts).Patch(ctx, r.name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func (r *agentRun) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: labelAgentRun + "=" + r.name}
}

// remove deletes by label, and so also finds an object whose creation was never confirmed.
func (r *agentRun) remove(ctx context.Context) error {
	var failure error
	for _, k := range []kube.Kind{agentJobs, agentBindings, agentRoles, kube.ConfigMaps, agentAccounts} {
		err := kube.Retry(func() error {
			ctx, cancel := context.WithTimeout(ctx, kube.PageTimeout)
			defer cancel()
			return r.client(k).DeleteCollection(ctx, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}, r.selector())
		})
		if err != nil && failure == nil {
			failure = fmt.Errorf("removing the agent's %s: %w; remove what is left with: kubectl -n %s delete job,rolebinding,role,configmap,serviceaccount -l %s",
				k.Resource, err, r.Namespace, r.selector().LabelSelector)
		}
	}
	return failure
}
