package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// confinesAcceptors tries, as dry runs, what the role of deploy/accept.yaml would allow without its policy.
func confinesAcceptors(t *testing.T, a *acceptRig) {
	const (
		restricted = "pod-security.kubernetes.io/enforce: restricted"
		namespace  = "{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}"
		priority   = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, %s}"
		job        = "{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: %s}, spec: {activeDeadlineSeconds: 60, template: {spec: {priorityClassName: %s, restartPolicy: Never, " + usesNoGPU + "}}}}"
		secret     = "{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, type: %s, stringData: {.dockerconfigjson: '{}'}}"
		template   = "{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: t, namespace: ml}, spec: {spec: {}}}"
	)
	a.Apply(fmt.Appendf(nil, namespace, "gpufleet-accept-own", restricted))
	a.Apply(fmt.Appendf(nil, priority, "theirs", "value: 5"))
	a.Apply([]byte(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: owner, namespace: ml},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: owner}]}`))
	try := func(user *rest.Config, verb, manifest string) error {
		var o unstructured.Unstructured
		check(t, yaml.Unmarshal([]byte(manifest), &o))
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		client, dryRun := dynamic.NewForConfigOrDie(user).Resource(resource).Namespace(o.GetNamespace()), []string{metav1.DryRunAll}
		if verb == "delete" {
			return client.Delete(t.Context(), o.GetName(), metav1.DeleteOptions{DryRun: dryRun})
		}
		_, err := client.Create(t.Context(), &o, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	ownJob := fmt.Sprintf(job, "gpufleet-accept-own", "gpufleet-accept-own")
	jobWith := func(before, added string) string { return strings.Replace(ownJob, before, added+", "+before, 1) }
	check(t, try(a.User("someone", acceptors), "create", ownJob))
	for _, c := range []struct{ verb, manifest, refusal string }{
		{"create", fmt.Sprintf(namespace, "other", restricted), "may write only in"},
		{"delete", fmt.Sprintf(namespace, "gpu-operator", ""), "may write only in"},
		{"delete", fmt.Sprintf(priority, "theirs", ""), "may write only in"},
		{"create", fmt.Sprintf(job, "ml", "ml"), "may write only in"},
		{"create", template, "may write only in"},
		{"create", fmt.Sprintf(namespace, "gpufleet-accept-x", ""), "must enforce"},
		{"create", fmt.Sprintf(namespace, "gpufleet-accept-x", "pod-security.kubernetes.io/enforce: privileged"), "must enforce"},
		{"create", fmt.Sprintf(namespace, "gpufleet-accept-x", restricted+", resource.kubernetes.io/admin-access: 'true'"), "must enforce"},
		{"create", fmt.Sprintf(priority, "gpufleet-accept-x", "value: 1, preemptionPolicy: Never"), "must be negative"},
		{"create", fmt.Sprintf(priority, "gpufleet-accept-x", "value: -1"), "must be negative"},
		{"create", fmt.Sprintf(priority, "gpufleet-accept-x", "value: -1, preemptionPolicy: Never, globalDefault: true"), "must be negative"},
		{"create", fmt.Sprintf(job, "gpufleet-accept-own", "system-node-critical"), "must have the PriorityClass"},
		{"create", jobWith("template:", "parallelism: 1000"), "one pod at a time"},
		{"create", jobWith("restartPolicy:", "nodeName: node-mig"), "through the scheduler"},
		{"create", strings.Replace(ownJob, "activeDeadlineSeconds: 60, ", "", 1), "with a deadline"},
		{"create", jobWith("restartPolicy:", "volumes: [{name: v, secret: {secretName: s}}]"), "no volume"},
		{"create", jobWith("image:", "envFrom: [{secretRef: {name: s}}]"), "no variable"},
		{"create", jobWith("image:", "env: [{name: E, valueFrom: {secretKeyRef: {name: s, key: k}}}]"), "no variable"},
		{"create", fmt.Sprintf(secret, "s", "ml", "kubernetes.io/dockerconfigjson"), "may write only in"},
		{"create", fmt.Sprintf(secret, "s", "gpufleet-accept-own", "Opaque"), "must be a pull secret"},
		{"delete", fmt.Sprintf(secret, "s", "gpufleet-accept-own", "Opaque"), "cannot delete"},
	} {
		if err := try(a.User("someone", acceptors), c.verb, c.manifest); err == nil || !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s %s: %v, want %q", c.verb, c.manifest, err, c.refusal)
		}
	}
	a.Eventually(func() error { return try(a.User("owner", acceptors), "create", fmt.Sprintf(job, "ml", "theirs")) })
	a.Eventually(func() error {
		policy, err := a.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(t.Context(), "gpufleet-accept", metav1.GetOptions{})
		if err != nil || policy.Status.TypeChecking == nil {
			return errors.Join(err, errors.New("the policy has not been type-checked"))
		}
		if warnings := policy.Status.TypeChecking.ExpressionWarnings; len(warnings) > 0 {
			t.Errorf("the policy has the warnings %v", warnings)
		}
		return nil
	})
}
