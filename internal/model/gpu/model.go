// Package gpu describes the hardware: which GPUs exist, how MIG can partition them, and the
// names that NVIDIA's components give to the resulting devices.
package gpu

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Model is a family of GPUs that MIG partitions in the same way. All callers get the same Models, so treat them as read-only.
type Model struct {
	ID string
	// MemoryGB is 0, and ComputeCapability is empty, for a fleet's own model that does not give them.
	MemoryGB int
	// ComputeCapability is "major.minor".
	ComputeCapability string
	// ComputeSlices and MemorySlices are the units that MIG hands out. Both are
	// 0 on a GPU without MIG.
	ComputeSlices, MemorySlices int
	Products                    []Product
	// Profiles are ordered from the smallest to the largest.
	Profiles []Profile
	// Balanced is the geometry of the built-in MIG config all-balanced, or nil if the model has none.
	Balanced Geometry
	// PlacementsAssumed is set if the profiles' Starts are copied from GPUs with the same
	// numbers of slices, because no nvidia-smi output from this model was available.
	PlacementsAssumed bool
}

// MaxMemoryGB limits the memory that a label or a fleet can give one GPU.
const MaxMemoryGB = 2048

// A Product is one board of a Model.
type Product struct {
	// Name is what NVML and the DRA attribute productName report, or empty
	// where that is unknown.
	Name string
	// DeviceFilter is the PCI id in the form of mig-parted, such as 0x20B710DE, or empty where that is unknown.
	DeviceFilter string
}

// Label returns the name as GPU Feature Discovery writes it in the label
// nvidia.com/gpu.product.
func (p Product) Label() string {
	return strings.Join(strings.Fields(notInLabel.ReplaceAllString(p.Name, "")), "-")
}

var notInLabel = regexp.MustCompile(`[^-A-Za-z0-9_. ]`)

// Is reports whether an NVML name or a value of nvidia.com/gpu.product names the board.
func (p Product) Is(nameOrLabel string) bool {
	return p.Name != "" && p.Label() == BoardLabel(nameOrLabel)
}

// Models returns the catalogue, the GPUs with MIG first.
func Models() []*Model { return slices.Clone(catalogue) }

// IDs returns the id of every model, in the order of Models.
func IDs() []string {
	ids := make([]string, len(catalogue))
	for i, m := range catalogue {
		ids[i] = m.ID
	}
	return ids
}

// ByID returns the model with that id, or nil.
func ByID(id string) *Model {
	for _, m := range catalogue {
		if m.ID == id {
			return m
		}
	}
	return nil
}

// ByProduct returns the model and board for an NVML name or for a value of the
// label nvidia.com/gpu.product. The model is nil for an unknown GPU.
func ByProduct(nameOrLabel string) (*Model, Product) {
	found := boardsByLabel()[BoardLabel(nameOrLabel)]
	return found.model, found.product
}

type board struct {
	model   *Model
	product Product
}

var boardsByLabel = sync.OnceValue(func() map[string]board {
	boards := map[string]board{}
	for _, m := range catalogue {
		for _, p := range m.Products {
			if p.Name != "" {
				boards[p.Label()] = board{m, p}
			}
		}
	}
	return boards
})

// BoardLabel returns the label of the board that an NVML name or a value of nvidia.com/gpu.product
// names, without the suffixes for MIG and sharing.
func BoardLabel(nameOrLabel string) string {
	label := strings.TrimSuffix(Product{Name: nameOrLabel}.Label(), "-SHARED")
	label, _, _ = strings.Cut(label, "-MIG-")
	return label
}

// Resembles reports whether two models have the same memory and the same MIG profiles, so that one can stand for the other.
func (m *Model) Resembles(other *Model) bool {
	return m.MemoryGB == other.MemoryGB && slices.Equal(m.ProfileNames(), other.ProfileNames())
}

// SupportsMIG reports whether MIG can partition the GPU.
func (m *Model) SupportsMIG() bool { return len(m.Profiles) > 0 }

// ProductNames returns the NVML names that are known for the model.
func (m *Model) ProductNames() []string {
	var names []string
	for _, p := range m.Products {
		if p.Name != "" {
			names = append(names, p.Name)
		}
	}
	return names
}

// MaxMPSReplicas returns how many MPS replicas of one GPU the device plugin accepts.
func (m *Model) MaxMPSReplicas() int {
	var major, minor int
	if _, err := fmt.Sscanf(m.ComputeCapability, "%d.%d", &major, &minor); err != nil {
		return mpsReplicas
	}
	return MaxMPSReplicas(major, minor)
}

const (
	mpsReplicas             = 48
	mpsReplicasBeforeTuring = 16
)

// MaxMPSReplicas returns how many MPS replicas the device plugin accepts on a GPU of that
// compute capability. The plugin's threshold is 7.5, so a V100 gets the lower limit.
func MaxMPSReplicas(computeMajor, computeMinor int) int {
	if computeMajor < 7 || computeMajor == 7 && computeMinor < 5 {
		return mpsReplicasBeforeTuring
	}
	return mpsReplicas
}
