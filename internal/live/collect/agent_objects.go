package collect

import (
	"fmt"
	"maps"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// labelAgentRun is on every object that one run of the agent creates.
const labelAgentRun = "gpufleet.dev/agent-run"

var (
	agentJobs     = kube.KindOf("Job", batchv1.SchemeGroupVersion, "jobs")
	agentAccounts = kube.KindOf(rbacv1.ServiceAccountKind, corev1.SchemeGroupVersion, "serviceaccounts")
	agentRoles    = kube.KindOf("Role", rbacv1.SchemeGroupVersion, "roles")
	agentBindings = kube.KindOf("RoleBinding", rbacv1.SchemeGroupVersion, "rolebindings")
)

func (r *agentRun) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.Namespace, Name: name, Labels: map[string]string{labelAgentRun: r.name}}
}

// ownedMeta returns the metadata of an object that is deleted with the run's ServiceAccount.
func (r *agentRun) ownedMeta(name string) metav1.ObjectMeta {
	meta := r.meta(name)
	meta.OwnerReferences = []metav1.OwnerReference{r.account}
	return meta
}

// nameFor names the Job and the ConfigMap of a node. A node's own name may be too long for that.
func (r *agentRun) nameFor(i int) string { return fmt.Sprintf("%s-%d", r.name, i) }

func (r *agentRun) resultOf(i int) snapshot.ConfigMap {
	return snapshot.ConfigMap{Namespace: r.Namespace, Name: r.nameFor(i)}
}

// result returns the ConfigMap that a node's Job writes to. It is created before the Job, because
// RBAC cannot limit the verb create to one name.
func (r *agentRun) result(i int) *corev1.ConfigMap {
	c := &corev1.ConfigMap{ObjectMeta: r.ownedMeta(r.nameFor(i))}
	maps.Copy(c.Labels, kube.EmptySnapshot(r.resultOf(i)).Labels)
	return c
}

func (r *agentRun) role() *rbacv1.Role {
	rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{kube.ConfigMaps.Resource}, Verbs: []string{"get", "update"}}
	for i := range r.Nodes {
		rule.ResourceNames = append(rule.ResourceNames, r.nameFor(i))
	}
	return &rbacv1.Role{ObjectMeta: r.ownedMeta(r.name), Rules: []rbacv1.PolicyRule{rule}}
}

func (r *agentRun) binding() *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		ObjectMeta: r.ownedMeta(r.name),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: agentRoles.Name, Name: r.name},
		Subjects:   []rbacv1.Subject{{Kind: agentAccounts.Name, Namespace: r.Namespace, Name: r.name}},
	}
}

// job returns a node's Job. It has a deadline and a TTL, which leave the run time to read every result.
func (r *agentRun) job(i int) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: r.meta(r.nameFor(i)), Spec: batchv1.JobSpec{
		BackoffLimit:            new(int32(0)),
		ActiveDeadlineSeconds:   new(int64((r.Timeout + time.Minute).Seconds())),
		TTLSecondsAfterFinished: new(int32((r.Timeout + 10*time.Minute).Seconds())),
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{labelAgentRun: r.name}}, Spec: corev1.PodSpec{
			NodeName: r.Nodes[i], ServiceAccountName: r.name, RestartPolicy: corev1.RestartPolicyNever,
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Volumes:     []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}},
			Containers:  []corev1.Container{r.container(i)},
		}},
	}}
}

// container runs as root, to read files that only root may read, and has no capabilities.
func (r *agentRun) container(i int) corev1.Container {
	const root = "/host"
	return corev1.Container{
		Name: "gpufleet", Image: r.Image,
		Args: []string{"snapshot", "--host", "--root", root, "--node", r.Nodes[i], "--out", r.resultOf(i).String()},
		VolumeMounts: []corev1.VolumeMount{{
			Name: "host", MountPath: root, ReadOnly: true, RecursiveReadOnly: new(corev1.RecursiveReadOnlyIfPossible),
		}},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
		},
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}
