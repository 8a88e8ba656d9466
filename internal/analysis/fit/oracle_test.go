package fit_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/server"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/testbed"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the clusters that the scheduler is tested on")
	clusters  = flag.Uint64("clusters", 2, "how many clusters the scheduler is tested on")
)

const podsPerCluster = 80

// A submission is a generated pod, alone in its namespace.
type submission struct {
	namespace, text string
	spec            *corev1.PodSpec
	claim           *resourcev1.ResourceClaimSpec
}

// TestTheSchedulerAgrees submits each pod to an empty cluster of simulated GPU
// nodes, under a real API server and scheduler.
func TestTheSchedulerAgrees(t *testing.T) {
	plane := testbed.Start(t)
	for seed := *firstSeed; seed < *firstSeed+*clusters; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, bed := newWorld(seed), plane.Bed(t)
			pods, limited := submissions(t, w, seed)
			dir := writeFleet(t, w.fleet(limited))
			planned := build(t, bed, w, dir, pods)
			evaluators := liveEvaluators(t, bed, dir)
			outcomes := map[string]int{}
			for _, p := range pods {
				want := evaluators["the live cluster"].Evaluate(p.namespace, p.spec)
				if slices.ContainsFunc(want.Warnings, func(w string) bool { return strings.Contains(w, "may stay Pending") }) {
					continue // it depends on the order in which the scheduler takes the nodes
				}
				node, why := submit(t, bed, p, schedulable(want))
				outcomes[cmp.Or(why, "scheduled")]++
				for name, evaluator := range evaluators {
					v := evaluator.Evaluate(p.namespace, p.spec)
					if got := schedulable(v); got != (node != "") || len(v.Unknown) > 0 {
						t.Errorf("by %s it is schedulable: %v (%s; unknown: %q), and the cluster says %s%s\n%s", name, got, v.Why(), v.Unknown, node, why, p.text)
					}
					if node != "" && !schedulable(evaluator.Evaluate(p.namespace, pinned(p.spec, node))) {
						t.Errorf("by %s it cannot go to %s, where it went\n%s", name, node, p.text)
					}
				}
				// The fleet alone leaves much unknown, and so may pass more.
				if v := planned.EvaluateAll(p.workloads())[0]; node != "" && !schedulable(v.Verdict) || node == "" && v.Fits && len(v.Unknown) == 0 {
					t.Errorf("by the fleet alone it fits: %v (%s), and the cluster says %s%s\n%s", v.Fits, v.Why(), node, why, p.text)
				}
			}
			if t.Log(outcomes); outcomes["scheduled"] < len(pods)/5 || outcomes["unschedulable"] < len(pods)/5 {
				t.Errorf("the pods are too alike to test much: %v", outcomes)
			}
		})
	}
}

// schedulable leaves out the refusals that come after scheduling.
func schedulable(v fit.Verdict) bool {
	return v.Fits || slices.ContainsFunc(v.Reasons, func(r fit.Reason) bool { return r.Cause == fit.NeverStarts })
}

func pinned(spec *corev1.PodSpec, node string) *corev1.PodSpec {
	spec = spec.DeepCopy()
	if spec.NodeSelector == nil {
		spec.NodeSelector = map[string]string{}
	}
	spec.NodeSelector[corev1.LabelHostname] = node
	return spec
}

func submissions(t *testing.T, w *world, seed uint64) (pods []submission, limited []string) {
	for i := range podsPerCluster {
		spec, claim := w.pod()
		p := submission{namespace: fmt.Sprintf("s%d-%d", seed, i), text: spec + "\n" + claim, spec: podSpec(t, spec)}
		if claim != "" {
			p.claim = &resourcev1.ResourceClaimSpec{}
			must(t, yaml.UnmarshalStrict([]byte(claim), p.claim))
		}
		// The quota of a claim that the scheduler makes stops the pod with no word that a test could wait for.
		if i%4 == 0 && (claim == "" || len(fit.Requests(p.spec)) == 0) && !asksImplicitly(p.spec) {
			limited, p.text = append(limited, p.namespace), p.text+"\nunder a quota"
		}
		pods = append(pods, p)
	}
	return pods, limited
}

func asksImplicitly(spec *corev1.PodSpec) bool {
	_, asks := fit.Requests(spec)["deviceclass.resource.kubernetes.io/half"]
	return asks
}

func (p submission) workloads() []site.Workload {
	return []site.Workload{
		{Namespace: p.namespace, Template: corev1.PodTemplateSpec{Spec: *p.spec}},
		{Kind: site.KindResourceClaimTemplate, Namespace: p.namespace, Name: "c", Claim: p.claim},
	}
}

func writeFleet(t *testing.T, values string) string {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "fleet"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "fleet", "c.yaml"), []byte("valueFiles: []"), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "values.yaml"), []byte(values), 0o644))
	return dir
}

func load(t *testing.T, req engine.Request) *engine.Cluster {
	result, err := engine.Load(t.Context(), req)
	must(t, err)
	return result.Clusters[0]
}

