//go:build unix

package bench

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/program"
)

// BenchmarkCheckRepository checks a Flux repository. The baseline has the same files under
// names and groups that no tool knows, so it is only walked and parsed.
func BenchmarkCheckRepository(b *testing.B) {
	ours := program.Path(b)
	unknown := strings.NewReplacer("kustomization.yaml", "list.yaml", "toolkit.fluxcd.io", "toolkit.example.org")
	repository, walked, tenfold := gitops(b, 1, strings.NewReplacer()), gitops(b, 1, unknown), gitops(b, 10, strings.NewReplacer())
	checking := func(dir string) func() cost { return func() cost { return run(b, ours, "check", dir) } }
	for b.Loop() {
		read, baseline := inTurn(5, checking(repository), checking(walked))
		read.reportAgainst(b, baseline)
		large, small := inTurn(3, checking(tenfold), checking(repository))
		b.ReportMetric(ratio(large.wall, small.wall), "x-time-for-10x")
	}
}

// gitops writes, for each unit of size, 4 clusters and 200 applications, each with a Flux Kustomization and 25 files on average.
// Every cluster runs all the applications, and its own overlay of the GPU Operator.
func gitops(b *testing.B, size int, rename *strings.Replacer) (dir string) {
	dir = b.TempDir()
	random := rand.New(rand.NewPCG(1, 2))
	put := func(path, format string, args ...any) {
		write(b, filepath.Join(dir, rename.Replace(path)), rename.Replace(fmt.Sprintf(format, args...)))
	}
	var applications strings.Builder
	for i := range 200 * size {
		name := fmt.Sprintf("app-%d", i)
		fmt.Fprintf(&applications, "  - %s/ks.yaml\n", name)
		put("apps/"+name+"/ks.yaml", fluxKustomization, name, "apps/"+name+"/app")
		var resources strings.Builder
		for j := range 6 + random.IntN(35) {
			fmt.Fprintf(&resources, "  - part-%d.yaml\n", j)
			put(fmt.Sprintf("apps/%s/app/part-%d.yaml", name, j), parts[random.IntN(len(parts))], fmt.Sprintf("%s-%d", name, j), settings(random))
		}
		put("apps/"+name+"/app/kustomization.yaml", "namespace: %s\nresources:\n%s", name, &resources)
	}
	put("apps/kustomization.yaml", "resources:\n%s", &applications)
	put("gpu/base/kustomization.yaml", "namespace: gpu\nresources: [release.yaml]\n")
	put("gpu/base/release.yaml", "%s", operatorRelease)
	for i := range 4 * size {
		name := fmt.Sprintf("site-%d", i)
		put("clusters/"+name+"/sync.yaml", fluxKustomization, "flux-system", "clusters/"+name)
		put("clusters/"+name+"/apps.yaml", fluxKustomization, "apps", "apps")
		put("clusters/"+name+"/gpu.yaml", fluxKustomization, "gpu", "gpu/"+name)
		put("clusters/"+name+"/settings.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: flux-system}\ndata: {SHARES: '%d'}\n", 2+i)
		put("gpu/"+name+"/kustomization.yaml", "resources: [../base]\npatches:\n  - target: {kind: HelmRelease}\n    patch: '[{op: add, path: /spec/values/mig, value: {strategy: none}}]'\n")
	}
	// With no release, the baseline would end as input in which nothing is recognised.
	put("docs/values.yaml", "mig: {strategy: single}\n")
	return dir
}

// settings returns a flow map with up to 40 entries.
func settings(random *rand.Rand) string {
	var entries []string
	for i := range 1 + random.IntN(40) {
		entries = append(entries, fmt.Sprintf("key%d: 'v%x'", i, random.Uint64()))
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

const fluxKustomization = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %s, namespace: flux-system}
spec:
  interval: 10m
  path: ./%s
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
  postBuild:
    substituteFrom: [{kind: ConfigMap, name: settings}]
`

const operatorRelease = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: gpu-operator}
spec:
  chart: {spec: {chart: gpu-operator, version: v26.7.0, sourceRef: {kind: HelmRepository, name: nvidia}}}
  values:
    devicePlugin:
      config:
        create: true
        name: shares
        default: shared
        data:
          shared: |
            version: v1
            sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: ${SHARES}}]}}
`

// parts take a name and a map.
var parts = []string{
	"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: %s\n",
	"apiVersion: v1\nkind: Service\nmetadata: {name: %s, annotations: %s}\nspec:\n  ports: [{name: http, port: 80, targetPort: 8080}]\n",
	"apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: %s}\nspec:\n  chart: {spec: {chart: web, version: 1.2.3}}\n  values: %s\n",
	`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}, annotations: %[2]s}
    spec:
      containers:
        - name: main
          image: example.org/%[1]s:1.0
          resources: {requests: {cpu: 100m, memory: 128Mi}}
`,
}
