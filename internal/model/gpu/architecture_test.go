package gpu

import "testing"

func nameOf(a *Architecture) string {
	if a == nil {
		return ""
	}
	return a.Name
}

func TestArchitectureOfName(t *testing.T) {
	for name, want := range map[string]string{
		"Tesla K80": "Kepler", "Quadro K2200": "", "Tesla-M60": "Maxwell", "Tesla-P4-SHARED": "Pascal", "Quadro P4000": "Pascal",
		"nvidia-tesla-p100": "Pascal", "Tesla V100S-PCIE-32GB": "Volta", "GRID V100D-16Q": "Volta", "Quadro RTX 4000": "Turing",
		"NVIDIA RTX A4000": "Ampere", "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb": "Ampere", "NVIDIA RTX 4000 Ada Generation": "Ada Lovelace",
		"NVIDIA RTX 5000 Ada Generation": "Ada Lovelace", "nvidia-h100-mega-80gb": "Hopper", "NVIDIA GH200 480GB": "Grace Hopper",
		"rtx-pro-4500": "Blackwell", "NVIDIA GeForce RTX 5090": "Blackwell", "NVIDIA PG506-232": "", "": "",
	} {
		if got := nameOf(ArchitectureOfName(name)); got != want {
			t.Errorf("%q is %q, want %q", name, got, want)
		}
	}
}

func TestOtherFunctionsOfABoardAreNoGPUs(t *testing.T) {
	for id, what := range map[string]string{"0fb9": "Pascal's audio", "22ba": "Ada's audio", "22a3": "an NVSwitch", "zzzz": "no id"} {
		if a := ArchitectureOfDevice(id); a != nil {
			t.Errorf("%s is %s, and was taken for %s", id, what, a.Name)
		}
	}
}

// The catalogue and the architectures come from different sources, so each checks the other.
func TestEvidenceAgreesOnTheCatalogue(t *testing.T) {
	for _, m := range Models() {
		for _, p := range m.Products {
			found := map[string]bool{nameOf(ArchitectureOfName(p.Name)): true}
			found[nameOf(ArchitectureOfCompute(m.ComputeCapability).Named(p.Name))] = true
			if len(p.DeviceFilter) == len("0x20B710DE") {
				found[nameOf(ArchitectureOfDevice(p.DeviceFilter[2:6]))] = true
			}
			delete(found, "")
			if len(found) != 1 {
				t.Errorf("%s, %+v: want one architecture, got %v", m.ID, p, found)
			}
		}
	}
}
