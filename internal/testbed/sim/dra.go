package sim

import (
	"context"
	"math/rand/v2"
	"path"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
)

// A draPlugin is the DRA kubelet plugin. It discovers the GPUs only once, when it starts.
type draPlugin struct {
	root       string
	since      time.Time
	devices    []resourcev1.Device
	registered bool
}

func (d *draPlugin) step(_ context.Context, m *machine, _ *pod) (health, error) {
	if d.since.IsZero() {
		if m.host.Model == nil || m.operatorDriver() != (path.Clean(d.root) == "/run/nvidia/driver") {
			return waiting("PodInitializing", "no driver under %s", d.root), nil
		}
		d.since, d.devices = time.Now(), m.host.Devices(m.name)
		// The real plugin lists devices in the random order of a Go map.
		rand.Shuffle(len(d.devices), func(i, j int) { d.devices[i], d.devices[j] = d.devices[j], d.devices[i] })
	}
	if !d.registered && !m.faults.NeverAdvertises && m.loop.elapsed("the DRA plugin to register", d.since, m.delays.Register) {
		d.registered = true
		m.loop.again("pods that wait for the DRA plugin")
	}
	return health{}, nil
}

func (m *machine) draServes() bool {
	d, ok := running[*draPlugin](m)
	return ok && d.registered
}

// reportSlices publishes a running plugin's ResourceSlice at once, and deletes a stopped plugin's after a delay.
func (m *machine) reportSlices(ctx context.Context) error {
	if m.faults.StaleSlices {
		return nil
	}
	existing := slices.DeleteFunc(m.sim.caches.slices.on(m.name), func(s *resourcev1.ResourceSlice) bool {
		return s.Name != m.sliceName()
	})
	if d, ok := running[*draPlugin](m); ok && d.registered {
		m.published = lagged[[]resourcev1.Device]{value: d.devices}
		return ignoreStale(m.publish(ctx, existing, d.devices))
	}
	if m.published.follow(m.loop, "a stopped DRA plugin's ResourceSlice to go", nil, m.delays.SliceWipe) != nil || len(existing) == 0 {
		return nil
	}
	return ignoreStale(m.sim.client.ResourceV1().ResourceSlices().Delete(ctx, m.sliceName(), metav1.DeleteOptions{}))
}

// sliceName looks generated, but is fixed so that a stale cache cannot cause a second ResourceSlice.
func (m *machine) sliceName() string {
	return "00000-" + nvidia.DRADriver + "-" + m.name + "-" + string(m.uid[:5])
}

func (m *machine) publish(ctx context.Context, existing []*resourcev1.ResourceSlice, devices []resourcev1.Device) error {
	client := m.sim.client.ResourceV1().ResourceSlices()
	if len(existing) == 0 {
		_, err := client.Create(ctx, m.newSlice(devices), metav1.CreateOptions{})
		return err
	}
	if equality.Semantic.DeepEqual(existing[0].Spec.Devices, devices) {
		return nil
	}
	// The pool's generation stays: one write replaces the whole pool.
	slice := existing[0].DeepCopy()
	slice.Spec.Devices = devices
	_, err := client.Update(ctx, slice, metav1.UpdateOptions{})
	return err
}

func (m *machine) newSlice(devices []resourcev1.Device) *resourcev1.ResourceSlice {
	return &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{
			Name:            m.sliceName(),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: m.name, UID: m.uid, Controller: new(true)}},
		},
		Spec: resourcev1.ResourceSliceSpec{
			Driver:   nvidia.DRADriver,
			NodeName: new(m.name),
			Pool:     resourcev1.ResourcePool{Name: m.name, Generation: 1, ResourceSliceCount: 1},
			Devices:  devices,
		},
	}
}
