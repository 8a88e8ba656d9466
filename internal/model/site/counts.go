package site

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// GPUCounts are the numbers of GPUs that a node of a pool may have, in rising order and each once.
type GPUCounts []int

// NewGPUCounts sorts the numbers and drops repeats.
func NewGPUCounts(counts ...int) GPUCounts {
	return slices.Compact(slices.Sorted(slices.Values(counts)))
}

// Valid reports whether there is a number, and all are from 1 to MaxGPUs.
func (c GPUCounts) Valid() bool { return len(c) > 0 && c[0] >= 1 && c.Most() <= MaxGPUs }

// Has reports whether a node may have that many GPUs.
func (c GPUCounts) Has(gpus int) bool { return slices.Contains(c, gpus) }

// Most returns the largest number, or 0 if there is none.
func (c GPUCounts) Most() int {
	if len(c) == 0 {
		return 0
	}
	return c[len(c)-1]
}

// Only returns the number if there is just one, and otherwise 0.
func (c GPUCounts) Only() int {
	if len(c) != 1 {
		return 0
	}
	return c[0]
}

// AtLeast returns the smallest number that is not below gpus, or 0.
func (c GPUCounts) AtLeast(gpus int) int {
	i, _ := slices.BinarySearch(c, gpus)
	if i == len(c) {
		return 0
	}
	return c[i]
}

// String returns the numbers as a fleet has them: "4", or "[1, 4]".
func (c GPUCounts) String() string {
	var words []string
	for _, gpus := range c {
		words = append(words, strconv.Itoa(gpus))
	}
	if len(words) == 1 {
		return words[0]
	}
	return "[" + strings.Join(words, ", ") + "]"
}

// UnmarshalValue reads one number or a list.
func (c *GPUCounts) UnmarshalValue(v *values.Value) error {
	list := v
	if v.IsScalar() {
		list = values.NewList(v.Pos(), v)
	}
	var counts []int
	if len(values.Decode(list, "", &counts)) > 0 {
		return errors.New("must be a number or a list of numbers")
	}
	*c = NewGPUCounts(counts...)
	return nil
}

// Tree returns the form that UnmarshalValue reads. A single number is not put in a list.
func (c GPUCounts) Tree(at diag.Pos) *values.Value {
	var items []*values.Value
	for _, gpus := range c {
		items = append(items, values.NewInt(at, gpus))
	}
	if len(items) == 1 {
		return items[0]
	}
	return values.NewList(at, items...)
}
