package gpu

import "testing"

func TestGeometriesAreThoseWithNoRoomLeft(t *testing.T) {
	plain := []string{"1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"}
	for _, c := range []struct {
		model    string
		profiles []string
		want     int
	}{
		{"h100-80gb", plain, 28},
		{"h100-80gb", ByID("h100-80gb").ProfileNames(), 44},
		{"h100-80gb", []string{"4g.40gb"}, 1},
		{"a30", []string{"1g.6gb", "2g.12gb", "4g.24gb"}, 4},
		{"a30", []string{"1g.6gb+me", "2g.12gb+me"}, 2},
		{"l40s", plain, 0},
	} {
		if got := ByID(c.model).Geometries(c.profiles); len(got) != c.want {
			t.Errorf("%s with %v has %d geometries, want %d: %v", c.model, c.profiles, len(got), c.want, got)
		}
	}
}
