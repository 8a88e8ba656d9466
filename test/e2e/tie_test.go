package e2e

import (
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

const (
	adoptedAs = "gpufleet.dev/cluster"
	untied    = "valueFiles: []\n"
)

func TestAFleetIsRefusedByAnotherCluster(t *testing.T) {
	t.Parallel()
	prod := newRig(t, testbed.Start(t), timeSliced, "a")
	staging := newRig(t, testbed.Start(t), timeSliced, "a")
	staging.fleet = prod.fleet
	roles, err := os.ReadFile("../../deploy/accept.yaml")
	check(t, err)
	staging.Apply(roles)
	plan := filepath.Join(t.TempDir(), "plan.json")
	prod.command(readers, "plan", prod.fleet, "--out", plan).start().expect(0)

	first := prod.apply().until(before("tie"))
	first.expectNoWrites()
	prod.expectFile("lab", prod.tied())
	first.expect(0, prod.clusterFile("lab")+"; commit it and render again")
	prod.expectAdoptedAs("lab")

	move := "move the fleet to it by setting kubeSystemUID: " + staging.uid()
	for _, flags := range [][]string{
		nil,
		{"--force", "--include-cordoned", "--assume-dra-gate", "--nodes=a"},
		{"--set=gpu.waivers[0].rule=wrong-cluster,gpu.waivers[0].reason=sure"},
	} {
		staging.apply(flags...).start().expect(1, move).expectNoWrites()
	}
	staging.apply("--set=kubeSystemUID="+staging.uid()).start().expect(2, "no key kubeSystemUID").expectNoWrites()
	staging.apply("--ignore=wrong-cluster").start().expect(2, "wrong-cluster cannot be").expectNoWrites()
	staging.command(operators, "apply", "--plan", plan, "--yes").start().expect(1, "the plan is for another cluster").expectNoWrites()
	staging.command(acceptors, "accept", prod.fleet).start().expect(1, move, "nothing was tested").expectNoWrites()
	staging.expectAt(whole, "a")

	// Follow the message's advice.
	staging.writeFile("lab", staging.tied())
	staging.apply().until(after("withdraw")).kill()
	staging.expireLease()

	// Not even a node that is under way is finished for another cluster's fleet.
	staging.writeFile("lab", prod.tied())
	staging.apply().start().expect(1, move).expectNoWrites()
	staging.writeFile("lab", staging.tied())
	staging.finish(timeSliced)
}

func TestTies(t *testing.T) {
	scenario := scenarios(t)
	scenario("a read-only checkout is applied, and the cluster refuses another name", timeSliced, 1, func(t *testing.T, r *rig) {
		r.apply().readOnly().start().expect(0, `add the line "kubeSystemUID: `+r.uid())
		r.expectAt(timeSliced, "a")
		r.expectFile("lab", untied)
		r.expectAdoptedAs("lab")

		check(t, os.Rename(r.clusterFile("lab"), r.clusterFile("other")))
		r.apply().start().expect(1, `adopted as "lab"`, "adding kubeSystemUID: "+r.uid()).expectNoWrites()
		r.expectFile("other", untied)

		r.writeFile("other", r.tied())
		r.apply().start().expect(0)
		r.expectAdoptedAs("other")
		r.expectIdle(r.apply())
	})
	scenario("a run that is refused or not confirmed ties nothing", timeSliced, 1, func(_ *testing.T, r *rig) {
		r.command(operators, "apply", r.fleet).start().expect(1, "and tie lab to that cluster? [y/N]").expectNoWrites()
		r.runPod("notebook", "a", unowned, usesNoGPU)
		r.apply().start().expect(1, "--force").expectNoWrites()
		r.command(readers, "apply", r.fleet, "--yes", "--force").start().expect(1, "forbidden").expectNoWrites()
		r.expectFile("lab", untied)
	})
	scenario("a fleet whose nodes need no change is tied too", timeSliced, 1, func(_ *testing.T, r *rig) {
		r.finish(timeSliced)
		r.writeFile("lab", untied)
		r.command(operators, "apply", r.fleet).start().expect(0, "lab was not tied to this cluster")
		r.expectFile("lab", untied)
		r.apply().start().expect(0, "commit it").expectNoWrites()
		r.expectFile("lab", r.tied())
	})
	scenario("a saved plan ties its fleet", timeSliced, 1, func(t *testing.T, r *rig) {
		plan := filepath.Join(t.TempDir(), "plan.json")
		r.command(readers, "plan", r.fleet, "--out", plan).start().expect(0)
		saved := func() *process { return r.command(operators, "apply", "--plan", plan, "--yes") }
		r.adoptAs("other")
		saved().start().expect(1, `adopted as "other"`).expectNoWrites()
		r.adoptAs("")
		saved().start().expect(0, "commit it and render again")
		r.expectFile("lab", r.tied())
		r.expectAdoptedAs("lab")

		check(t, os.RemoveAll(r.fleet))
		saved().start().expect(0, `add the line "kubeSystemUID: `+r.uid()).expectNoWrites()
	})
	scenario("of two names at once, the later is refused", timeSliced, 1, func(_ *testing.T, r *rig) {
		p := r.apply().until(before("tie"))
		r.adoptAs("other")
		p.expect(1, `another run has adopted this cluster as "other"`)
		r.expectFile("lab", untied)
		r.expectAdoptedAs("other")
		r.expectAt(whole, "a")
	})
	scenario("where the name may not be recorded, the file's tie is needed and is enough", timeSliced, 1, func(_ *testing.T, r *rig) {
		denied := func() *process {
			p := r.apply()
			p.fate = func(w write) proxy.Fault { return map[bool]proxy.Fault{true: proxy.Deny}[w.step == "tie"] }
			return p
		}
		annotate := "kubectl annotate --overwrite namespace kube-system " + adoptedAs + "=lab"
		denied().readOnly().start().expect(1, "add the line", annotate).expectNoWrites()
		denied().start().expect(0, "commit it", annotate)
		r.expectFile("lab", r.tied())
		r.expectAt(timeSliced, "a")
	})
	scenario("a file that two clusters share is not tied", timeSliced, 1, func(t *testing.T, r *rig) {
		check(t, os.Symlink("lab.yaml", r.clusterFile("other")))
		r.apply("--cluster=lab").start().expect(0, "other.yaml is the same file")
		r.expectFile("other", untied)
		r.apply("--cluster=other").start().expect(1, `adopted as "lab"`).expectNoWrites()
	})
}

// readOnly stops the process from writing to any file. Unlike a file's mode, the limit also applies to root.
func (p *process) readOnly() *process { return p.afterShell("ulimit -f 0") }

func (r *rig) kubeSystem() metav1.ObjectMeta {
	r.t.Helper()
	namespace, err := r.Client.CoreV1().Namespaces().Get(r.t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	check(r.t, err)
	return namespace.ObjectMeta
}

func (r *rig) uid() string { return string(r.kubeSystem().UID) }

// tied returns the text of a fleet's cluster file that has this cluster's kubeSystemUID.
func (r *rig) tied() string { return untied + "kubeSystemUID: " + r.uid() + "\n" }

func (r *rig) adoptAs(name string) {
	r.t.Helper()
	patch := `{"metadata": {"annotations": {"` + adoptedAs + `": "` + name + `"}}}`
	_, err := r.Client.CoreV1().Namespaces().Patch(r.t.Context(), metav1.NamespaceSystem, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	check(r.t, err)
}

func (r *rig) expectAdoptedAs(name string) {
	r.t.Helper()
	if got := r.kubeSystem().Annotations[adoptedAs]; got != name {
		r.t.Errorf("the cluster is adopted as %q, want %q", got, name)
	}
}

func (r *rig) clusterFile(cluster string) string {
	return filepath.Join(r.fleet, "fleet", cluster+".yaml")
}

func (r *rig) writeFile(cluster, text string) {
	r.t.Helper()
	check(r.t, os.WriteFile(r.clusterFile(cluster), []byte(text), 0o600))
}

func (r *rig) expectFile(cluster, want string) {
	r.t.Helper()
	got, err := os.ReadFile(r.clusterFile(cluster))
	check(r.t, err)
	if string(got) != want {
		r.t.Errorf("the file of %s has %q, want %q", cluster, got, want)
	}
}
