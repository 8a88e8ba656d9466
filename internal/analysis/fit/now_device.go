package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A holding is one claim's use of a device.
type holding struct {
	claim *resourcev1.ResourceClaim
	*resourcev1.DeviceRequestAllocationResult
}

func (p *Present) addClaim(c *resourcev1.ResourceClaim) {
	p.claims[rollout.InNamespace(c, c.Name)] = c
	if c.Status.Allocation == nil {
		return
	}
	for i := range c.Status.Allocation.Devices.Results {
		if r := &c.Status.Allocation.Devices.Results[i]; !ptr.Deref(r.AdminAccess, false) {
			id := structured.MakeDeviceID(r.Driver, r.Pool, r.Device)
			p.holdings[id] = append(p.holdings[id], holding{c, r})
		}
	}
}

// published are the DRA devices of one node, with the claims that have them.
type published struct {
	slices []*resourcev1.ResourceSlice
	// shape is the same for nodes with identical devices. devices are in the order that it assumes.
	shape   string
	devices []publishedDevice
	tainted bool
	// users are the pods on the node that use each claim.
	users map[*resourcev1.ResourceClaim][]*room.Footprint
	// whole is the occupancy with all those pods, or nil until it is needed.
	whole *occupancy
}

type publishedDevice struct {
	*resourcev1.Device
	id       structured.DeviceID
	holdings []holding
}

