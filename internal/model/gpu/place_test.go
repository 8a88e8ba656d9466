package gpu

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
)

// reachable walks the GPU from its first memory slice to its last, leaving each
// empty or starting a profile there, and returns every geometry that arises.
func reachable(m *Model) map[string]Geometry {
	found := map[string]Geometry{}
	g := Geometry{}
	var walk func(at, compute int)
	walk = func(at, compute int) {
		if at >= m.MemorySlices {
			found[g.String()] = maps.Clone(g)
			return
		}
		walk(at+1, compute)
		for _, p := range m.Profiles {
			if slices.Contains(p.Starts, at) && g[p.Name] < p.Max && compute+p.ComputeSlices <= m.ComputeSlices {
				g[p.Name]++
				walk(at+p.MemorySlices, compute+p.ComputeSlices)
				g[p.Name]--
			}
		}
	}
	walk(0, 0)
	return found
}

func plusOne(g Geometry, profile string) Geometry {
	more := maps.Clone(g)
	more[profile]++
	return more
}

// Every geometry that does not fit contains one that is a single instance past
// a geometry that does, so these cover the whole boundary.
func TestPlaceAgreesWithBruteForce(t *testing.T) {
	for _, m := range Models() {
		t.Run(m.ID, func(t *testing.T) {
			fitting := reachable(m)
			for _, g := range fitting {
				checkPlacement(t, m, g)
				for _, p := range m.Profiles {
					more := plusOne(g, p.Name)
					_, want := fitting[more.String()]
					if _, err := m.Place(more); (err == nil) != want {
						t.Errorf("Place(%s) = %v, but brute force says fits = %t", more, err, want)
					}
				}
			}
		})
	}
}

func checkPlacement(t *testing.T, m *Model, g Geometry) {
	t.Helper()
	placed, err := m.Place(g)
	if err != nil {
		t.Fatalf("Place(%s): %v", g, err)
	}
	got, end := Geometry{}, 0
	for _, s := range placed {
		if s.Start < end || !slices.Contains(s.Profile.Starts, s.Start) {
			t.Errorf("Place(%s) puts %s at %d", g, s.Profile.Name, s.Start)
		}
		end = s.Start + s.Profile.MemorySlices
		got[s.Profile.Name]++
	}
	if end > m.MemorySlices || got.String() != g.String() {
		t.Errorf("Place(%s) gives %s, ending at slice %d", g, got, end)
	}
}

func TestPlaceNamesTheCause(t *testing.T) {
	for _, tc := range []struct {
		model   string
		g       Geometry
		want    string
		unknown bool
	}{
		{"a100-80gb", Geometry{"3g.20gb": 1}, `"3g.20gb" on a100-80gb; the nearest is 3g.40gb`, true},
		{"a100-80gb", Geometry{"big": 1, "7g.80gb": 2}, `"big"`, true},
		{"a100-80gb", Geometry{"4c.3g.40gb": 1}, "the nearest is 3g.40gb", true},
		{"l40", Geometry{"1g.10gb": 1}, "l40 does not support MIG", true},
		{"a100-80gb", Geometry{"1g.10gb": 8}, "8×1g.10gb is over the maximum of 7", false},
		{"a100-80gb", Geometry{"1g.10gb": math.MaxInt}, "over the maximum of 7", false},
		{"a100-80gb", Geometry{"1g.10gb": -1}, "negative", false},
		{"a100-80gb", Geometry{"4g.40gb": 1, "2g.20gb": 2}, "needs 8 compute slices, and a100-80gb has 7", false},
		{"a100-80gb", Geometry{"3g.40gb": 2, "1g.10gb": 1}, "needs 9 memory slices of 8", false},
		{"a100-80gb", Geometry{"1c.3g.40gb": 4, "3g.40gb": 1}, "3×3g.40gb is over the maximum of 2", false},
	} {
		_, err := ByID(tc.model).Place(tc.g)
		if err == nil || !strings.Contains(err.Error(), tc.want) || errors.Is(err, ErrUnknownProfile) != tc.unknown {
			t.Errorf("%s: Place(%s) = %v, want %q", tc.model, tc.g, err, tc.want)
		}
	}
}

func TestPlaceRefusesOverlapThoughTheTotalsFit(t *testing.T) {
	m := &Model{ID: "test", ComputeSlices: 2, MemorySlices: 2, Profiles: []Profile{
		{Name: "a", ComputeSlices: 1, MemorySlices: 1, Max: 1, Starts: []int{0}},
		{Name: "b", ComputeSlices: 1, MemorySlices: 1, Max: 1, Starts: []int{0}},
	}}
	if _, err := m.Place(Geometry{"a": 1, "b": 1}); err == nil || !strings.Contains(err.Error(), "would overlap") {
		t.Errorf("Place = %v", err)
	}
}

func TestComputeInstancesShareAGPUInstance(t *testing.T) {
	placed, err := ByID("a100-80gb").Place(Geometry{"1c.3g.40gb": 2, "2c.3g.40gb": 2})
	if err != nil {
		t.Fatal(err)
	}
	compute := map[int]int{}
	for _, s := range placed {
		compute[s.Start] += s.Profile.ComputeSlices
	}
	if len(placed) != 4 || !maps.Equal(compute, map[int]int{0: 3, 4: 3}) {
		t.Errorf("Place = %v", placed)
	}
}

func TestRoom(t *testing.T) {
	for _, tc := range []struct {
		model string
		g     Geometry
		want  []string
	}{
		{"a30", nil, ByID("a30").ProfileNames()},
		{"a100-80gb", Geometry{"3g.40gb": 2}, nil},
		{"a100-80gb", Geometry{"2g.20gb": 3}, []string{"1g.10gb", "1g.10gb+me", "1g.20gb"}},
		{"a100-80gb", Geometry{"1g.10gb": math.MaxInt}, nil},
		{"a30", Geometry{"1g.6gb+me": 1}, []string{"1g.6gb", "2g.12gb"}},
		{"l40", nil, nil},
	} {
		if got := ByID(tc.model).Room(tc.g); !slices.Equal(got, tc.want) {
			t.Errorf("%s: Room(%s) = %v, want %v", tc.model, tc.g, got, tc.want)
		}
	}
}
