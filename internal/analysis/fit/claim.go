package fit

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Claims finds a ResourceClaim or a ResourceClaimTemplate, or returns nil.
type Claims func(kind, namespace, name string) *resourcev1.ResourceClaimSpec

// WithClaims returns a copy of the Cluster that looks for claims in more before its own.
// It is cheap, because claims change more often than nodes.
func (c *Cluster) WithClaims(more Claims) *Cluster {
	with := *c
	with.claims = func(kind, namespace, name string) *resourcev1.ResourceClaimSpec {
		if spec := more(kind, namespace, name); spec != nil {
			return spec
		}
		return c.claims(kind, namespace, name)
	}
	return &with
}

// A claimIndex is keyed by kind, namespace and name.
type claimIndex map[[3]string]*resourcev1.ResourceClaimSpec

func (x claimIndex) find(kind, namespace, name string) *resourcev1.ResourceClaimSpec {
	return x[[3]string{kind, namespace, name}]
}

func claimsOf(s *site.Site) Claims {
	index := claimIndex{}
	for _, c := range s.Cluster.Claims {
		index[[3]string{site.KindResourceClaim, c.Namespace, c.Name}] = &c.Spec
	}
	for _, t := range s.Cluster.ClaimTemplates {
		index[[3]string{site.KindResourceClaimTemplate, t.Namespace, t.Name}] = &t.Spec.Spec
	}
	return index.find
}

// A claim is what one ResourceClaim asks for.
type claim struct {
	resourcev1.DeviceClaim
	// Existing is set for a claim that is not created for the pod, and so uses no more quota.
	Existing bool
}

// maxClaims bounds the work for one pod, which may name one large template thousands of times.
const maxClaims = 64

// claimsFor returns the pod's claims, and describes those that are not in the input.
func (c *Cluster) claimsFor(namespace string, spec *corev1.PodSpec) (claims []claim, missing []string) {
	var named []string
	for i, ref := range spec.ResourceClaims {
		if i == maxClaims {
			return claims, append(missing, fmt.Sprintf("what its claims after the first %d ask for", maxClaims))
		}
		kind := site.KindResourceClaimTemplate
		name := ref.ResourceClaimTemplateName
		if name == nil {
			kind = site.KindResourceClaim
			name = ref.ResourceClaimName
			if name == nil || slices.Contains(named, *name) {
				continue
			}
			named = append(named, *name)
		}
		if found := c.claims(kind, namespace, *name); found != nil {
			claims = append(claims, claim{DeviceClaim: found.Devices, Existing: kind == site.KindResourceClaim})
		} else {
			missing = appendUnique(missing, "what "+kind+" "+*name+" asks for, as it was not found")
		}
	}
	return claims, missing
}

// options returns the alternatives that can meet a request, with the API server's defaults.
// Allocation mode All gets the count 1, the fewest devices that satisfy it.
func options(r resourcev1.DeviceRequest) []resourcev1.DeviceSubRequest {
	all := slices.Clone(r.FirstAvailable)
	if e := r.Exactly; e != nil {
		all = append(all, resourcev1.DeviceSubRequest{
			DeviceClassName: e.DeviceClassName, Selectors: e.Selectors, AllocationMode: e.AllocationMode, Count: e.Count, Capacity: e.Capacity,
		})
	}
	for i := range all {
		all[i].Count = max(all[i].Count, 1)
		if all[i].AllocationMode == "" {
			all[i].AllocationMode = resourcev1.DeviceAllocationModeExactCount
		}
	}
	return all
}

func isAdmin(r resourcev1.DeviceRequest) bool {
	return r.Exactly != nil && r.Exactly.AdminAccess != nil && *r.Exactly.AdminAccess
}

func expressions(o resourcev1.DeviceSubRequest) []string {
	var all []string
	for _, s := range o.Selectors {
		if s.CEL != nil {
			all = append(all, s.CEL.Expression)
		}
	}
	return all
}

// identity matches the device attributes that identify one particular GPU.
var identity = regexp.MustCompile(`\b(uuid|parentUUID|pciBusID)\b`)

func (k claim) namesGPUs() bool {
	return slices.ContainsFunc(k.Requests, func(r resourcev1.DeviceRequest) bool {
		return slices.ContainsFunc(options(r), func(o resourcev1.DeviceSubRequest) bool {
			return slices.ContainsFunc(expressions(o), identity.MatchString)
		})
	})
}
