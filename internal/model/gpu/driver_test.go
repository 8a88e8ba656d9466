package gpu

import "testing"

func TestParseDriverVersion(t *testing.T) {
	for text, want := range map[string]DriverVersion{
		"580.126.20": "580.126.20", "580": "580", "580.126.20-v1.12.4": "580.126.20", "sha256:580": "", "latest": "", "1.2.3": "", "5801": "", "": "",
	} {
		if got := ParseDriverVersion(text); got != want {
			t.Errorf("%q reads as %q, want %q", text, got, want)
		}
	}
}

func TestDriversSinceComparesWithinEachBranch(t *testing.T) {
	since := DriversSince{"535.230.02", "570.86.15"}
	for version, want := range map[DriverVersion]bool{
		"470.256.02": false, "535.54.03": false, "535.230.02": true, "535": true, "550.163.01": false, "570.86.10": false, "570.124.06": true, "575.51.02": true,
	} {
		if got := since.Has(version); got != want {
			t.Errorf("Has(%s) = %t, want %t", version, got, want)
		}
	}
}
