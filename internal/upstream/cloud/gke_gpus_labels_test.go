package cloud

import (
	"os"
	"path/filepath"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
)

func TestGKELabelsAreReadBackAsTheyWereMeant(t *testing.T) {
	want := site.PlatformGPUs{Profile: "3g.20gb", Sharing: site.TimeSlicing, Replicas: 3}
	labels := map[string]string{site.LabelGKEAccelerator: "nvidia-tesla-a100"}
	for _, key := range []string{labelGKEPartition, labelGKESharing, labelGKEClients} {
		labels[key], _ = GKELabel(want, key)
		if _, has := GKELabel(site.PlatformGPUs{}, key); has != site.Unknown {
			t.Errorf("a pool that says nothing decides %s", key)
		}
	}
	if got, _ := GKEGPUs(labels); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAListOfPoolsNamesItsFlag(t *testing.T) {
	for content, want := range map[string]string{
		`[{"name": "a", "config": {"accelerators": [{"acceleratorCount": "1"}]}}]`: gke.Flag,
		`[{"name": "a", "config": {}}]`:                                            "",
	} {
		path := filepath.Join(t.TempDir(), "pools.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := FlagFor(t.Context(), path); got != want {
			t.Errorf("%s: got %q, want %q", content, got, want)
		}
	}
}
