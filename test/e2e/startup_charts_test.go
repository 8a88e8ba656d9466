//go:build charts

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/program"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

const gatedFleet = `
gpu:
  components:
    gpu-operator: {version: %s, values: {driver: {nvidiaDriverCRD: {enabled: true}}}}
    nvidia-dra-driver-gpu: {version: %s} # with DRA
  pools:
    shared: {selector: {team: a}, model: l4, gpus: 1, startupTaint: true, taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
    claims: {selector: {team: b}, model: l40, gpus: 2, startupTaint: true, advertiser: dra} # with DRA
`

// TestChartsTolerateTheStartupTaint has Helm render each series, and looks at all that puts pods on a GPU node.
func TestChartsTolerateTheStartupTaint(t *testing.T) {
	paths := map[string]string{"DaemonSet": "spec.template.spec.tolerations", "ClusterPolicy": "spec.daemonsets.tolerations", "NVIDIADriver": "spec.tolerations"}
	for _, series := range eachSeries {
		t.Run(series.operator, func(t *testing.T) {
			dir := t.TempDir()
			lines := slices.DeleteFunc(strings.Split(fmt.Sprintf(gatedFleet, series.operator, series.dra), "\n"), func(line string) bool {
				return series.dra == "" && strings.HasSuffix(line, "# with DRA")
			})
			check(t, os.Mkdir(filepath.Join(dir, "fleet"), 0o755))
			check(t, os.WriteFile(filepath.Join(dir, "fleet", "prod.yaml"), []byte("valueFiles: []"), 0o644))
			check(t, os.WriteFile(filepath.Join(dir, "values.yaml"), []byte(strings.Join(lines, "\n")), 0o644))
			if output, err := exec.CommandContext(t.Context(), program.Path(t), "render", dir, "--out", filepath.Join(dir, "out")).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			template := func(pattern, file string) []map[string]any {
				archives, _ := filepath.Glob(filepath.Join(os.Getenv(testbed.ChartsVariable), pattern+".tgz"))
				return helmObjects(t, "template", "r", archives[0], "-n", "gpu", "-f", filepath.Join(dir, "out", "prod", file), "--api-versions", "resource.k8s.io/v1")
			}
			objects := template("gpu-operator-"+series.operator, "gpu-operator.values.yaml")
			want := []string{"ClusterPolicy", "DaemonSet", "NVIDIADriver"}
			if series.dra != "" {
				objects = append(objects, template("*dra-driver*-"+series.dra, "nvidia-dra-driver-gpu.values.yaml")...)
				want = slices.Insert(want, 1, "DaemonSet")
			}
			var seen []string
			for _, object := range objects {
				o := &unstructured.Unstructured{Object: object}
				path := paths[o.GetKind()]
				if path == "" {
					continue
				}
				seen = append(seen, o.GetKind())
				var tolerations []corev1.Toleration
				check(t, yaml.Unmarshal([]byte(textOf(o, path)), &tolerations))
				taints := []corev1.Taint{autoscaler.StartupTaint}
				if !strings.Contains(o.GetName(), "kubelet-plugin") {
					taints = append(taints, corev1.Taint{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule})
				}
				for _, taint := range taints {
					if !slices.ContainsFunc(tolerations, func(x corev1.Toleration) bool { return x.ToleratesTaint(klog.Logger{}, &taint, false) }) {
						t.Errorf("%s %s does not tolerate %s", o.GetKind(), o.GetName(), taint.Key)
					}
				}
			}
			if slices.Sort(seen); !slices.Equal(seen, want) {
				t.Errorf("the charts have %v, want %v", seen, want)
			}
		})
	}
}
