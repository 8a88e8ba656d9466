package queue

import (
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const cpu, memory = string(corev1.ResourceCPU), string(corev1.ResourceMemory)

// amount returns a quantity in the scheduler's unit for a resource, between 0 and site.Unbounded.
func amount(name string, q resource.Quantity) int64 {
	scale := resource.Scale(0)
	if name == cpu {
		scale = resource.Milli
	}
	if q.AsApproximateFloat64() >= site.Unbounded*math.Pow10(int(scale)) {
		return site.Unbounded
	}
	return max(q.ScaledValue(scale), 0)
}

// readAmount returns the amount of a resource that v gives, or absent if it is not set.
func readAmount(name string, v *values.Value, absent int64) (int64, error) {
	if !v.IsSet() {
		return absent, nil
	}
	var q resource.Quantity
	if v.Into(&q) != nil || q.Sign() < 0 {
		return 0, diag.Errorf(v.Pos(), "%s is not an amount of %s", v.Text(), name)
	}
	return amount(name, q), nil
}

func plus(a, b int64) int64 { return min(a+b, site.Unbounded) }

func times(a, b int64) int64 {
	if b > 0 && a > site.Unbounded/b {
		return site.Unbounded
	}
	return a * b
}

// format writes an amount as a manifest would.
func format(name string, amount int64) string {
	switch {
	case name == cpu:
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	case amount%(1<<20) == 0:
		return resource.NewQuantity(amount, resource.BinarySI).String()
	case strings.Contains(name, "/"):
		return strconv.FormatInt(amount, 10)
	}
	return resource.NewQuantity(amount, resource.DecimalSI).String()
}
