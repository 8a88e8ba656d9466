package fleet

import (
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// deviceClasses returns a DeviceClass for each class that a DRA pool provides, followed by the kept ones.
func (c *Cluster) deviceClasses(kept []site.DeviceClass) []*values.Value {
	var objects []*values.Value
	for _, k := range c.Classes {
		if k.ThroughDRA() {
			objects = append(objects, deviceClass(k.At, k.Name, k.ResourceName(), k.selector()))
		}
	}
	for _, old := range kept {
		objects = append(objects, deviceClass(old.Pos, old.Name, old.Resource.Value, old.Selectors...))
	}
	return objects
}

// selector returns the CEL expression that selects the class's devices.
func (k *Class) selector() string {
	var products []string
	for _, o := range k.Offers {
		if o.Pool.Advertiser == site.DRA {
			for _, name := range o.Pool.Products() {
				products = append(products, celString(name))
			}
		}
	}
	products = slices.Compact(slices.Sorted(slices.Values(products)))
	product := site.DeviceAttribute("productName") + " == " + products[0]
	if len(products) > 1 {
		product = site.DeviceAttribute("productName") + " in [" + strings.Join(products, ", ") + "]"
	}
	if k.MIG == "" {
		return site.DeviceSelector("gpu") + " && " + product
	}
	return site.DeviceSelector("mig") + " && " + product + " && " + site.DeviceAttribute("profile") + " == " + celString(k.MIG)
}

// celString quotes text for CEL, whose escapes include all of Go's.
func celString(s string) string {
	quoted := strconv.Quote(s)
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`) + "'"
}

func deviceClass(at diag.Pos, name, resource string, expressions ...string) *values.Value {
	var selectors []*values.Value
	for _, e := range expressions {
		selectors = append(selectors, values.Nest(keys("cel.expression"), values.NewString(at, e)))
	}
	return object(at, resourcev1.SchemeGroupVersion.String(), site.KindDeviceClass, "", name,
		values.NewMap(at, text(at, "extendedResourceName", resource), values.F("selectors", values.NewList(at, selectors...))))
}

func object(at diag.Pos, apiVersion, kind, namespace, name string, spec *values.Value) *values.Value {
	labels := textMap(at, site.LabelManagedBy, site.ManagedByUs)
	metadata := values.NewMap(at, text(at, "name", name), text(at, "namespace", namespace), values.F("labels", labels))
	return values.NewMap(at, text(at, "apiVersion", apiVersion), text(at, "kind", kind), values.F("metadata", metadata), values.F("spec", spec))
}
