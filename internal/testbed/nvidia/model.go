// Package nvidia models NVIDIA's GPUs and node programs as pure functions, for the simulator. Its tables and parsers
// are deliberately separate from gpufleet's, so that a test cannot pass because both share a mistake.
package nvidia

import (
	"fmt"
	"slices"
	"strings"
)

// A Model is a kind of GPU.
type Model struct {
	ID           string // as a fleet names it
	Product      string // as NVML names it
	pciID        string
	memoryMiB    int
	architecture string
	major, minor int       // compute capability
	profiles     []profile // from smallest to largest; none without MIG
	balanced     map[string]int
}

// A profile is a size of MIG instance.
type profile struct {
	name    string
	id      int
	compute int
	width   int // memory slices
	starts  []int
	limit   int // instances on one GPU
}

var models = []Model{
	{ID: "v100-16gb", Product: "Tesla V100-SXM2-16GB", pciID: "1DB1", memoryMiB: 16384, architecture: "Volta", major: 7},
	{ID: "t4", Product: "Tesla T4", pciID: "1EB8", memoryMiB: 15360, architecture: "Turing", major: 7, minor: 5},
	{ID: "a10", Product: "NVIDIA A10", pciID: "2236", memoryMiB: 23028, architecture: "Ampere", major: 8, minor: 6},
	{ID: "l4", Product: "NVIDIA L4", pciID: "27B8", memoryMiB: 23034, architecture: "Ada Lovelace", major: 8, minor: 9},
	{ID: "l40", Product: "NVIDIA L40", pciID: "26B5", memoryMiB: 46068, architecture: "Ada Lovelace", major: 8, minor: 9},
	{ID: "l40s", Product: "NVIDIA L40S", pciID: "26B9", memoryMiB: 46068, architecture: "Ada Lovelace", major: 8, minor: 9},
	// gpufleet's catalogue lacks this one.
	{ID: "rtx-3070", Product: "NVIDIA GeForce RTX 3070", pciID: "2484", memoryMiB: 8192, architecture: "Ampere", major: 8, minor: 6},
	Model{ID: "a100-40gb", Product: "NVIDIA A100-SXM4-40GB", pciID: "20B0", memoryMiB: 40960, architecture: "Ampere", major: 8}.withMIG(5, 10, 10, 20, 40),
	Model{ID: "a100-80gb", Product: "NVIDIA A100-SXM4-80GB", pciID: "20B2", memoryMiB: 81920, architecture: "Ampere", major: 8}.withMIG(10, 20, 20, 40, 80),
	Model{ID: "h100-80gb", Product: "NVIDIA H100 80GB HBM3", pciID: "2330", memoryMiB: 81559, architecture: "Hopper", major: 9}.withMIG(10, 20, 20, 40, 80),
	Model{ID: "h200", Product: "NVIDIA H200", pciID: "2335", memoryMiB: 143771, architecture: "Hopper", major: 9}.withMIG(18, 35, 35, 71, 141),
	Model{ID: "gh200-96gb", Product: "NVIDIA GH200 480GB", pciID: "2342", memoryMiB: 97871, architecture: "Hopper", major: 9}.withMIG(12, 24, 24, 48, 96),
	Model{ID: "gh200-144gb", Product: "NVIDIA GH200 144G HBM3e", pciID: "2348", memoryMiB: 146831, architecture: "Hopper", major: 9}.withMIG(18, 36, 36, 72, 144),
	Model{ID: "b200", Product: "NVIDIA B200", pciID: "2901", memoryMiB: 183359, architecture: "Blackwell", major: 10}.withMIG(23, 45, 45, 90, 180),
}

// Every MIG model in the table has seven compute slices and eight memory slices.
const (
	computeSlices = 7
	memorySlices  = 8
)

// withMIG gives m the MIG profiles of a GPU with seven compute slices. The arguments
// are the sizes in GB that their names show.
func (m Model) withMIG(eighth, quarter1g, quarter2g, half, whole int) Model {
	name := func(compute, gb int) string { return fmt.Sprintf("%dg.%dgb", compute, gb) }
	anywhere := []int{0, 1, 2, 3, 4, 5, 6}
	m.profiles = []profile{
		{name: name(1, eighth), id: 19, compute: 1, width: 1, starts: anywhere, limit: 7},
		{name: name(1, eighth) + "+me", id: 20, compute: 1, width: 1, starts: anywhere, limit: 1},
		{name: name(1, quarter1g), id: 15, compute: 1, width: 2, starts: []int{0, 2, 4, 6}, limit: 4},
		{name: name(2, quarter2g), id: 14, compute: 2, width: 2, starts: []int{0, 2, 4}, limit: 3},
		{name: name(3, half), id: 9, compute: 3, width: 4, starts: []int{0, 4}, limit: 2},
		{name: name(4, half), id: 5, compute: 4, width: 4, starts: []int{0}, limit: 1},
		{name: name(7, whole), id: 0, compute: 7, width: 8, starts: []int{0}, limit: 1},
	}
	m.balanced = map[string]int{name(1, eighth): 2, name(2, quarter2g): 1, name(3, half): 1}
	return m
}

// Lookup finds a model by its ID or by its nvidia.com/gpu.product label.
func Lookup(name string) (*Model, error) {
	var known []string
	for i, m := range models {
		if m.ID == name || m.label() == name {
			return &models[i], nil
		}
		known = append(known, m.ID)
	}
	return nil, fmt.Errorf("the test bed has no GPU model %q, only %s", name, strings.Join(known, ", "))
}

func (m *Model) label() string { return strings.ReplaceAll(m.Product, " ", "-") }

func (m *Model) deviceFilter() string { return "0x" + m.pciID + "10DE" }

func (m *Model) profile(name string) (profile, bool) {
	i := slices.IndexFunc(m.profiles, func(p profile) bool { return p.name == name })
	if i < 0 {
		return profile{}, false
	}
	return m.profiles[i], true
}

// instanceMiB approximates an instance's memory from its fraction of the GPU's memory slices.
func (m *Model) instanceMiB(p profile) int { return m.memoryMiB * p.width / memorySlices / 128 * 128 }
