package client_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/client"
)

func TestUnusableInputIsAnError(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("KUBECONFIG", missing)
	for want, o := range map[string]client.SnapshotOptions{
		"aks-gpu-pools":  {Kubeconfig: missing, AKSGPUPools: missing},
		"gke-gpu-pools":  {Kubeconfig: missing, GKEGPUPools: missing},
		"eks-gpu-pools":  {Kubeconfig: missing, EKSGPUPools: missing},
		"oke-addons":     {Kubeconfig: missing, OKEAddons: missing},
		"kubeconfig:":    {Kubeconfig: missing},
		"standard input": {From: []string{"-"}},
	} {
		if _, err := client.CollectSnapshot(t.Context(), o); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("CollectSnapshot(%+v): %v, want %q", o, err, want)
		}
	}
	for want, o := range map[string]client.CheckOptions{
		"nothing to check": {},
		"standard input":   {Paths: []string{"-"}},
		"CollectSnapshot":  {Paths: []string{"cm://a/b"}},
		"is empty":         {Snapshot: &client.Snapshot{}},
		missing:            {Paths: []string{missing}},
	} {
		if _, err := client.Check(t.Context(), o); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Check(%+v): %v, want %q", o, err, want)
		}
	}
}
