package fit

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An inUse is the present state of a node's DRA devices.
type inUse struct {
	structured.AllocatedState
	// taints is set if the devices' taints count. intricate is set if a list of the free devices does not say what they can serve.
	taints, intricate bool
}

// needsAllocator reports whether allocating the claims takes more than finding separate devices for each request.
func needsAllocator(d *demand, asks []ask, g *gpus) bool {
	return g.inUse != nil && g.inUse.intricate || slices.ContainsFunc(d.Claims, func(k claim) bool { return len(k.Constraints) > 0 }) ||
		slices.ContainsFunc(g.slices, func(s *resourcev1.ResourceSlice) bool { return len(s.Spec.SharedCounters) > 0 }) ||
		slices.ContainsFunc(asks, func(a ask) bool {
			all := options(a.DeviceRequest)
			return len(all) > 1 || all[0].Capacity != nil || all[0].AllocationMode == resourcev1.DeviceAllocationModeAll
		})
}

// consultAllocator runs the scheduler's own DRA allocator, which needs real ResourceSlices.
func (c *catalog) consultAllocator(d *demand, asks []ask, g *gpus) (o outcome) {
	undecided := outcome{unknown: "whether the devices meet the claim's constraints"}
	// The allocator may panic, because it assumes API server validation that a manifest has not had.
	defer func() {
		if recover() != nil {
			o = undecided
		}
	}()
	if g.slices == nil || c.shared && g.inUse == nil {
		return undecided
	}
	ctx := &stepLimit{Context: klog.NewContext(context.Background(), klog.Logger{}), steps: allocatorSteps, abandoned: d.abandoned}
	state := ptr.Deref(g.inUse, inUse{})
	features := structured.Features{
		AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, ConsumableCapacity: true, DeviceBindingAndStatus: true, DeviceTaints: state.taints,
	}
	allocator, err := structured.NewAllocator(ctx, features, state.AllocatedState, c, wholePools(g.slices), allocation.Expressions())
	if err != nil {
		return undecided
	}
	node := &corev1.Node{}
	node.Name = *g.slices[0].Spec.NodeName
	result, err := allocator.Allocate(ctx, node, asClaims(d, asks))
	// This error has no type of its own. It makes the scheduler stop looking at other nodes.
	aborts := err != nil && strings.Contains(err.Error(), "constraint would not be satisfied")
	switch {
	case err != nil && !aborts:
		return undecided
	case result != nil:
		return outcome{}
	}
	o = refusal(Unschedulable, "no set of its devices meets the whole claim"+matchedAttributes(d), func() *change {
		if !slices.ContainsFunc(d.Claims, func(k claim) bool { return len(k.Constraints) > 0 }) {
			return nil
		}
		return &change{text: "drop the claim's constraints", cost: costDrop, apply: func(d *demand) {
			for i := range d.Claims {
				d.Claims[i].Constraints = nil
			}
		}}
	})
	if aborts {
		o.warning = "may stay Pending, because the scheduler gives up at a node where allocationMode All breaks the claim's constraint"
	}
	return o
}

// matchedAttributes returns a remark that names the claims' matchAttribute constraints, or "".
func matchedAttributes(d *demand) string {
	var names []string
	for _, k := range d.Claims {
		for _, constraint := range k.Constraints {
			if constraint.MatchAttribute != nil {
				names = appendUnique(names, string(*constraint.MatchAttribute))
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ", with its matchAttribute " + diag.List(names)
}

// asClaims returns the pod's claims, and one more for each of its extended resources.
func asClaims(d *demand, asks []ask) []*resourcev1.ResourceClaim {
	claims := make([]*resourcev1.ResourceClaim, len(d.Claims))
	for i, k := range d.Claims {
		claims[i] = &resourcev1.ResourceClaim{Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Constraints: k.Constraints}}}
	}
	for _, a := range asks {
		if a.resource != "" {
			a.claim = len(claims)
			claims = append(claims, &resourcev1.ResourceClaim{})
		}
		all := options(a.DeviceRequest)
		r := resourcev1.DeviceRequest{Name: a.Name}
		if a.Exactly == nil {
			r.FirstAvailable = all
		} else {
			r.Exactly = a.Exactly.DeepCopy()
			r.Exactly.AllocationMode = all[0].AllocationMode
			r.Exactly.Count = all[0].Count
		}
		devices := &claims[a.claim].Spec.Devices
		devices.Requests = append(devices.Requests, r)
	}
	return claims
}

// wholePools sets each pool's ResourceSliceCount to the number of ResourceSlices that were
// seen, because the allocator skips a pool that is still being published.
func wholePools(published []*resourcev1.ResourceSlice) []*resourcev1.ResourceSlice {
	counts := map[string]int64{}
	for _, s := range published {
		counts[s.Spec.Pool.Name]++
	}
	whole := make([]*resourcev1.ResourceSlice, len(published))
	for i, s := range published {
		whole[i] = new(*s)
		whole[i].Spec.Pool.ResourceSliceCount = counts[s.Spec.Pool.Name]
	}
	return whole
}

// allocatorSteps bounds a search that can take exponential time.
const allocatorSteps = 5000

// A stepLimit is a Context that expires after a number of steps, not seconds, so that
// the same input always gets the same verdict. The allocator calls Err at each step.
type stepLimit struct {
	context.Context
	steps     int
	abandoned signal
}

func (b *stepLimit) Err() error {
	b.steps--
	if b.steps < 0 || b.abandoned.closed() {
		return context.DeadlineExceeded
	}
	return nil
}
