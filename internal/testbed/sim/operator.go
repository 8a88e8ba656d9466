package sim

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
)

// The operator turns the ClusterPolicy into DaemonSets and deploy labels.
type operator struct {
	sim  *Sim
	loop *loop
	// labelled is the tracked state of the nodes and the ClusterPolicy when the operator last labelled the nodes.
	labelled map[types.UID]string
	// runtimeClass is the name of the last RuntimeClass that the operator created, with the UID of its ClusterPolicy.
	runtimeClass string
}

func (o *operator) sync(ctx context.Context) error {
	policies := o.sim.caches.policies.all()
	if len(policies) == 0 {
		return o.prune(ctx, nil)
	}
	var p policy
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(policies[0].Object, &p); err != nil {
		return fmt.Errorf("reading the ClusterPolicy: %w", err)
	}
	errs := []error{o.labelNodes(ctx, &p), o.createDefaultMIGConfigs(ctx, &p), o.makeRuntimeClass(ctx, &p)}
	wanted, state := map[types.NamespacedName]bool{}, "ready"
	for _, operand := range p.Spec.operands() {
		wanted[types.NamespacedName{Namespace: p.namespace(), Name: operand.app}] = true
		ready, err := o.deploy(ctx, operand.daemonSet(&p))
		if errs = append(errs, err); !ready {
			state = "notReady"
		}
	}
	return errors.Join(append(errs, o.prune(ctx, wanted), o.report(ctx, &p, state))...)
}

// deploy creates or updates a DaemonSet, and reports whether all its pods are current and Ready.
func (o *operator) deploy(ctx context.Context, want *appsv1.DaemonSet) (ready bool, err error) {
	const hashKey = "nvidia.com/last-applied-hash"
	data, err := json.Marshal(want)
	if err != nil {
		return false, err
	}
	want.Annotations = map[string]string{hashKey: fmt.Sprintf("%.8x", sha256.Sum256(data))}

	client := o.sim.client.AppsV1().DaemonSets(want.Namespace)
	switch have, ok := o.sim.caches.daemonSets.get(want.Namespace, want.Name); {
	case !ok:
		_, err = client.Create(ctx, want, metav1.CreateOptions{})
	case have.Annotations[hashKey] != want.Annotations[hashKey]:
		want.ResourceVersion = have.ResourceVersion
		_, err = client.Update(ctx, want, metav1.UpdateOptions{})
	default:
		s := have.Status
		ready = s.ObservedGeneration == have.Generation && s.NumberUnavailable == 0 && s.UpdatedNumberScheduled == s.DesiredNumberScheduled
	}
	return ready, ignoreStale(err)
}

func (o *operator) prune(ctx context.Context, wanted map[types.NamespacedName]bool) error {
	var errs []error
	for _, ds := range o.sim.caches.daemonSets.all() {
		owner := metav1.GetControllerOf(ds)
		if owner != nil && owner.Kind == "ClusterPolicy" && !wanted[types.NamespacedName{Namespace: ds.Namespace, Name: ds.Name}] {
			errs = append(errs, ignoreStale(o.sim.client.AppsV1().DaemonSets(ds.Namespace).Delete(ctx, ds.Name, metav1.DeleteOptions{})))
		}
	}
	return errors.Join(errs...)
}

func (o *operator) createDefaultMIGConfigs(ctx context.Context, p *policy) error {
	_, exists := o.sim.caches.configMaps.get(p.namespace(), defaultMIGConfigMap)
	if exists || !p.Spec.MIGManager.enabled() || p.Spec.MIGManager.Config.Name != "" {
		return nil
	}
	_, err := o.sim.client.CoreV1().ConfigMaps(p.namespace()).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: defaultMIGConfigMap, OwnerReferences: p.owner()},
		Data:       map[string]string{"config.yaml": nvidia.DefaultMIGConfigs()},
	}, metav1.CreateOptions{})
	return ignoreStale(err)
}

// makeRuntimeClass creates the RuntimeClass only once, so that a test can delete or replace it.
func (o *operator) makeRuntimeClass(ctx context.Context, p *policy) error {
	name := cmp.Or(p.Spec.Operator.RuntimeClass, "nvidia")
	made := name + " " + string(p.Metadata.UID)
	if p.Spec.CDI.NRI || o.runtimeClass == made {
		return nil
	}
	class := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: p.owner()}, Handler: name}
	_, err := o.sim.client.NodeV1().RuntimeClasses().Create(ctx, class, metav1.CreateOptions{})
	if err = ignoreStale(err); err == nil {
		o.runtimeClass = made
	}
	return err
}

func (o *operator) report(ctx context.Context, p *policy, state string) error {
	if p.Status.State == state {
		return nil
	}
	patch := fmt.Appendf(nil, `{"status":{"state":%q,"namespace":%q}}`, state, p.namespace())
	_, err := o.sim.dynamic.Resource(ClusterPolicies).Patch(ctx, p.Metadata.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return ignoreStale(err)
}
