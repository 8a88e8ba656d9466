package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

func TestPlanCapacityRenamesAndDemand(t *testing.T) {
	s := newScene(t, "a:whole>first", "b:whole>whole", "c:whole>mps", "d:dra>dra")
	for _, name := range []string{"p", "q", "r"} {
		s.pod(name, "", "nvidia.com/gpu")
	}
	s.pod("done", "b", "nvidia.com/gpu").Status.Phase = corev1.PodSucceeded
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "own"}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gh200", Count: 2}}}
	generated := claim.DeepCopy()
	generated.Name, generated.Annotations = "generated", map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"}
	s.others = append(s.others, claim, generated)
	p := s.plan()
	s.expect("capacity", p.Capacity, "[{nvidia.com/gh200 [gh200] 2 2 3 2 0} {nvidia.com/gpu [] 6 2 2 3 0} {nvidia.com/gpu.shared [] 0 0 8 0 0} {nvidia.com/half [half] 0 0 2 0 0}]")
	s.expect("renames", p.Renames, "[{nvidia.com/gpu nvidia.com/gh200 [a]} {nvidia.com/gpu nvidia.com/gpu.shared [c]}]")
	s.expect("findings", plannedRules(p), "[demand-exceeds-capacity]")
}

func TestPlanCountsSuspendedJobs(t *testing.T) {
	for _, c := range []struct {
		name   string
		edit   func(*batchv1.Job)
		queued int
		rules  string
	}{
		{"as many pods as run at once", func(*batchv1.Job) {}, 3, "[demand-exceeds-capacity]"},
		{"no more than are left", func(j *batchv1.Job) { j.Status.Succeeded = 7 }, 2, "[]"},
		{"a running Job has pods of its own", func(j *batchv1.Job) { j.Spec.Suspend = nil }, 0, "[]"},
		{"a failed Job never starts", func(j *batchv1.Job) {
			j.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue}}
		}, 0, "[]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, "a:whole>mps", "b:whole>whole")
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "sweep"}}
			job.Spec = batchv1.JobSpec{Suspend: new(true), Parallelism: new(int32(3)), Completions: new(int32(9))}
			job.Spec.Template.Spec = scenePodSpec("nvidia.com/gpu")
			c.edit(job)
			s.others = append(s.others, job)
			p := s.plan()
			s.expect("queued", p.Capacity[0].Queued, fmt.Sprint(c.queued))
			s.expect("findings", plannedRules(p), c.rules)
		})
	}
}

func TestPlanSeesAClassRenameDevicesOfUntouchedNodes(t *testing.T) {
	s := newScene(t, "a:dra>dra")
	s.proposed = strings.Replace(s.proposed, "nvidia.com/gh200", "nvidia.com/big", 1)
	p := s.plan()
	s.expect("nodes and renames", []any{plannedNames(p), p.Renames, p.HasChanges()}, "[[] [{nvidia.com/gh200 nvidia.com/big [a]}] true]")
}

func TestPlanOrder(t *testing.T) {
	swap := []string{"a:whole>dra", "b:whole>dra", "c:whole>dra", "d:dra>whole", "e:dra>whole", "f:dra>whole"}
	for _, c := range []struct {
		name          string
		moves         []string
		parallel      int
		order, lowest string
	}{
		{"a node that brings a resource goes before one that takes it", []string{"a:whole>dra", "b:mps>whole"}, 1, "[b a]", "[0 2 0]"},
		{"pools that trade take turns", swap, 1, "[a d b e c f]", "[6 4]"},
		{"more at once dig deeper", swap, 6, "[a b c d e f]", "[0 0]"},
		{"a node that comes back goes while there is slack", []string{"a:mps>whole", "b:mps>timed"}, 1, "[b a]", "[0 8]"},
		{"a node that comes back waits for slack", []string{"a:timed>mps", "b:whole>mps", "c:whole>whole"}, 1, "[b a]", "[2 8]"},
		{"a relabelling costs nothing and goes first", []string{"a:mps>timed", "b:mps>mps-again"}, 1, "[b a]", "[8]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, c.moves...)
			s.opts.Parallel = c.parallel
			p := s.plan()
			var lowest []int
			for _, c := range p.Capacity {
				lowest = append(lowest, c.Lowest)
			}
			s.expect("order", plannedNames(p), c.order)
			s.expect("lowest", lowest, c.lowest)
		})
	}
}

