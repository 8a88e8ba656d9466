package fleet

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// offeringDocument returns the Offering document, which tells the cluster's users what they can request.
func (c *Cluster) offeringDocument() *values.Value {
	var classes []*values.Value
	for _, k := range c.Classes {
		if len(k.Offers) > 0 {
			classes = append(classes, k.offering())
		}
	}
	return c.document(site.KindOffering, "classes", classes)
}

func (k *Class) offering() *values.Value {
	var pools, models []string
	var byPool []*values.Value
	for _, o := range k.Offers {
		pools = append(pools, o.Pool.Name)
		models = append(models, o.Pool.Model)
		byPool = append(byPool, o.offering(k.At))
	}
	deviceClass := ""
	if k.ThroughDRA() {
		deviceClass = k.Name
	}
	untainted := slices.DeleteFunc(slices.Clone(k.Offers), func(o Offer) bool { return len(o.Pool.taintsToTolerate()) > 0 })
	at := k.At
	return values.NewMap(at,
		text(at, "name", k.Name), text(at, "description", k.Description), text(at, "resource", k.ResourceName()), text(at, "deviceClass", deviceClass),
		values.F("models", values.NewStrings(at, slices.Compact(slices.Sorted(slices.Values(models))))),
		text(at, "mig", k.MIG), text(at, "sharing", string(k.Sharing)), memoryField(at, k.Offers...),
		values.F("quotaKeys", values.NewStrings(at, k.quotaKeys())), totalField(at, k.Offers...),
		values.F("mostOnOneNode", values.NewInt(at, mostOnOneNode(k.Offers))),
		values.F("mostWithoutTolerations", values.NewInt(at, mostOnOneNode(untainted))),
		values.F("pools", values.NewStrings(at, pools)), values.F("byPool", values.NewList(at, byPool...)),
	)
}

func (o Offer) offering(at diag.Pos) *values.Value {
	return values.NewMap(at, text(at, "name", o.Pool.Name), memoryField(at, o), totalField(at, o),
		values.F("mostOnOneNode", values.NewInt(at, o.Device.Units)), taintsField(at, o.Pool.taintsToTolerate()))
}

func (p *Pool) taintsToTolerate() []Taint {
	return slices.DeleteFunc(slices.Clone(p.Taints), func(t Taint) bool { return t.Effect == string(corev1.TaintEffectPreferNoSchedule) })
}

func mostOnOneNode(offers []Offer) int {
	most := 0
	for _, o := range offers {
		most = max(most, o.Device.Units)
	}
	return most
}

// totalField counts the devices. It is empty if a pool has a selector or several GPU counts, since the fleet then does not say how many GPUs it has.
func totalField(at diag.Pos, offers ...Offer) values.Field {
	total := 0
	for _, o := range offers {
		if len(o.Pool.Selector) > 0 || len(o.Pool.GPUs) > 1 {
			return values.Field{}
		}
		total += o.Device.Units * len(slices.Compact(slices.Sorted(slices.Values(o.Pool.Nodes))))
	}
	return values.F("total", values.NewInt(at, total))
}

// memoryField gives the memory that any one of the devices has, rounded down to a tenth. It is empty if a model's is unknown.
func memoryField(at diag.Pos, offers ...Offer) values.Field {
	if offers[0].Device.Sharing == site.TimeSlicing {
		return values.F("memoryUnbounded", values.NewBool(at, true))
	}
	least := math.Inf(1)
	for _, o := range offers {
		least = min(least, o.memoryGB())
	}
	if least == 0 {
		return values.Field{}
	}
	return values.F("memoryGB", mustTree(at, math.Floor(least*10)/10))
}

func (o Offer) memoryGB() float64 {
	gb := o.Pool.Hardware.MemoryGB
	if o.Device.Profile != "" {
		gb = allocation.ProfileGB(o.Device.Profile)
	}
	replicas := max(o.Pool.Platform.Replicas, 1)
	if o.Pool.Sharing != nil {
		replicas = o.Pool.Sharing.Replicas
	}
	return float64(gb) / float64(replicas)
}
