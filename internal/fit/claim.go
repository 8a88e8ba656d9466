package fit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/site"
)

// A deviceRequest asks for devices through DRA. Any one of its options meets it.
type deviceRequest struct {
	Options []option
	// Admin access takes no device from other requests.
	Admin bool
}

type option struct {
	Class string
	Count int64
	// Selectors are the request's own CEL, beside that of its class.
	Selectors []string
}

func newOption(class string, count int64, selectors []resourcev1.DeviceSelector) option {
	o := option{Class: class, Count: max(count, 1)}
	for _, s := range selectors {
		if s.CEL != nil {
			o.Selectors = append(o.Selectors, s.CEL.Expression)
		}
	}
	return o
}

// A catalog holds the objects that a pod refers to by name.
type catalog struct {
	claims, templates map[types.NamespacedName]*resourcev1.ResourceClaimSpec
	// classes tells, for each DeviceClass, whether the Allocation knows which devices it selects.
	classes map[string]bool
	// served holds the DeviceClasses of each extended resource name.
	served map[string][]string
	// complete is set where a DeviceClass that is not here does not exist.
	complete bool
	// shared is set where DRA may give one device to several claims.
	shared bool
}

func newCatalog(s *site.Site) catalog {
	c := catalog{
		claims:    map[types.NamespacedName]*resourcev1.ResourceClaimSpec{},
		templates: map[types.NamespacedName]*resourcev1.ResourceClaimSpec{},
		classes:   map[string]bool{}, served: map[string][]string{},
		complete: s.Holds(site.KindDeviceClass),
		shared:   s.DRA != nil && site.On(s.DRA.Gates["ConsumableShares"]) == site.Yes,
	}
	for _, claim := range s.Cluster.Claims {
		c.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = &claim.Spec
	}
	for _, t := range s.Cluster.ClaimTemplates {
		c.templates[types.NamespacedName{Namespace: t.Namespace, Name: t.Name}] = &t.Spec.Spec
	}
	for _, class := range s.DeviceClasses {
		c.classes[class.Name] = strings.Contains(strings.Join(class.Selectors, " "), site.DRADriverName) && allocation.Predictable(class.Selectors)
		if name := class.Resource.Value; name != "" {
			c.served[name] = append(c.served[name], class.Name)
		}
	}
	return c
}

// undecided reports whether any node might have devices of the class, for all
// that the input shows. That is so for the classes of other drivers.
func (c catalog) undecided(o option) bool {
	decided, exists := c.classes[o.Class]
	return !decided && (exists || !c.complete)
}

// deviceRequests returns what the pod's claims ask for, as far as they were given.
func (c catalog) deviceRequests(namespace string, spec *corev1.PodSpec) []deviceRequest {
	var requests []deviceRequest
	var named []string
	for _, ref := range spec.ResourceClaims {
		var claim *resourcev1.ResourceClaimSpec
		switch {
		case ref.ResourceClaimTemplateName != nil:
			claim = c.templates[types.NamespacedName{Namespace: namespace, Name: *ref.ResourceClaimTemplateName}]
		case ref.ResourceClaimName != nil && !slices.Contains(named, *ref.ResourceClaimName):
			named = append(named, *ref.ResourceClaimName)
			claim = c.claims[types.NamespacedName{Namespace: namespace, Name: *ref.ResourceClaimName}]
		}
		if claim == nil {
			continue
		}
		for _, r := range claim.Devices.Requests {
			requests = append(requests, newDeviceRequest(r))
		}
	}
	return requests
}

// newDeviceRequest counts one device where the count is left out: that is the
// default, and also the least that the mode All accepts.
func newDeviceRequest(r resourcev1.DeviceRequest) deviceRequest {
	if e := r.Exactly; e != nil {
		return deviceRequest{Options: []option{newOption(e.DeviceClassName, e.Count, e.Selectors)}, Admin: e.AdminAccess != nil && *e.AdminAccess}
	}
	var request deviceRequest
	for _, sub := range r.FirstAvailable {
		request.Options = append(request.Options, newOption(sub.DeviceClassName, sub.Count, sub.Selectors))
	}
	return request
}

// byClass returns the DRA request that an extended resource stands for. It has
// no options where no DeviceClass serves that name.
func (c catalog) byClass(r request) deviceRequest {
	classes := c.served[r.Name]
	if class, implicit := strings.CutPrefix(r.Name, resourcev1.ResourceDeviceClassPrefix); implicit {
		classes = []string{class}
	}
	var request deviceRequest
	for _, class := range classes {
		request.Options = append(request.Options, option{Class: class, Count: r.Amount})
	}
	return request
}