// build makes the fleet's cluster, and returns the evaluator of the fleet alone.
func build(t *testing.T, bed *testbed.Bed, w *world, dir string, pods []submission) *fit.Cluster {
	c, out := load(t, engine.Request{Paths: []string{dir}}), t.TempDir()
	folder, err := render.Helm.Render(render.Input{Result: c.Result})
	if must(t, err); c.Findings.HasErrors() {
		t.Fatalf("%+v", c.Findings)
	}
	_, err = render.Write(out, []*render.Folder{folder})
	must(t, err)
	for _, p := range pods {
		_, err := bed.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.namespace}}, metav1.CreateOptions{})
		if must(t, err); p.claim != nil {
			template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: *p.claim}}
			_, err = bed.Client.ResourceV1().ResourceClaimTemplates(p.namespace).Create(t.Context(), template, metav1.CreateOptions{})
			must(t, err)
		}
	}
	bed.InstallRendered(filepath.Join(out, "c"), "gpu-operator", "gpu-dra")
	bed.AddNode(testbed.Node{Name: "cpu"})
	var toDRA []string
	for _, pool := range c.Proposed.Site.Fleet.Pools {
		for _, name := range pool.Nodes {
			// The DRA plugin finds its devices only at start, so it comes after the GPUs are partitioned.
			labels := map[string]string{"zone": w.pick("a", "b")}
			for key, value := range pool.Labels {
				if key == site.LabelDRA {
					toDRA = append(toDRA, name)
				} else {
					labels[key] = value
				}
			}
			bed.AddNode(testbed.Node{Name: name, Model: pool.Model.ID, GPUs: pool.GPUs.Only(), Labels: labels, Taints: pool.Taints})
		}
	}
	bed.Settle()
	for _, name := range toDRA {
		bed.Label(name, site.LabelDRA+"=true")
	}
	bed.Settle()
	bed.Eventually(func() error {
		quotas, err := bed.Client.CoreV1().ResourceQuotas("").List(t.Context(), metav1.ListOptions{})
		if err == nil && slices.ContainsFunc(quotas.Items, func(q corev1.ResourceQuota) bool { return len(q.Status.Used) < len(q.Spec.Hard) }) {
			return errors.New("a quota is not counted yet")
		}
		return err
	})
	return fit.New(c.Proposed)
}

// liveEvaluators reads the cluster in each way that a user can.
func liveEvaluators(t *testing.T, bed *testbed.Bed, dir string) map[string]*fit.Cluster {
	live := engine.Request{Live: loader.Live, Kube: kube.Options{Kubeconfig: bed.Kubeconfig(bed.Admin)}}
	found := load(t, live)
	inventory, err := found.Connection.Read(t.Context())
	must(t, err)
	kinds := []string{site.KindNode, site.KindDeviceClass, site.KindResourceSlice, site.KindResourceQuota, site.KindResourceClaimTemplate}
	advertised, err := server.NewEvaluator(slices.DeleteFunc(inventory.Objects, func(o runtime.Object) bool {
		return !slices.Contains(kinds, o.GetObjectKind().GroupVersionKind().Kind)
	}), kinds, nil, nil)
	must(t, err)
	live.Paths = []string{dir}
	return map[string]*fit.Cluster{
		"the live cluster": fit.New(found.Proposed), "what the nodes advertise": advertised, "the fleet over the cluster": fit.New(load(t, live).Proposed),
	}
}

// submit returns the pod's node or why it got none, and leaves the cluster empty.
func submit(t *testing.T, bed *testbed.Bed, p submission, expected bool) (node, why string) {
	ctx, pods, claims := t.Context(), bed.Client.CoreV1().Pods(p.namespace), bed.Client.ResourceV1().ResourceClaims(p.namespace)
	var err error
	if p.claim != nil {
		_, err = claims.Create(ctx, &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Spec: *p.claim}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	if err == nil {
		_, err = pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: *p.spec}, metav1.CreateOptions{})
	}
	switch {
	case apierrors.IsInvalid(err):
		return "", "invalid"
	case apierrors.IsForbidden(err):
		return "", "over quota"
	}
	must(t, err)
	// The scheduler's cache may still have the last pod. It tries again once it does not, which
	// is given time where the pod is expected to be placed.
	refusals := 0
	bed.Eventually(func() error {
		pod := bed.Pod(p.namespace, "p")
		if node = pod.Spec.NodeName; node != "" {
			return nil
		}
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Reason == corev1.PodReasonUnschedulable || c.Reason == corev1.PodReasonSchedulerError
		}) {
			if refusals++; !expected || refusals > 800 {
				why = "unschedulable"
				return nil
			}
		}
		return fmt.Errorf("the scheduler has not decided: %+v\n%s", pod.Status.Conditions, p.text)
	})
	must(t, pods.Delete(ctx, "p", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	bed.Eventually(func() error {
		left, err := claims.List(ctx, metav1.ListOptions{})
		if err == nil && slices.ContainsFunc(left.Items, func(c resourcev1.ResourceClaim) bool { return c.Status.Allocation != nil }) {
			return fmt.Errorf("a claim of %s still has its devices", p.namespace)
		}
		return err
	})
	return node, why
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
