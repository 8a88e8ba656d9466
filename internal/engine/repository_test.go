package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/source/loader"
)

// faulty are values with an error that no other value decides.
const faulty = "{mig: {strategy: mixd}}"

// noGPUs are values of the DRA driver that conflict with no device plugin.
const noGPUs = "{resources: {gpus: {enabled: false}}}"

var (
	faultyRelease  = helmRelease(operatorChart + "values: " + faulty)
	healthyRelease = helmRelease(operatorChart + "values: {mig: {strategy: none}}")
)

func fluxSync(name, path string) string {
	return fmt.Sprintf("apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: %s, namespace: flux-system}\n"+
		"spec: {path: ./%s, sourceRef: {kind: GitRepository, name: flux-system}}\n", name, path)
}

func remoteSync(namespace string) string {
	return fmt.Sprintf("apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: gpu, namespace: %[1]s}\n"+
		"spec: {path: ./%[1]s, sourceRef: {kind: GitRepository, name: flux-system}, kubeConfig: {secretRef: {name: kubeconfig}}}\n", namespace)
}

func k3s(kind, spec string) string {
	return fmt.Sprintf("{apiVersion: helm.cattle.io/v1, kind: %s, metadata: {name: gpu-operator}, spec: {version: v26.3.3, %s}}", kind, spec)
}

// deployed returns a repository in which Flux deploys a healthy operator, with more files.
func deployed(more files) files {
	all := files{
		"clusters/prod/sync.yaml": fluxSync("flux-system", "clusters/prod"), "clusters/prod/gpu.yaml": fluxSync("gpu", "apps/gpu"),
		"apps/gpu/kustomization.yaml": "resources: [release.yaml]", "apps/gpu/release.yaml": healthyRelease,
	}
	maps.Copy(all, more)
	return all
}

// outcomeOf checks a repository, and returns a line for each finding and for each release that was not judged.
func outcomeOf(t *testing.T, dir string) []string {
	t.Helper()
	t.Chdir(dir)
	result, err := engine.Load(t.Context(), engine.Request{Paths: []string{"."}})
	if nothing, ok := errors.AsType[*loader.NothingJudged](err); ok {
		result = &engine.Result{Account: loader.Account{NotJudged: nothing.Sightings}}
	} else if err != nil {
		return []string{"refused: " + strings.Split(err.Error(), ":")[0]}
	}
	var lines []string
	for _, f := range result.Findings() {
		lines = append(lines, fmt.Sprintf("%s %s %s", f.Severity, f.Rule, filepath.ToSlash(f.File)))
	}
	for _, s := range result.NotJudged {
		if !s.Deployed {
			lines = append(lines, "left "+filepath.ToSlash(s.File))
		}
	}
	return lines
}

