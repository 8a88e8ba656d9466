//go:build charts

package chart

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// TestDerivationsAgreeWithTheCharts runs under make test-charts, on each of the operator's charts from v24.6.0 on.
func TestDerivationsAgreeWithTheCharts(t *testing.T) {
	oldest, _ := nvidia.For(site.OperatorChart, "v24.6.0")
	withoutRoles := func(manifests string) []string {
		return slices.DeleteFunc(strings.Split(manifests, "\n---"), func(document string) bool {
			return strings.Contains(document, "# Source: gpu-operator/"+clusterRoleFile) || strings.Contains(document, "# Source: gpu-operator/"+roleFile)
		})
	}
	for _, release := range nvidia.Releases(site.OperatorChart) {
		if release.Before(oldest) {
			continue
		}
		t.Run(release.Version, func(t *testing.T) {
			source, err := os.ReadFile(filepath.Join(os.Getenv("GPUFLEET_CHARTS"), "gpu-operator-"+release.Version+".tgz"))
			must(t, err)
			d, err := Derive(source)
			must(t, err)
			withDriver := helmTemplate(t, d.File)
			if diff := cmp.Diff(withoutRoles(helmTemplate(t, source)), withoutRoles(withDriver)); diff != "" {
				t.Errorf("more than the roles has changed:\n%s", diff)
			}
			if got := podVerbs(operatorRules(t, withDriver, "ClusterRole")); (got != "") != release.DriverWritesPods {
				t.Errorf("with its driver it may %q any pod", got)
			}
			without := helmTemplate(t, d.File, "--set", "driver.enabled=false")
			if got := podVerbs(operatorRules(t, without, "ClusterRole")); got != "" {
				t.Errorf("without its driver it may %q any pod", got)
			}
			if got := podVerbs(operatorRules(t, without, "Role")); got != "create update patch" {
				t.Errorf("it may only %q its own pods", got)
			}
		})
	}
}
