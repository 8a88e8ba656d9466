package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

func TestControllerSetsUpNodesThatJoin(t *testing.T) {
	t.Parallel()
	plane := testbed.Start(t)
	t.Run("a pod that waits for a MIG device binds, and none could bind to a whole GPU", func(t *testing.T) {
		g := newGrowing(t, plane, allMIG)
		watch := g.watchNodes()
		g.submit("slice", "nvidia.com/mig-1g.18gb", "")
		g.submit("whole", "nvidia.com/gpu", "")
		g.launch("early", allMIG.name)
		g.Settle()
		p := g.leader()
		g.launch("late", allMIG.name, undiscovered)
		p.says("node=late")
		g.discover("late")
		g.AwaitRunning("ml", "slice")
		g.expectOpen(allMIG, "early", "late")
		for _, node := range []string{"early", "late"} {
			if open, _ := watch.of(node); !slices.Equal(open, []string{"map[nvidia.com/mig-1g.18gb:14]"}) {
				t.Errorf("without the taint %s offered %v", node, open)
			}
		}
		if _, closed := watch.of("early"); !slices.Contains(closed, "map[nvidia.com/gpu:2]") {
			t.Errorf("under the taint the early node offered only %v, so the taint was not put to the test", closed)
		}
		if node := g.Pod("ml", "whole").Spec.NodeName; node != "" {
			t.Fatalf("the pod that asks for a whole GPU is on %s", node)
		}
		p.expectMetric(`gpufleet_controller_nodes_released_total{pool="all-mig"} 2`)

		g.launch("ungated", allMIG.name, untainted)
		if node := g.AwaitRunning("ml", "whole").Spec.NodeName; node != "ungated" {
			t.Errorf("the pod that asks for a whole GPU is on %s", node)
		}
		p.expectProblem("ungated", "Drifted", "not yet in pool all-mig")
		g.Settle()
		if got := g.truthOf("ungated"); got != whole.truth || len(g.eventsOn("ungated")) != 1 {
			t.Errorf("the node that is open to work became %q, with the Events %q", got, g.eventsOn("ungated"))
		}
		expectRest(p)
		p.signal(syscall.SIGTERM).expect(0)
		lease, err := g.Client.CoordinationV1().Leases("kube-system").Get(t.Context(), controllerLease, metav1.GetOptions{})
		if check(t, err); lease.Spec.HolderIdentity != nil {
			t.Errorf("%s still holds the Lease", *lease.Spec.HolderIdentity)
		}
	})
	t.Run("every kind of pool, whether its nodes come before the controller, after it, or with their labels", func(t *testing.T) {
		setups := []setup{whole, timeSliced, draWhole, draSevens, pluginMIG}
		g := newGrowing(t, plane, setups...)
		for _, s := range setups {
			g.launch("before-"+s.name, s.name)
		}
		g.Settle()
		g.leader()
		for _, s := range setups {
			g.expectOpen(s, "before-"+s.name)
			template := map[string]string{}
			for _, key := range []string{poolLabel, deployPlugin, deployDRA, migConfig, "nvidia.com/device-plugin.config"} {
				if value, has := g.Node("before-" + s.name).Labels[key]; has {
					template[key] = value
				}
			}
			g.launch("after-"+s.name, s.name)
			g.launch("labelled-"+s.name, s.name, labelled(template))
		}
		for _, s := range setups {
			g.expectOpen(s, "after-"+s.name, "labelled-"+s.name)
			for _, when := range []string{"before-", "after-", "labelled-"} {
				if writes := g.audit.counted(when + s.name); writes > 4 {
					t.Errorf("%s%s took %d writes", when, s.name, writes)
				}
			}
		}
	})
	t.Run("as it is rendered, with the metrics that the alerts need", func(t *testing.T) { testAlerts(t, plane) })
	t.Run("several sizes, a pool that is replaced, and the operator's driver", func(t *testing.T) {
		g := newGrowing(t, plane, whole)
		g.profile = "operator-driver"
		sized := strings.Replace(gatedPool(mps.name, mps.pool), "gpus: 2", "gpus: [1, 2]", 1)
		g.wantPools("{" + sized + ", " + gatedPool(timeSliced.name, timeSliced.pool+", rollout: replace, taints: [{key: team, effect: NoExecute}]") + "}")
		g.leader()
		g.launch("one", mps.name, func(n *testbed.Node) { n.GPUs = 1 })
		g.launch("two", mps.name)
		g.launch("held", timeSliced.name, labelled(map[string]string{holdLabel: "true"}))
		g.expectOpen(setup{name: mps.name, truth: "whole, plugin map[nvidia.com/gpu.shared:4] mps"}, "one")
		g.expectOpen(mps, "two")
		g.expectOpen(timeSliced, "held")
		if n := g.Node("two"); n.Labels[holdLabel] != "true" || n.Annotations[holdOwner] == "" {
			t.Errorf("the driver is not held: %v", n.ObjectMeta)
		}
		if n := g.Node("held"); n.Labels[holdLabel] != "true" || n.Annotations[holdOwner] != "" || len(n.Spec.Taints) != 1 || n.Spec.Taints[0].Key != "team" {
			t.Errorf("the node became %v with the taints %v", n.ObjectMeta, n.Spec.Taints)
		}
	})
}

