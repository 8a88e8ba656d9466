//go:build unix

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/testbed/program"
)

// elements is how many elements each cluster has, including the built-in one.
const elements = 10

// BenchmarkRenderForACM checks 1,000 clusters of 10 elements and writes them to
// disk. The baseline is one helm template for each release, one after another,
// as the median of a sample. Helm is given less to do: the converters alone, with
// no policies around them and nothing written.
func BenchmarkRenderForACM(b *testing.B) {
	const clusters = 1000
	ours, helm := program.Path(b), need.Program(b, "helm")
	large, small := manyClusters(b, clusters), manyClusters(b, clusters/10)
	render := func(fleet string, count int) func() cost {
		return func() cost {
			out := b.TempDir()
			c := run(b, ours, "render", fleet, "--target", "acm", "--out", out)
			if files, _ := filepath.Glob(filepath.Join(out, "*", "*.yaml")); len(files) != count*elements {
				b.Fatalf("%d files for %d clusters", len(files), count)
			}
			return c
		}
	}
	chart := converterChart(b, large)
	for b.Loop() {
		whole, tenth := inTurn(5, render(large, clusters), render(small, clusters/10))
		one := typical(51, func(i int) cost {
			return run(b, helm, "template", fmt.Sprintf("element0-cluster-%d", i), chart, "--values", filepath.Join(large, "values.yaml"),
				"--values", filepath.Join(large, "values", "regions", "r0.yaml"), "--values", filepath.Join(large, "values", "clusters", fmt.Sprintf("cluster-%d.yaml", i)))
		})
		const releases = clusters * elements
		b.ReportMetric(releases*ratio(one.wall, whole.wall), "x-faster-than-helm")
		b.ReportMetric(releases*ratio(one.cpu, whole.cpu), "x-less-cpu-than-helm")
		b.ReportMetric(ratio(whole.wall, tenth.wall), "x-time-for-10x")
		b.ReportMetric(whole.mib, "MiB")
		b.ReportMetric(whole.wall.Seconds(), "s")
	}
}

// manyClusters writes a fleet whose clusters all differ. Its elements are the example's, under other names.
func manyClusters(b *testing.B, count int) string {
	dir, example := b.TempDir(), filepath.Join("..", "..", "examples", "campus", "stack", "address-pools")
	stack := "stack:\n"
	for e := range elements - 1 {
		name := fmt.Sprint("element", e)
		rename := strings.NewReplacer("address-pools", name, "addressPools", name, "metallb-system", name,
			"install", fmt.Sprint("install", e), "addressing", fmt.Sprint("addressing", e), "quota", fmt.Sprint("quota", e))
		for _, file := range []string{"Chart.yaml", "values.yaml", "converters/pools.yaml", "converters/ceiling.yaml"} {
			text, err := os.ReadFile(filepath.Join(example, file))
			check(b, err)
			write(b, filepath.Join(dir, "stack", name, file), rename.Replace(string(text)))
		}
		stack += fmt.Sprintf("  %s: {enabled: true, toggles: {addressing%d: true, quota%[2]d: true}}\n", name, e)
	}
	write(b, filepath.Join(dir, "values.yaml"), stack+`policyNamespace: policy
gpu:
  components:
    gpu-operator: {version: v26.7.0}
    nvidia-dra-driver-gpu: {version: 0.4.1, derived: {repository: "oci://charts.example/gpu"}}
`)
	const regions = 10
	for r := range regions {
		write(b, filepath.Join(dir, "values", "regions", fmt.Sprintf("r%d.yaml", r)), fmt.Sprintf("gpu: {quotas: {team%d: {gpu-mps: %d}}}\n", r, 4+r))
	}
	for c := range count {
		own := "stack:\n"
		for e := range elements - 1 {
			own += fmt.Sprintf("  element%d: {config: {pools: {lab: {addresses: [10.%d.%d.%d/32]}}}}\n", e, e, c/256, c%256)
		}
		write(b, filepath.Join(dir, "fleet", fmt.Sprintf("cluster-%d.yaml", c)), fmt.Sprintf("valueFiles: [regions/r%d.yaml]\n", c%regions))
		write(b, filepath.Join(dir, "values", "clusters", fmt.Sprintf("cluster-%d.yaml", c)), own+fmt.Sprintf(`gpu:
  pools:
    sliced: {nodes: [a%d, b%[1]d], model: h100-80gb, gpus: 4, advertiser: dra, mig: [{devices: [0], slices: {1g.10gb: %d}}]}
    shared: {nodes: [c%[1]d], model: l40, gpus: 2, sharing: {strategy: mps, replicas: %[3]d}}
`, c, 1+c%7, 2+c%9))
	}
	return dir
}

// converterChart returns the first element with a template that only runs its converters.
func converterChart(b *testing.B, fleet string) string {
	dir := filepath.Join(b.TempDir(), "element0")
	check(b, os.CopyFS(dir, os.DirFS(filepath.Join(fleet, "stack", "element0"))))
	write(b, filepath.Join(dir, "Chart.yaml"), "apiVersion: v2\nname: element0\nversion: 0.1.0\n")
	write(b, filepath.Join(dir, "templates", "converters.yaml"), `{{- $context := merge (dict "Parameters" (dict "pods" 20)) . }}
{{- range $path, $_ := .Files.Glob "converters/*" }}
{{ base $path }}: |{{ tpl ($.Files.Get $path) $context | nindent 2 }}
{{- end }}
`)
	return dir
}
