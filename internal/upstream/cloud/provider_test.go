package cloud

import (
	"slices"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
)

func TestEveryProviderIsComplete(t *testing.T) {
	for _, c := range Providers {
		if c.Name == "" || c.Flag == "" || c.Help == "" || c.Command == "" || len(c.Keys) == 0 || c.parse == nil {
			t.Errorf("%+v lacks a name, a flag or what reads its file", c)
		}
		if slices.Contains(c.Keys, KeyPools) && len(c.PoolLabels) == 0 {
			t.Errorf("%s lists node groups, and has no label to find their nodes by", c.Name)
		}
		if c.GPULabel != "" && !site.IsGPULabel(c.GPULabel) {
			t.Errorf("site.Node.HasGPU does not read %s", c.GPULabel)
		}
	}
}

func TestDetect(t *testing.T) {
	const accelerator = site.LabelGKEAccelerator
	for name, c := range map[string]struct {
		labels     map[string]string
		wantPlugin bool
		wantDriver site.Truth
	}{
		"no cloud":                   {map[string]string{"zone": "a"}, false, site.Unknown},
		"EKS Auto Mode":              {map[string]string{labelEKSCompute: "auto"}, true, site.Unknown},
		"EKS on EC2":                 {map[string]string{labelEKSCompute: "ec2"}, false, site.Unknown},
		"GKE by default":             {map[string]string{accelerator: "nvidia-l4", labelGKEDriver: "default"}, true, site.Yes},
		"GKE without a driver label": {map[string]string{accelerator: "nvidia-l4"}, true, site.Unknown},
		"GKE opted out":              {map[string]string{accelerator: "nvidia-l4", labelGKEDriver: "latest", labelGKEOptOut: "true"}, false, site.Unknown},
	} {
		got := Detect(&site.Site{}, c.labels)
		if (got.Plugin != "") != c.wantPlugin || got.Driver != c.wantDriver {
			t.Errorf("%s: %+v, want a plugin: %t, and the driver: %v", name, got, c.wantPlugin, c.wantDriver)
		}
	}
}
