package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// checkQuantities reports an invalid request or limit with its position, which Kubernetes' decoder would not give.
func checkQuantities(resources *values.Value) error {
	for _, f := range slices.Concat(resources.Get("requests").Fields(), resources.Get("limits").Fields()) {
		if !f.Value.IsSet() || f.Value.Kind() == values.Number || f.Value.IsPlaceholder() {
			continue
		}
		if _, err := resource.ParseQuantity(f.Value.Text()); err != nil {
			return diag.Errorf(f.Value.Pos(), "%s: %s is not a quantity, such as 2, 500m or 16Gi", f.Key, f.Value)
		}
	}
	return nil
}

var longExponent = regexp.MustCompile(`^\s*[+-]?[\d.]*[eE][+-]?\d{4,}\s*$`)

const longestNumber = 100

// checkQuantitySize rejects a quantity such as 1e-999999999, for which Kubernetes' parser would compute every digit.
func checkQuantitySize(text string) error {
	if strings.ContainsAny(text, "eE") && longExponent.MatchString(text) {
		return fmt.Errorf("the exponent of the quantity %s is out of range", values.NewString(diag.Pos{}, text))
	}
	if len(text) > longestNumber && strings.Trim(text[:longestNumber], "+-.0123456789 ") == "" {
		return fmt.Errorf("a quantity is limited to %d digits", longestNumber)
	}
	return nil
}

// checkExponents applies checkQuantitySize to a tree. isQuantity is set below a key whose values are quantities.
func checkExponents(v *values.Value, isQuantity bool) error {
	if isQuantity && v.IsScalar() {
		if err := checkQuantitySize(v.Text()); err != nil {
			return &diag.InputError{Pos: v.Pos(), Err: err}
		}
	}
	for _, item := range v.Items() {
		if err := checkExponents(item, isQuantity); err != nil {
			return err
		}
	}
	for _, f := range v.Fields() {
		if err := checkExponents(f.Value, isQuantity || containsQuantities(f.Key)); err != nil {
			return err
		}
	}
	return nil
}

func containsQuantities(key string) bool {
	switch key {
	case "requests", "limits", "overhead", "capacity", "allocatable", "allocatedResources", "hard", "used", "sizeLimit", "divisor", "counters":
		return true
	}
	return false
}
