package sim

import (
	"context"
	"time"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
)

// A devicePlugin discovers the GPUs only when it loads its configuration.
type devicePlugin struct {
	configured
	offer      nvidia.Offer
	since      time.Time
	registered bool
}

func (d *devicePlugin) step(_ context.Context, m *machine, p *pod) (health, error) {
	health := d.sync(m, p, func(config nvidia.PluginConfig) (err error) {
		d.since, d.registered = time.Now(), false
		d.offer, err = config.Offer(m.host)
		return err
	})
	if d.loaded && !d.registered && !m.faults.NeverAdvertises && (d.offer.Sharing != "mps" || m.mpsAnswers()) {
		d.registered = m.loop.elapsed("the plugin to register", d.since, m.delays.Register)
	}
	return health, nil
}

// offer returns what a running plugin has registered with the kubelet.
func (m *machine) offer() nvidia.Offer {
	if d, ok := running[*devicePlugin](m); ok && d.loaded && d.registered {
		return d.offer
	}
	return nvidia.Offer{}
}

// An mpsDaemon has no readiness probe, so it is Ready whether or not it answers.
type mpsDaemon struct {
	configured
	serves bool
}

func (d *mpsDaemon) step(_ context.Context, m *machine, p *pod) (health, error) {
	return d.sync(m, p, func(config nvidia.PluginConfig) (err error) {
		d.serves, err = config.ServesMPS(m.host)
		return err
	}), nil
}

func (m *machine) mpsAnswers() bool {
	d, ok := running[*mpsDaemon](m)
	return ok && d.loaded && d.serves && !m.faults.NoMPSBinary
}

// featureDiscovery labels the node with the properties of its GPUs. The labels remain after its pod is gone.
type featureDiscovery struct {
	configured
	config nvidia.PluginConfig
	labels lagged[map[string]string]
}

func (f *featureDiscovery) step(ctx context.Context, m *machine, p *pod) (health, error) {
	health := f.sync(m, p, func(config nvidia.PluginConfig) error {
		f.config = config
		return nil
	})
	if !f.loaded {
		return health, nil
	}
	found, err := f.config.Features(m.host)
	if err != nil {
		return crashing(err), nil
	}
	want := f.labels.follow(m.loop, "feature labels", found, m.delays.Features)
	if changed := changedFeatures(m.node().Labels, want); want != nil && len(changed) > 0 {
		return health, m.setLabels(ctx, changed)
	}
	return health, nil
}

func changedFeatures(have, want map[string]string) map[string]*string {
	changed := map[string]*string{}
	for key := range have {
		if _, wanted := want[key]; !wanted && nvidia.IsFeatureLabel(key) {
			changed[key] = nil
		}
	}
	for key, value := range want {
		if old, ok := have[key]; !ok || old != value {
			changed[key] = &value
		}
	}
	return changed
}