func TestJudgesOnlyWhatIsDeployed(t *testing.T) {
	const config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shares}, data: {a: \"version: v1\\nsharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 1}]}}\"}}"
	namesConfig := helmRelease(operatorChart + "values: {devicePlugin: {config: {name: shares, default: a}}}")
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"what Flux deploys": {deployed(files{"apps/gpu/release.yaml": faultyRelease}), []string{"error invalid-chart-value apps/gpu/release.yaml"}},
		"a base that its overlay mends": {files{
			"base/kustomization.yaml": "resources: [h.yaml]", "base/h.yaml": faultyRelease,
			"prod/kustomization.yaml": "resources: [../base]\npatches: [{path: p.yaml}]", "prod/p.yaml": helmRelease("values: {mig: {strategy: none}}"),
		}, nil},
		"an overlay that nothing names": {deployed(files{
			"apps/lab/kustomization.yaml": "resources: [../gpu]\npatches: [{path: p.yaml}]", "apps/lab/p.yaml": helmRelease("values: " + faulty),
		}), []string{"error invalid-chart-value apps/lab/p.yaml"}},
		"a release that an overlay deletes": {files{
			"base/kustomization.yaml": "resources: [h.yaml]", "base/h.yaml": faultyRelease, "dra.yaml": noGPUs,
			"prod/kustomization.yaml": "resources: [../base]\npatches: [{path: p.yaml}]", "prod/p.yaml": "$patch: delete\n" + helmRelease("{}"),
		}, []string{"left base/h.yaml"}},
		"a list of bases that nothing names": {deployed(files{
			"base/kustomization.yaml": "resources: [gpu]", "base/gpu/kustomization.yaml": "resources: [h.yaml]", "base/gpu/h.yaml": faultyRelease,
			"apps/gpu/kustomization.yaml": "resources: [../../base/gpu]\npatches: [{path: release.yaml}]",
		}), nil},
		"old values":       {deployed(files{"notes/values.yaml": faulty}), []string{"left notes/values.yaml"}},
		"an unlisted file": {deployed(files{"apps/gpu/next.yaml": faultyRelease}), []string{"left apps/gpu/next.yaml"}},
		"an earlier copy": {
			deployed(files{"apps/gpu2/kustomization.yaml": "resources: [h.yaml]", "apps/gpu2/h.yaml": faultyRelease}), []string{"left apps/gpu2/h.yaml"},
		},
		"an earlier copy with its Kustomization": {
			deployed(files{"misc/ks.yaml": fluxSync("old", "misc/app"), "misc/app/h.yaml": faultyRelease}), []string{"left misc/app/h.yaml"},
		},
		"a cluster that is bootstrapped elsewhere": {
			deployed(files{"clusters/lab/gpu.yaml": fluxSync("gpu", "lab"), "lab/h.yaml": faultyRelease}), []string{"error invalid-chart-value lab/h.yaml"},
		},
		"another cluster's values": {deployed(files{"clusters/lab/values.yaml": faulty}), []string{"error invalid-chart-value clusters/lab/values.yaml"}},
		"another site": {
			files{
				"sites/a/sync.yaml": fluxSync("flux-system", "sites/a"), "sites/a/gpu.yaml": fluxSync("gpu", "a"), "a/h.yaml": healthyRelease,
				"sites/b/gpu.yaml": fluxSync("gpu", "b"), "b/h.yaml": faultyRelease,
			}, []string{"error invalid-chart-value b/h.yaml"},
		},
		"a cluster named backup": {
			deployed(files{"clusters/backup/sync.yaml": fluxSync("flux-system", "clusters/backup"), "clusters/backup/h.yaml": faultyRelease}),
			[]string{"error invalid-chart-value clusters/backup/h.yaml"},
		},
		"kubeconfigs of one name": {
			files{"ks.yaml": remoteSync("a") + "---\n" + remoteSync("b"), "a/h.yaml": faultyRelease, "b/h.yaml": healthyRelease}, []string{"error invalid-chart-value a/h.yaml"},
		},
		"a config with a Kustomization of its own": {files{
			"gpu/ks.yaml": fluxSync("gpu", "gpu/app"), "gpu/app/h.yaml": helmRelease(operatorChart + "values: {devicePlugin: {config: {name: shares, default: b}}}"),
			"config/ks.yaml": fluxSync("config", "config/app"), "config/app/c.yaml": strings.Replace(config, "replicas: 1", "replicas: 2", 1),
		}, []string{"error plugin-config-missing gpu/app/h.yaml"}},
		"a patch that does not exist": {
			files{"kustomization.yaml": "resources: [h.yaml]\npatches: [{path: p.yaml}]", "h.yaml": healthyRelease}, []string{"warning release-not-judged kustomization.yaml"},
		},
		"a patch with a mistyped name": {files{
			"kustomization.yaml": "resources: [h.yaml]\npatches: [{path: p.yaml}]", "h.yaml": healthyRelease, "p.yaml": strings.Replace(helmRelease("values: {mig: {strategy: mixed}}"), "gpus", "gpux", 1),
		}, []string{"error release-not-deployable p.yaml"}},
		"an overlay that does not parse": {
			files{"base/h.yaml": healthyRelease, "prod/kustomization.yaml": "resources: [../base\n", "prod/p.yaml": helmRelease("values: {mig: {strategy: mixed}}")},
			[]string{"warning release-not-judged prod/kustomization.yaml", "left prod/p.yaml"},
		},
		"a config over a base that was not given": {
			files{"kustomization.yaml": "resources: [../base, c.yaml]", "c.yaml": strings.Replace(config, "replicas: 1", "replicas: 2", 1)},
			[]string{"warning release-not-judged kustomization.yaml"},
		},
		"a HelmChartConfig alone":   {files{"c.yaml": k3s("HelmChartConfig", "values: "+faulty)}, []string{"warning release-not-judged c.yaml"}},
		"a HelmChart of a variable": {files{"c.yaml": k3s("HelmChart", "chart: '${CHART}', values: "+faulty)}, []string{"error invalid-chart-value c.yaml"}},
		"commented out": {files{
			"apps/kustomization.yaml": "resources:\n  - web\n  # - gpu/ks.yaml\n", "apps/gpu/ks.yaml": fluxSync("gpu", "apps/gpu/app"), "apps/gpu/app/h.yaml": faultyRelease,
		}, []string{"left apps/gpu/app/h.yaml"}},
		"taken off a list of its peers": {files{
			"apps/kustomization.yaml": "resources: [web/ks.yaml]", "apps/web/ks.yaml": fluxSync("web", "apps/web/app"),
			"apps/gpu/ks.yaml": fluxSync("gpu", "apps/gpu/app"), "apps/gpu/app/h.yaml": faultyRelease,
		}, []string{"left apps/gpu/app/h.yaml"}},
		"applied by hand beside Argo CD's own install": {
			files{"argocd/kustomization.yaml": "resources: [install.yaml]", "argocd/install.yaml": "{}", "argocd/gpu.yaml": operatorApp("x", "{valuesObject: "+faulty+"}")},
			[]string{"error invalid-chart-value argocd/gpu.yaml"},
		},
		"in an archive": {
			files{"apps/gpu.yaml": operatorApp("x", "{}"), "archive/gpu.yaml": operatorApp("y", "{valuesObject: "+faulty+"}")}, []string{"left archive/gpu.yaml"},
		},
		"only in an archive":         {files{"archive/values.yaml": faulty}, []string{"error invalid-chart-value archive/values.yaml"}},
		"a config that nothing uses": {deployed(files{"notes/config.yaml": config}), nil},
		"a config that is applied by hand": {
			deployed(files{"apps/gpu/release.yaml": namesConfig, "notes/config.yaml": config}), []string{"error plugin-config-invalid notes/config.yaml"},
		},
		"a broken draft":                 {deployed(files{"apps/gpu/draft.yaml": "devicePlugin: [\n"}), []string{"left apps/gpu/draft.yaml"}},
		"a broken release":               {deployed(files{"apps/gpu/release.yaml": healthyRelease + "  x: [\n"}), []string{"refused: apps/gpu/release.yaml"}},
		"a broken file among loose ones": {files{"a.yaml": mixed, "b.yaml": "devicePlugin: [\n"}, []string{"refused: b.yaml"}},
		"a broken Application beside another": {
			files{"dra.yaml": application("dra", "x", "source: {chart: nvidia-dra-driver-gpu, targetRevision: 25.12.0, helm: {valuesObject: "+noGPUs+"}}"), "gpu.yaml": operatorApp("x", "[")},
			[]string{"warning release-not-judged gpu.yaml"},
		},
		"a script alone":           {files{"up.sh": "helm upgrade --install gpus \\\n  nvidia/gpu-operator --set a=b\n"}, []string{"warning release-not-judged up.sh"}},
		"a script with its values": {files{"up.sh": "helm install gpus nvidia/gpu-operator -f v.yaml\n", "v.yaml": mixed}, []string{"warning release-not-judged up.sh"}},
		"a workload without nodes": {deployed(files{
			"apps/job.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {nodeSelector: {kubernetes.io/hostname: a}, containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}}",
		}), nil},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, outcomeOf(t, writeTree(t, c.files))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestUnknownIsLocal(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"another value": {files{"h.yaml": helmRelease(operatorChart + "values: {mig: {strategy: mixd}, driver: {version: '${V}'}}")}, []string{"error invalid-chart-value h.yaml"}},
		"a weaker layer": {
			files{"h.yaml": faultyRelease + "  valuesFrom: [{kind: Secret, name: s}]"}, []string{"error invalid-chart-value h.yaml", "warning values-incomplete h.yaml"},
		},
		"a stronger layer": {
			files{"app.yaml": operatorApp("x", "{valueFiles: [$v/a.yaml, $v/gone.yaml]}"), "a.yaml": faulty}, []string{"warning invalid-chart-value a.yaml", "warning values-incomplete app.yaml"},
		},
		"another release": {
			files{"h.yaml": faultyRelease, "i.yaml": strings.Replace(helmRelease("chart: {spec: {chart: dra-driver-nvidia-gpu, version: 0.4.1}}\n  values: "+noGPUs+"\n  valuesFrom: [{kind: Secret, name: s}]"), "gpus", "dra", 1)},
			[]string{"error invalid-chart-value h.yaml", "warning values-incomplete i.yaml"},
		},
		"one of several HelmChartConfigs": {
			files{"base/c.yaml": k3s("HelmChart", "chart: gpu-operator, values: "+faulty), "a/c.yaml": k3s("HelmChartConfig", "values: {mig: {strategy: mixed}}"), "b/c.yaml": k3s("HelmChartConfig", "values: {}")},
			[]string{"warning values-incomplete base/c.yaml", "warning invalid-chart-value base/c.yaml"},
		},
		"one of several optional ConfigMaps": {
			files{
				"base/h.yaml": healthyRelease + "  valuesFrom: [{kind: ConfigMap, name: v, optional: true}]",
				"a/v.yaml":    "{apiVersion: v1, kind: ConfigMap, metadata: {name: v}, data: {values.yaml: 'a: 1'}}",
				"b/v.yaml":    "{apiVersion: v1, kind: ConfigMap, metadata: {name: v}, data: {values.yaml: 'a: 2'}}",
			}, []string{"warning values-incomplete base/h.yaml"},
		},
		"values that may be the base of others": {
			files{"values.yaml": faulty, "values-prod.yaml": mixed},
			[]string{"warning values-incomplete values.yaml", "warning values-incomplete values-prod.yaml", "warning invalid-chart-value values.yaml"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, outcomeOf(t, writeTree(t, c.files))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTellsClustersApartFromWithinTheirFolder(t *testing.T) {
	withVariables := strings.Replace(fluxSync("gpu", "gpu"), "spec: {", "spec: {postBuild: {substituteFrom: [{kind: ConfigMap, name: v}]}, ", 1)
	top := writeTree(t, files{
		"gpu/h.yaml": helmRelease(operatorChart + "values: {mig: {strategy: '${S}'}}"), "clusters/a/gpu.yaml": withVariables, "clusters/b/gpu.yaml": withVariables,
		"clusters/a/v.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: v}, data: {S: mixd}}",
	})
	t.Chdir(filepath.Join(top, "clusters"))
	result, err := engine.Load(t.Context(), engine.Request{Paths: []string{".", "../gpu"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range result.Clusters {
		if c.Findings.HasErrors() != (c.Name == "a") {
			t.Errorf("cluster %s has %v", c.Name, c.Findings)
		}
	}
	if len(result.Clusters) != 2 {
		t.Errorf("got %d clusters, want 2", len(result.Clusters))
	}
}

func TestReadsNothingOutsideTheFolder(t *testing.T) {
	top := writeTree(t, files{
		"outside/kustomization.yaml": "resources: [h.yaml]", "outside/h.yaml": faultyRelease, "outside/values.yaml": faulty,
		"repo/dra.yaml": draValues, "repo/up/kustomization.yaml": "resources: [../../outside]", "repo/linked/kustomization.yaml": "resources: [dir, file.yaml]",
	})
	for link, target := range map[string]string{"repo/linked/dir": "outside", "repo/linked/file.yaml": "outside/h.yaml", "repo/values.yaml": "outside/values.yaml"} {
		if err := os.Symlink(filepath.Join(top, target), filepath.Join(top, link)); err != nil {
			t.Fatal(err)
		}
	}
	if got := strings.Join(outcomeOf(t, filepath.Join(top, "repo")), "\n"); strings.Contains(got, "invalid-chart-value") || strings.Contains(got, "refused") {
		t.Errorf("within the folder:\n%s", got)
	}
	if got := strings.Join(outcomeOf(t, top), "\n"); !strings.Contains(got, "error invalid-chart-value") {
		t.Errorf("from above it:\n%s", got)
	}
}
