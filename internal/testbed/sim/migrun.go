package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
)

type migRun struct {
	key      string
	snapshot map[string]string
	config   nvidia.MIGConfig
	applied  bool
	failure  error
}

// pausedApps are the app labels of the pods that must be gone before a run changes the GPUs.
var pausedApps = []string{appPlugin, appFeatures, appExporter, appDCGM}

// advance takes one step. After an error from the API server the step is taken again.
func (g *migManager) advance(ctx context.Context, m *machine, p *pod) error {
	switch g.next {
	case MIGAssert:
		g.assert(m, p)
		return nil
	case MIGPause:
		return g.pause(ctx, m)
	case MIGApply:
		return g.apply(ctx, m)
	case MIGRestore:
		return g.restore(ctx, m)
	default:
		return g.report(ctx, m)
	}
}

func (g *migManager) assert(m *machine, p *pod) {
	r := &g.run
	r.config, r.failure = nvidia.SelectMIGConfig(cmp.Or(g.builtIn, p.files.value["config.yaml"]), r.key)
	switch {
	case r.failure != nil || r.config.Matches(m.host):
		g.goTo(m, MIGRestore)
	case r.snapshot[labelMIGState] == "rebooting" && r.config.ChangesMode(m.host) && !m.modeAllowed:
		r.failure = errors.New("the MIG mode is still wrong after a reboot")
		g.goTo(m, MIGRestore)
	default:
		g.goTo(m, MIGPause)
	}
}

func (g *migManager) pause(ctx context.Context, m *machine) error {
	if err := m.setMIGState(ctx, "pending"); err != nil {
		return err
	}
	if err := m.setLabels(ctx, g.run.deployLabels("paused-for-mig-change")); err != nil {
		return err
	}
	g.goTo(m, MIGApply)
	return nil
}

func (g *migManager) apply(ctx context.Context, m *machine) error {
	for _, p := range m.sim.caches.pods.on(m.name) {
		if slices.Contains(pausedApps, p.Labels["app"]) {
			return nil
		}
	}
	r := &g.run
	if m.faults.MIGNeedsReboot && r.config.ChangesMode(m.host) && !m.modeAllowed {
		m.modePending = true
		if g.env["WITH_REBOOT"] == "true" {
			return g.reboot(ctx, m)
		}
		r.failure = errors.New("the MIG mode needs a reboot")
	} else {
		m.modePending, m.modeAllowed = false, false
		r.failure = m.partition(r.config)
	}
	r.applied = r.failure == nil
	g.goTo(m, MIGRestore)
	return nil
}

func (g *migManager) reboot(ctx context.Context, m *machine) error {
	err := m.setMIGState(ctx, "rebooting")
	if err == nil {
		m.rebootAsked.Store(true)
		m.loop.again("a reboot")
	}
	return err
}

func (m *machine) partition(config nvidia.MIGConfig) error {
	host, err := config.Apply(m.host)
	for i, device := range host.GPUs {
		switch {
		case len(device.Instances) == 0 || slices.Equal(device.Instances, m.host.GPUs[i].Instances):
		case m.faults.MIGFails:
			host.GPUs[i].Instances, err = nil, errors.New("creating instances failed")
		case m.faults.MIGWrongDevices:
			host.GPUs[i].Instances = device.Instances[1:]
		}
	}
	m.host = host
	return err
}

func (g *migManager) restore(ctx context.Context, m *machine) error {
	if g.run.applied {
		if err := m.restartValidator(ctx); err != nil {
			return err
		}
	}
	if g.run.applied || !g.restoredOnce {
		if err := m.setLabels(ctx, g.run.deployLabels("true")); err != nil {
			return err
		}
	}
	g.restoredOnce = g.restoredOnce || g.run.applied
	g.goTo(m, MIGReport)
	return nil
}

func (m *machine) restartValidator(ctx context.Context) error {
	for _, p := range m.sim.caches.pods.on(m.name) {
		if p.Labels["app"] == appValidator {
			return m.deletePod(ctx, p, nil)
		}
	}
	return nil
}

func (g *migManager) report(ctx context.Context, m *machine) error {
	state := "success"
	if g.run.failure != nil {
		state = "failed"
		m.sim.logf("%s: MIG run for %q: %v", m.name, g.run.key, g.run.failure)
	}
	err := m.setMIGState(ctx, state)
	if err == nil {
		g.end(m)
	}
	return err
}

func (m *machine) setMIGState(ctx context.Context, state string) error {
	m.sim.logf("%s: MIG state %s", m.name, state)
	return m.setLabels(ctx, map[string]*string{labelMIGState: &state})
}

// deployLabels returns the deploy labels to write: "false" for each that was "false" in the snapshot,
// and value for the others. This overwrites any change since the snapshot.
func (r migRun) deployLabels(value string) map[string]*string {
	labels := map[string]*string{}
	for _, suffix := range []string{"device-plugin", "gpu-feature-discovery", "dcgm-exporter", "dcgm", "nvsm", "client"} {
		switch old, present := r.snapshot[labelDeploy+suffix]; {
		case old == "false":
			labels[labelDeploy+suffix] = &old
		case present || suffix != "client":
			labels[labelDeploy+suffix] = &value
		}
	}
	return labels
}
