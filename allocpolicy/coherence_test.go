package allocpolicy

import (
	"errors"
	"strings"
	"testing"
)

var results = []error{ErrInvalidAdvertiser, ErrWaiverRequired, ErrDualAdvertisement, ErrNoAdvertiser, ErrInertWaiver}

func checkResult(t *testing.T, got, want error) {
	t.Helper()
	if (got == nil) != (want == nil) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, v := range results {
		if errors.Is(got, v) != errors.Is(want, v) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestAll54Inputs(t *testing.T) {
	// The key is plugin, DRA and waiver; the results are without and with an external advertiser.
	table := map[string][2]error{
		"000": {ErrNoAdvertiser, nil},
		"001": {ErrNoAdvertiser, ErrInertWaiver},
		"010": {ErrWaiverRequired, ErrDualAdvertisement},
		"011": {nil, ErrDualAdvertisement},
		"100": {nil, ErrDualAdvertisement},
		"101": {ErrInertWaiver, ErrDualAdvertisement},
		"110": {ErrWaiverRequired, ErrDualAdvertisement},
		"111": {ErrDualAdvertisement, ErrDualAdvertisement},
	}
	states := []*bool{nil, new(false), new(true)}
	passed := 0
	for n := range 54 {
		p, g, w, external := n%3, n/3%3, n/9%3, n/27
		o := Observation{
			Advertiser:          []string{"", AdvertiserExternal}[external],
			DevicePluginEnabled: states[p], DRAGPUsEnabled: states[g], DRAGPUsEnabledOverride: states[w],
		}
		name := string([]byte{"-01"[p], "-01"[g], "-01"[w]})
		t.Run(name+o.Advertiser, func(t *testing.T) {
			checkResult(t, CheckCoherence(o), table[strings.ReplaceAll(name, "-", "0")][external])
		})
		if CheckCoherence(o) == nil {
			passed++
		}
	}
	if passed != 14 {
		t.Errorf("%d inputs pass, want 14", passed)
	}
}

func TestTheAdvertiserIsValidatedFirst(t *testing.T) {
	for _, advertiser := range []string{"External", " external", "dra"} {
		checkResult(t, ValidateAdvertiser(advertiser), ErrInvalidAdvertiser)
		checkResult(t, CheckCoherence(Observation{Advertiser: advertiser, DRAGPUsEnabled: new(true)}), ErrInvalidAdvertiser)
	}
}

func TestAnExternalAdvertiserIsToldWhatItClashesWith(t *testing.T) {
	on := new(true)
	for _, tc := range []struct {
		o         Observation
		want, not string
	}{
		{Observation{DevicePluginEnabled: on, DRAGPUsEnabled: on}, "gpu-operator devicePlugin.enabled", PathDRAGPUsEnabled},
		{Observation{DevicePluginEnabled: on, GPUOperatorComponent: ComponentGPUOperatorOCP}, "gpu-operator-ocp", PathDRAGPUsEnabled},
		{Observation{DRAGPUsEnabled: on}, PathDRAGPUsEnabled, PathDevicePluginEnabled},
	} {
		tc.o.Advertiser = AdvertiserExternal
		if got := CheckCoherence(tc.o).Error(); !strings.Contains(got, tc.want) || strings.Contains(got, tc.not) {
			t.Errorf("%q should name %q and not %q", got, tc.want, tc.not)
		}
	}
}
