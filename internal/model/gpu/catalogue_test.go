package gpu

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/testbed/need"
)

type referenceModel struct {
	ID                string
	Balanced          Geometry `json:"all_balanced"`
	MemoryGB          int      `json:"memory_gb"`
	ComputeCapability string   `json:"compute_capability"`
	ComputeSlices     int      `json:"compute_slices"`
	MemorySlices      int      `json:"memory_slices"`
	MPSReplicas       int      `json:"mps_max_replicas"`
	Products          []struct {
		Name         string `json:"product_name"`
		Label        string `json:"product_label"`
		DeviceFilter string `json:"device_filter"`
	}
	Profiles []struct {
		Name          string
		ComputeSlices int `json:"compute_slices"`
		MemorySlices  int `json:"memory_slices"`
		Max           int `json:"max_instances"`
		Starts        []int
	}
	Source struct{ Placements string }
}

func (r referenceModel) model() *Model {
	m := &Model{
		ID: r.ID, MemoryGB: r.MemoryGB, ComputeCapability: r.ComputeCapability,
		ComputeSlices: r.ComputeSlices, MemorySlices: r.MemorySlices,
		Balanced: r.Balanced, PlacementsAssumed: r.Source.Placements == "inferred",
	}
	for _, p := range r.Products {
		m.Products = append(m.Products, Product{Name: p.Name, DeviceFilter: p.DeviceFilter})
	}
	for _, p := range r.Profiles {
		m.Profiles = append(m.Profiles, Profile(p))
	}
	return m
}

func TestCatalogueMatchesTheReferenceTable(t *testing.T) {
	dir := need.Shared(t)
	data, err := os.ReadFile(filepath.Join(dir, "contracts", "gpus.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	var table struct {
		MIG    []referenceModel `json:"mig_gpus"`
		Others []referenceModel `json:"non_mig_gpus"`
	}
	if err := yaml.Unmarshal(data, &table); err != nil {
		t.Fatal(err)
	}
	for _, r := range append(table.MIG, table.Others...) {
		want := r.model()
		if want.ComputeCapability == "" {
			want.ComputeCapability = "10.3" // The table leaves out that of the B300 and GB300.
		}
		if diff := cmp.Diff(want, ByID(r.ID)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", r.ID, diff)
		}
		if got := r.model().MaxMPSReplicas(); r.MPSReplicas != 0 && got != r.MPSReplicas {
			t.Errorf("%s takes %d MPS replicas, want %d", r.ID, got, r.MPSReplicas)
		}
		for _, p := range r.Products {
			if got := (Product{Name: p.Name}).Label(); got != p.Label {
				t.Errorf("the label of %q is %q, want %q", p.Name, got, p.Label)
			}
		}
	}
}

func TestEveryBalancedGeometryFillsItsGPU(t *testing.T) {
	for _, id := range IDs() {
		m := ByID(id)
		if m.Balanced == nil {
			continue
		}
		if _, err := m.Place(m.Balanced); err != nil || len(m.Room(m.Balanced)) > 0 {
			t.Errorf("%s: %s leaves room for %v (error: %v)", id, m.Balanced, m.Room(m.Balanced), err)
		}
	}
}

func TestEveryModelIsFoundByItsIDAndItsNames(t *testing.T) {
	for _, m := range Models() {
		if ByID(m.ID) != m || m.MemoryGB == 0 || m.ComputeCapability == "" {
			t.Errorf("%s is listed twice, or lacks its memory or compute capability", m.ID)
		}
		for _, name := range m.ProductNames() {
			if found, _ := ByProduct(name); found != m {
				t.Errorf("%s of %s is also a product of %s", name, m.ID, found.ID)
			}
		}
	}
}