// expectRest checks that the controller asks for nothing but its Lease, for as long as two renewals take.
func expectRest(p *process) {
	p.t.Helper()
	var mu sync.Mutex
	var requests []string
	p.proxy.BeforeRead(func(r proxy.Request) proxy.Fault {
		mu.Lock()
		defer mu.Unlock()
		requests = append(requests, r.String())
		return proxy.Pass
	})
	earlier := len(p.proxy.Writes())
	p.Label("early", "example.org/unrelated=1")
	p.Eventually(func() error {
		if writes := len(p.proxy.Writes()); writes < earlier+2 {
			return fmt.Errorf("%d writes", writes-earlier)
		}
		return nil
	})
	mu.Lock()
	defer mu.Unlock()
	for _, w := range p.proxy.Writes()[earlier:] {
		requests = append(requests, w.String())
	}
	if requests = slices.Compact(requests); !slices.Equal(requests, []string{"update leases kube-system/" + controllerLease}) {
		p.t.Errorf("at rest the controller asked for %q", requests)
	}
}

func TestControllerKeepsTheTaint(t *testing.T) {
	t.Parallel()
	plane := testbed.Start(t)
	t.Run("on a node that is not what a pool says, until the fleet is mended", func(t *testing.T) {
		g := newGrowing(t, plane, timeSliced)
		named := "named: {nodes: [twice], model: gh200-144gb, gpus: 2}"
		g.writeFleet("{" + gatedPool(timeSliced.name, timeSliced.pool) + ", " + named + "}")
		p := g.controller()
		var allowed atomic.Bool
		p.fate = func(w write) proxy.Fault {
			return map[bool]proxy.Fault{true: proxy.Deny}[w.Name == "denied" && w.Subresource == "" && !allowed.Load()]
		}
		p.start()
		g.launch("denied", timeSliced.name)
		p.expectProblem("denied", "WriteDenied", "injected this fault")
		allowed.Store(true)
		g.expectOpen(timeSliced, "denied")
		g.launch("short", timeSliced.name, func(n *testbed.Node) { n.GPUs = 1 })
		g.launch("other", timeSliced.name, func(n *testbed.Node) { n.Model = "l40" })
		g.launch("none", timeSliced.name, undiscovered, labelled(map[string]string{"feature.node.kubernetes.io/system-os_release.ID": "ubuntu"}))
		g.launch("twice", timeSliced.name)
		g.launch("stray", draSevens.name)
		p.expectProblem("short", "MissingGPU", "it has 1 of 2 GPUs")
		p.expectProblem("other", "WrongHardware", "its nodes are of l40")
		p.expectProblem("none", "MissingGPU", "no NVIDIA GPU")
		p.expectProblem("twice", "SeveralPools", "in both pool")
		p.expectProblem("stray", "NoPool", "no pool")

		g.writeFleet(gatedPools(timeSliced, draSevens))
		g.expectOpen(timeSliced, "twice")
		p.expectProblem("stray", "NotInstalled", "install the render")
		if labels := g.Node("stray").Labels; labels[migConfig] != "" || labels[deployDRA] != "" {
			t.Errorf("the node got its labels before the install: %v", labels)
		}
		g.install("lab")
		g.expectOpen(draSevens, "stray")

		g.launch("open", timeSliced.name, untainted)
		g.Settle()
		g.apply().start().expect(0, "it keeps the startup taint: it has GPUs of the model l40")
		g.expectOpen(timeSliced, "open")
		p.expectProblem("other", "WrongHardware", "its nodes are of l40")
		for _, node := range []string{"short", "other", "none"} {
			g.deleteNode(node)
		}
		g.Eventually(func() error {
			if metrics := p.get("/metrics"); strings.Contains(metrics, `node="short"`) || strings.Contains(metrics, `node="stray"`) {
				return fmt.Errorf("the metrics still show a node that is gone or open")
			}
			return nil
		})
	})
	t.Run("on a node whose components fail, until it heals", func(t *testing.T) {
		g := newGrowing(t, plane, allMIG, timeSliced)
		g.Sim.SetFaults("unpartitioned", sim.Faults{MIGFails: true})
		g.Sim.SetFaults("unhealthy", sim.Faults{UnhealthyDevice: true})
		g.Sim.SetFaults("silent", sim.Faults{NeverAdvertises: true})
		p := g.leader("--settle=1s")
		g.launch("unpartitioned", allMIG.name)
		g.launch("unhealthy", timeSliced.name)
		p.expectProblem("unpartitioned", "MIGFailed", "failed twice")
		p.expectProblem("unhealthy", "WrongDevices", "it advertises 7 nvidia.com/gpu.shared")
		if runs := g.Sim.Truth("unpartitioned").MIGRuns; runs != 2 {
			t.Errorf("the MIG manager ran %d times", runs)
		}
		g.command(readers, "status", g.fleet).start().expect(0, "failed at the step reshape")
		g.Label("unhealthy", groupLabel+"-")
		p.expectProblem("unhealthy", "NoPool", "")
		g.patchNode("unhealthy", `{"spec": {"taints": null}}`)
		p.says("putting it back").expectProblem("unhealthy", "NoPool", "")
		g.Label("unhealthy", groupLabel+"="+timeSliced.name)
		p.expectProblem("unhealthy", "WrongDevices", "it advertises 7")
		p.kill()
		g.freeControllerLease()

		p = g.leader("--timeout=1s")
		g.launch("silent", timeSliced.name)
		g.launch("reserved", timeSliced.name, func(n *testbed.Node) {
			n.Taints = append(n.Taints, corev1.Taint{Key: "team", Effect: corev1.TaintEffectNoSchedule})
		})
		p.expectProblem("reserved", "Unpredictable", "the taint team:NoSchedule")
		p.expectProblem("silent", "TimedOut", "it still waits for")
		p.expectProblem("unhealthy", "WrongDevices", "it advertises 7")
		if writes := slices.Concat(p.nodeWrites("unhealthy"), p.nodeWrites("unpartitioned")); len(writes) > 0 {
			t.Errorf("a new leader reported old failures again: %v", writes)
		}
		for _, node := range []string{"unpartitioned", "unhealthy", "silent"} {
			g.Sim.SetFaults(node, sim.Faults{})
		}
		check(t, g.Client.CoreV1().Pods("gpu-operator").DeleteCollection(t.Context(), metav1.DeleteOptions{},
			metav1.ListOptions{LabelSelector: "app=nvidia-mig-manager", FieldSelector: "spec.nodeName=unpartitioned"}))
		g.expectOpen(allMIG, "unpartitioned")
		g.expectOpen(timeSliced, "unhealthy", "silent")
	})
	t.Run("on a node that is at work, which apply can drain", func(t *testing.T) {
		g := newGrowing(t, plane, allMIG, whole)
		g.launch("squatted", allMIG.name)
		g.launch("retainted", whole.name)
		g.Settle()
		g.runPod("squatter", "squatted", "", "tolerations: [{operator: Exists}], "+usesGPU)
		p := g.leader()
		p.expectProblem("squatted", "InUse", "ml/squatter")
		g.expectOpen(whole, "retainted")
		g.runPod("trainer", "retainted", "", usesGPU)
		g.Sim.TakeChanges()
		retaint := func() {
			g.patchNode("retainted", `{"spec": {"taints": [{"key": "`+startupTaint.Key+`", "effect": "NoSchedule"}]}}`)
		}
		retaint()
		g.expectOpen(whole, "retainted")

		g.Label("retainted", groupLabel+"="+allMIG.name)
		p.expectProblem("retainted", "Drifted", "not yet in pool all-mig")
		retaint()
		p.expectProblem("retainted", "InUse", "ml/trainer")
		g.Settle()
		if changes := g.Sim.TakeChanges(); len(changes) > 0 {
			t.Errorf("nodes changed under their pods: %+v", changes)
		}
		g.expectRunning("squatter")
		g.expectRunning("trainer")

		g.finishPod("squatter")
		g.expectOpen(allMIG, "squatted")
		g.apply().start().expect(0, "evicting ml/trainer")
		g.expectOpen(allMIG, "retainted")
	})
}