func (p *Present) publishedBy(n *node) *published {
	all := &published{slices: newest(n.seen.ResourceSlices), users: map[*resourcev1.ResourceClaim][]*room.Footprint{}}
	all.shape = fingerprint(all.slices, classesNameGPUs(p.site.DeviceClasses))
	for _, s := range all.slices {
		for i := range s.Spec.Devices {
			d := &s.Spec.Devices[i]
			id := structured.MakeDeviceID(s.Spec.Driver, s.Spec.Pool.Name, d.Name)
			all.devices = append(all.devices, publishedDevice{d, id, p.holdings[id]})
			all.tainted = all.tainted || len(d.Taints) > 0
		}
	}
	slices.SortFunc(all.devices, func(a, b publishedDevice) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (all *published) addUser(f *room.Footprint, claims []*resourcev1.ResourceClaim) {
	for _, c := range claims {
		all.users[c] = append(all.users[c], f)
	}
}

// share returns how many of the devices a pod has, alone or with others.
func (all *published) share(f *room.Footprint) int64 {
	var count int64
	for _, d := range all.devices {
		if slices.ContainsFunc(d.holdings, func(h holding) bool { return slices.Contains(all.users[h.claim], f) }) {
			count++
		}
	}
	return count
}

// An occupancy says which devices of a node are taken.
type occupancy struct {
	// key is the same for identical nodes whose devices are taken alike.
	key string
	// holdings has an entry for each device. free counts the devices that no claim has to itself.
	holdings [][]holding
	free     int64
	// shared is set if a device that several claims can use is in use.
	shared bool
}

// without returns the occupancy once some pods are gone. A claim keeps its devices until its last pod is.
func (all *published) without(gone sets.Set[*room.Footprint]) *occupancy {
	if len(gone) == 0 && all.whole != nil {
		return all.whole
	}
	o := &occupancy{holdings: make([][]holding, len(all.devices))}
	key := []byte(all.shape)
	for i, d := range all.devices {
		key = append(key, '/')
		for _, h := range d.holdings {
			if users := all.users[h.claim]; len(users) > 0 && gone.HasAll(users...) {
				continue
			}
			o.holdings[i] = append(o.holdings[i], h)
			key = append(key, 'x')
			if h.ShareID != nil {
				o.shared = true
				key = fmt.Append(key, h.ConsumedCapacity)
			}
		}
		if o.isFree(i) {
			o.free++
		}
		for _, t := range d.Taints {
			key = fmt.Appendf(key, "%q", []string{t.Key, t.Value, string(t.Effect)})
		}
	}
	o.key = string(key)
	if len(gone) == 0 {
		all.whole = o
	}
	return o
}

func (o *occupancy) isFree(device int) bool {
	return !slices.ContainsFunc(o.holdings[device], func(h holding) bool { return h.ShareID == nil })
}

// A deviceNeed is what a pod asks of a node's DRA devices.
type deviceNeed struct {
	asks []ask
	// key is the same for equal asks, and subject names them.
	key, subject string
	// least is how many free devices they take, at least.
	least int64
	// admin is set if one may have a device that is taken. namesGPUs is set if one tells identical devices apart.
	admin, namesGPUs bool
	// ofGPUs is set if one can be met only by NVIDIA's GPUs.
	ofGPUs bool
}

// deviceNeed returns the need of the pod's claims and of those of its resources, or nil if there is none.
func (w *waiter) deviceNeed(resources []request) *deviceNeed {
	if len(resources)+len(w.trial.Claims) == 0 {
		return nil
	}
	var names string
	for _, r := range resources {
		names += r.Name + " "
	}
	if w.needs[names] != nil {
		return w.needs[names]
	}
	c := w.trial.catalog
	n := &deviceNeed{
		asks: c.asks(w.trial.demand, resources), key: fmt.Sprint(resources, w.claimsKey), namesGPUs: slices.ContainsFunc(w.trial.Claims, claim.namesGPUs),
	}
	var subjects []string
	for _, a := range n.asks {
		all := options(a.DeviceRequest)
		if len(all) == 0 || c.hasUndecidedClass(a.DeviceRequest) {
			continue
		}
		subjects = appendUnique(subjects, a.subject())
		n.ofGPUs = true
		n.admin = n.admin || isAdmin(a.DeviceRequest)
		n.least += slices.MinFunc(all, func(x, y resourcev1.DeviceSubRequest) int { return cmp.Compare(x.Count, y.Count) }).Count
	}
	n.subject = diag.List(subjects)
	w.needs[names] = n
	return n
}

// A deviceTrial identifies a need on a node's devices.
type deviceTrial struct {
	need, occupancy string
	// node is set only if the need tells identical devices apart.
	node   string
	healed bool
}

// allocate evaluates a need against the free devices of a node. If healed is set, it ignores their taints.
func (w *waiter) allocate(n *deviceNeed, h *host, o *occupancy, healed bool) outcome {
	p := w.present
	key := deviceTrial{need: n.key, occupancy: o.key, healed: healed && h.published.tainted}
	if n.namesGPUs {
		key.node = h.name
	}
	if known, has := p.allocated[key]; has {
		return known
	}
	var free []device
	for i, d := range p.classify(h.published, key.node) {
		if n.admin || o.isFree(i) {
			free = append(free, d)
		}
	}
	g := &gpus{slices: h.published.slices, dra: func() []device { return free }}
	g.inUse = &inUse{AllocatedState: h.published.state(o), taints: h.published.tainted && !healed}
	g.inUse.intricate = g.inUse.taints || o.shared || n.admin
	p.allocated[key] = p.cluster.catalog.allocateDRA(w.trial.demand, n.asks, g)
	return p.allocated[key]
}

// classify returns a node's devices with their classes. Identical nodes share the result, unless one is named.
func (p *Present) classify(all *published, node string) []device {
	key := strings.Join([]string{all.shape, node}, " ")
	if p.classified[key] == nil {
		sorted := &resourcev1.ResourceSlice{}
		for _, d := range all.devices {
			sorted.Spec.Devices = append(sorted.Spec.Devices, *d.Device)
		}
		p.classified[key] = realDevices([]*resourcev1.ResourceSlice{sorted}, p.site.DeviceClasses)
	}
	return p.classified[key]
}

// state returns an occupancy as the scheduler gives it to its allocator.
func (all *published) state(o *occupancy) structured.AllocatedState {
	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for i, d := range all.devices {
		for _, h := range o.holdings[i] {
			if h.ShareID == nil {
				state.AllocatedDevices.Insert(d.id)
				continue
			}
			state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(d.id, h.ShareID))
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(d.id, h.ConsumedCapacity))
		}
	}
	return state
}
