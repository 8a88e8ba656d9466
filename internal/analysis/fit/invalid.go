package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
)

// invalidPod says why the API server would reject the pod's resources, or returns "".
func invalidPod(spec *corev1.PodSpec) string {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if problem := invalidResources(&containers[i].Resources, spec.ResourceClaims); problem != "" {
				return strings.TrimSpace("container "+containers[i].Name) + " " + problem
			}
		}
	}
	for _, ref := range spec.ResourceClaims {
		if (ref.ResourceClaimName == nil) == (ref.ResourceClaimTemplateName == nil) {
			return "the claim " + ref.Name + " needs either resourceClaimName or resourceClaimTemplateName"
		}
	}
	return ""
}

func invalidResources(r *corev1.ResourceRequirements, claims []corev1.PodResourceClaim) string {
	asked := overlaid(r.Limits, r.Requests)
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		request := asked[name]
		extended := isExtended(string(name))
		// Names under kubernetes.io may be overcommitted, as CPU is.
		exact := extended && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
		limit, limited := r.Limits[name]
		switch {
		case !extended && !isStandard(name):
			return fmt.Sprintf("asks for %s, which is no resource: a device's name has a domain, as in nvidia.com/gpu", name)
		case request.Sign() < 0:
			return fmt.Sprintf("asks for %s of %s", &request, name)
		case exact && !limited:
			return fmt.Sprintf("requests %s without a limit, and the two must be equal", name)
		case exact && request.Cmp(limit) != 0:
			return fmt.Sprintf("requests %s of %s with a limit of %s, and the two must be equal", &request, name, &limit)
		case exact && request.MilliValue()%1000 != 0 && amount(name, request) < maxAmount/1000:
			return fmt.Sprintf("asks for %s of %s, which comes only in whole numbers", request.AsDec(), name)
		case limited && request.Cmp(limit) > 0:
			return fmt.Sprintf("requests %s of %s, which is over its limit of %s", &request, name, &limit)
		}
	}
	for _, used := range r.Claims {
		if !slices.ContainsFunc(claims, func(c corev1.PodResourceClaim) bool { return c.Name == used.Name }) {
			return "uses the claim " + used.Name + ", which is not among the pod's resourceClaims"
		}
	}
	return ""
}

func isStandard(name corev1.ResourceName) bool {
	return everyNodeHas(string(name)) || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// invalid says why the claim could not be created or allocated, or returns "".
func (k claim) invalid() string {
	var devices int64
	for i, r := range k.Requests {
		if r.Name == "" || slices.ContainsFunc(k.Requests[:i], func(other resourcev1.DeviceRequest) bool { return other.Name == r.Name }) {
			return "each request of a claim needs a name of its own"
		}
		if (r.Exactly == nil) == (len(r.FirstAvailable) == 0) {
			return "the claim's request " + r.Name + " needs either exactly or firstAvailable, with deviceClassName under it"
		}
		fewest := int64(maxAmount)
		for _, o := range options(r) {
			if problem := invalidOption(o); problem != "" {
				return "the claim's request " + r.Name + " " + problem
			}
			fewest = min(fewest, o.Count)
		}
		devices += fewest
		if devices > resourcev1.AllocationResultsMaxSize {
			return fmt.Sprintf("a claim can have at most %d devices", resourcev1.AllocationResultsMaxSize)
		}
	}
	return ""
}

func invalidOption(o resourcev1.DeviceSubRequest) string {
	if o.DeviceClassName == "" {
		return "has no deviceClassName"
	}
	for _, expression := range expressions(o) {
		if len(expression) > resourcev1.CELSelectorExpressionMaxLength {
			return fmt.Sprintf("has a selector of more than %d bytes", resourcev1.CELSelectorExpressionMaxLength)
		}
		if err := allocation.Expressions().GetOrCompile(expression).Error; err != nil {
			first, _, _ := strings.Cut(err.Error(), "\n")
			return "has a selector that does not compile: " + strings.TrimPrefix(first, "compilation failed: ")
		}
	}
	return ""
}