func TestControllerProcess(t *testing.T) {
	t.Parallel()
	plane := testbed.Start(t)
	t.Run("killed before and after every write, and midway the watches break and the fleet changes", func(t *testing.T) {
		g := newGrowing(t, plane, draSevens, draHalves)
		g.launch("a", draSevens.name)
		g.Settle()
		kills := 0
		for ; hasStartupTaint(g.Node("a").Spec.Taints); kills++ {
			g.controller().until(breakpoint{"*", kills%2 == 1}).kill()
			g.freeControllerLease()
		}
		if kills < 2*4 {
			t.Errorf("only %d kills", kills)
		}
		g.expectOpen(draSevens, "a")

		g.Sim.SetFaults("b", sim.Faults{MIGHold: sim.MIGApply})
		g.launch("b", draSevens.name)
		p := g.leader()
		g.Eventually(func() error {
			if state := g.Node("b").Labels[migState]; state != "pending" {
				return fmt.Errorf("the MIG state is %q", state)
			}
			return nil
		})
		p.proxy.DropWatches()
		g.writeFleet("{" + gatedPool(draSevens.name, draHalves.pool) + "}")
		p.expectProblem("a", "Drifted", "not partitioned as pool")
		g.install("lab")
		g.Sim.SetFaults("b", sim.Faults{})
		g.expectOpen(setup{name: draSevens.name, truth: draHalves.truth}, "b")
	})
	t.Run("of two replicas one leads, and one that was paused past its Lease writes nothing", func(t *testing.T) {
		g := newGrowing(t, plane, timeSliced)
		first := g.leader()
		second := g.controller().start().says("standing by")
		g.launch("a", timeSliced.name)
		g.expectOpen(timeSliced, "a")
		second.expectMetric("gpufleet_controller_leader 0")
		if ready := second.get("/readyz"); ready != "ok\n" {
			t.Errorf("the replica that stands by answers %q", ready)
		}
		second.expectNoWrites()

		first.signal(syscall.SIGSTOP)
		second.says("msg=leading").signal(syscall.SIGSTOP)
		g.launch("b", timeSliced.name)
		first.signal(syscall.SIGCONT).says("another run took the Lease")
		second.signal(syscall.SIGCONT)
		if writes := first.nodeWrites("b"); len(writes) > 0 {
			t.Errorf("the deposed leader wrote %v", writes)
		}
		g.expectOpen(timeSliced, "b")
	})
	t.Run("beside apply, and without it", func(t *testing.T) {
		g := newGrowing(t, plane, draSevens, whole)
		g.launch("old", draSevens.name, untainted)
		g.launch("unattended", draSevens.name)
		g.launch("plain", whole.name)
		g.Settle()
		g.command(readers, "status", g.fleet).start().expect(0, "under the startup taint")
		g.apply("--nodes=plain").start().expect(0, "removing the startup taint")
		g.expectOpen(whole, "plain")
		const taken = "unattended"
		long := g.apply("--nodes=" + taken).until(after("withdraw"))
		p := g.leader()
		g.launch("new", draSevens.name)
		g.expectOpen(draSevens, "new")
		p.kill()
		g.freeControllerLease()
		if writes := p.nodeWrites(taken); len(writes) > 0 {
			t.Errorf("the controller wrote to the node that apply has: %v", writes)
		}
		long.expect(0)
		g.expectOpen(draSevens, taken)

		g.Sim.SetFaults("stuck", sim.Faults{MIGFails: true})
		g.launch("stuck", draSevens.name)
		g.leader().expectProblem("stuck", "MIGFailed", "")
		g.apply().start().expect(0, "the controller has taken it")
		g.expectOpen(draSevens, "old")
		g.Sim.SetFaults("stuck", sim.Faults{})
		g.apply("--nodes=stuck").start().expect(0)
		g.expectOpen(draSevens, "stuck")
	})
	t.Run("reloads a mounted ConfigMap, and keeps the last good fleet", func(t *testing.T) {
		g := newGrowing(t, plane, whole, timeSliced)
		mounted := t.TempDir()
		publish := func(pools, clusterFile string) {
			g.writeFleet(pools)
			check(t, os.WriteFile(filepath.Join(g.fleet, "fleet", "lab.yaml"), []byte("valueFiles: []\n"+clusterFile), 0o600))
			project(t, g.fleet, mounted)
		}
		const elsewhere = "kubeSystemUID: 00000000-0000-0000-0000-000000000000\n"
		run := func() *process { return g.commandAs(g.account, "controller", mounted, "--listen=127.0.0.1:0").start() }
		publish(gatedPools(whole), elsewhere)
		run().expect(1, "tied to another cluster").expectNoWrites()
		publish("{whole: {gpus: 2}}", "")
		run().expect(1, "gpufleet check").expectNoWrites()

		publish(gatedPools(whole), "")
		p := run().says("msg=leading")
		g.launch("a", timeSliced.name)
		p.expectProblem("a", "NoPool", "")
		publish(gatedPools(whole, timeSliced), elsewhere)
		p.says("tied to another cluster").expectMetric(`gpufleet_reload_failed{what="fleet"} 1`)
		publish(gatedPools(whole, setup{name: timeSliced.name, pool: "mig: [{devices: [0], slices: {1g.18gb: 8}}]"}), "")
		p.says("gpufleet check")
		g.launch("b", whole.name)
		g.expectOpen(whole, "b")
		p.expectProblem("a", "NoPool", "")
		publish(gatedPools(whole, timeSliced), "")
		g.expectOpen(timeSliced, "a")
		p.expectMetric(`gpufleet_reload_failed{what="fleet"} 0`)
	})
}

// project puts a copy of a folder in mounted as the kubelet does for a ConfigMap: each top-level name is a link
// through ..data, which is replaced at once.
func project(t *testing.T, folder, mounted string) {
	t.Helper()
	version, err := os.MkdirTemp(mounted, "..version")
	check(t, err)
	check(t, os.CopyFS(version, os.DirFS(folder)))
	earlier, _ := os.Readlink(filepath.Join(mounted, "..data")) // There is none at first.
	check(t, os.Symlink(filepath.Base(version), filepath.Join(mounted, "..data_tmp")))
	check(t, os.Rename(filepath.Join(mounted, "..data_tmp"), filepath.Join(mounted, "..data")))
	if earlier != "" {
		check(t, os.RemoveAll(filepath.Join(mounted, earlier)))
		return
	}
	for _, name := range []string{"fleet", "values.yaml"} {
		check(t, os.Symlink(filepath.Join("..data", name), filepath.Join(mounted, name)))
	}
}