func TestPlanStartsIdleNodesFirstAndUnhealthyOnesLast(t *testing.T) {
	s := newScene(t, "a:timed>timed", "b:mps>timed", "c:mps>timed", "d:mps>timed", "e:timed>timed")
	s.advertise("a", site.Advertised{})
	s.pod("p", "b", "nvidia.com/gpu.shared")
	s.pod("q", "c", "nvidia.com/gpu.shared")
	s.opts.Evict, s.opts.MaxUnavailable = rollout.EvictNone, 2
	p := s.plan()
	s.expect("order", plannedNames(p), "[d b c a]")
	s.expect("lowest, with two nodes waiting at once", p.Capacity[0].Lowest, "16")
}

// lowestIn replays an order, with nodes that finish as they started.
func lowestIn(nodes []plan.NodePlan, c plan.Capacity, parallel int) int {
	drained := slices.DeleteFunc(slices.Clone(nodes), func(n plan.NodePlan) bool { return !n.Drain })
	level, lowest := c.Before, min(c.Before, c.After)
	for i, n := range drained {
		if i >= parallel {
			level += drained[i-parallel].After.Resources[c.Resource]
		}
		level -= n.Before.Resources[c.Resource]
		lowest = min(lowest, level)
	}
	return lowest
}

func TestPlanFloorIsThatOfItsOrderAndNoWorseThanByName(t *testing.T) {
	random, setups := rand.New(rand.NewPCG(3, 4)), sceneSetupNames()
	improved := 0
	for range 60 {
		var moves []string
		for i := range 2 + random.IntN(10) {
			moves = append(moves, fmt.Sprintf("n%02d:%s>%s", i, setups[random.IntN(len(setups))], setups[random.IntN(len(setups))]))
		}
		s := newScene(t, moves...)
		s.opts.Parallel = 1 + random.IntN(3)
		p := s.plan()
		byName := slices.SortedFunc(slices.Values(p.Nodes), func(a, b plan.NodePlan) int { return strings.Compare(a.Name, b.Name) })
		worst, worstByName := 1.0, 1.0
		for _, c := range p.Capacity {
			if replayed := lowestIn(p.Nodes, c, s.opts.Parallel); replayed != c.Lowest {
				t.Fatalf("%v: %s falls to %d, and the plan says %d", moves, c.Resource, replayed, c.Lowest)
			}
			if kept := float64(min(c.Before, c.After)); kept > 0 {
				worst, worstByName = min(worst, float64(c.Lowest)/kept), min(worstByName, float64(lowestIn(byName, c, s.opts.Parallel))/kept)
			}
		}
		if worst < worstByName {
			t.Fatalf("%v: the floor is %.2f, and by name it would be %.2f", moves, worst, worstByName)
		}
		if worst > worstByName {
			improved++
		}
	}
	if improved == 0 {
		t.Error("no order was better than that by name")
	}
}

// Each node has four pods. One is pinned to it and has a PodDisruptionBudget of its own.
func BenchmarkPlan(b *testing.B) {
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size, "nodes"), func(b *testing.B) {
			setups, moves := sceneSetupNames(), make([]string, size)
			for i := range moves {
				moves[i] = fmt.Sprintf("n%d:%s>%s", i, setups[i%len(setups)], setups[i/len(setups)%len(setups)])
			}
			s := newScene(b, moves...)
			for name := range s.nodes {
				s.pod("a"+name, name, "nvidia.com/gpu")
				s.pod("b"+name, name, "")
				s.pod("c"+name, name, "")
				pinned := s.pod("d"+name, name, "nvidia.com/gpu")
				pinned.Spec.NodeSelector, pinned.Labels["owner"] = map[string]string{corev1.LabelHostname: name}, name
				s.others = append(s.others, &policyv1.PodDisruptionBudget{
					ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name},
					Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: pinned.Labels}},
				})
			}
			observed, proposed := s.allocations()
			b.ReportAllocs()
			for b.Loop() {
				_, err := plan.New(observed, proposed, nil, plan.Options{Parallel: 25})
				s.must(err)
			}
		})
	}
}
