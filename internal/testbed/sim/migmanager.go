package sim

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
)

// A MIGStep is a step of the MIG manager's run, which begins by taking a
// snapshot of the node's labels.
type MIGStep string

// The steps, in order. MIGAssert leads straight to MIGRestore if there is nothing to do, or no such MIG config.
const (
	MIGAssert  MIGStep = "assert"  // compare the GPUs with the MIG config; the old state still shows
	MIGPause   MIGStep = "pause"   // write pending, and pause the deploy labels
	MIGApply   MIGStep = "apply"   // once the paused pods are gone, partition the GPUs
	MIGRestore MIGStep = "restore" // write the deploy labels of the snapshot
	MIGReport  MIGStep = "report"  // write success or failed
)

// A migManager starts a run when its pod starts and when the node's MIG config label changes, one run at a time.
type migManager struct {
	env      map[string]string
	builtIn  string // the file that it generated, if it has no custom one
	relabels int    // the label changes that it has handled
	// restoredOnce is set after a run has applied a config. From then on, a run that exits
	// early or fails no longer restores the deploy labels.
	restoredOnce bool

	next  MIGStep // empty between runs
	since time.Time
	run   migRun
}

func (g *migManager) step(ctx context.Context, m *machine, p *pod) (health, error) {
	if m.faults.MIGAbsent {
		*g = migManager{env: g.env, relabels: -1}
		return waiting("ImagePullBackOff", "the MIG manager's image is missing"), nil
	}
	if g.env["CONFIG_FILE"] == "" && g.builtIn == "" {
		if err := g.generate(ctx, m, p.object); err != nil {
			return health{}, err
		}
	}
	if node, relabels := m.nodeAndRelabels(); g.next == "" && relabels != g.relabels {
		if g.relabels = relabels; node.Labels[labelMIGConfig] != "" {
			g.begin(m, node)
		}
	}
	if g.next == "" || g.next == m.faults.MIGHold || !m.loop.elapsed("a MIG run", g.since, m.delays.MIGStep) {
		return health{}, nil
	}
	return health{}, g.advance(ctx, m, p)
}

// generate writes the built-in MIG configs to a ConfigMap, as the manager does when it has no custom file.
func (g *migManager) generate(ctx context.Context, m *machine, p *corev1.Pod) error {
	builtIn := nvidia.BuiltInMIGConfigs(m.host)
	_, err := m.sim.client.CoreV1().ConfigMaps(p.Namespace).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: m.name + "-mig-config"},
		Data:       map[string]string{"config.yaml": builtIn},
	}, metav1.CreateOptions{})
	if err = ignoreStale(err); err == nil {
		g.builtIn = builtIn
	}
	return err
}

func (g *migManager) begin(m *machine, node *corev1.Node) {
	g.run = migRun{key: node.Labels[labelMIGConfig], snapshot: node.Labels}
	m.sim.logf("%s: MIG run for %q begins", m.name, g.run.key)
	g.goTo(m, MIGAssert)
}

func (g *migManager) goTo(m *machine, step MIGStep) {
	g.next, g.since = step, time.Now()
	m.loop.again("a MIG run")
}

// end finishes the run, and starts another if the label was changed or removed meanwhile.
func (g *migManager) end(m *machine) {
	m.migRuns++
	node, relabels := m.nodeAndRelabels()
	g.next, g.relabels = "", relabels
	if node.Labels[labelMIGConfig] != g.run.key {
		g.begin(m, node)
	}
}
