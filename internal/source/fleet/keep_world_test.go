package fleet_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An object is a Kubernetes object, or any part of one.
type object = map[string]any

// A world is a simulated cluster of two nodes, a and b, with two A100 GPUs
// each. Its nodes advertise the devices that are predicted for the installed charts.
type world struct {
	*testing.T
	nodes map[string]*node
	// installed has the charts, as HelmReleases, and the DeviceClasses.
	installed []object
}

type node struct {
	labels, annotations map[string]string
	taints              any
}

// newWorld installs values that were written by hand. dra may be empty.
func newWorld(t *testing.T, operator, dra string) *world {
	w := &world{T: t, nodes: map[string]*node{}}
	for _, name := range []string{"a", "b"} {
		w.nodes[name] = &node{annotations: map[string]string{}, labels: map[string]string{
			site.LabelGPUPresent: "true", site.LabelGPUProduct: "NVIDIA-A100-SXM4-80GB", site.LabelGPUCount: "2",
			site.LabelDeployPlugin: "true", site.LabelMIGConfig: site.AllDisabled,
		}}
	}
	w.installChart(site.OperatorChart, []byte(operator))
	w.installChart(site.DRAChart, []byte(dra))
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) parse(text []byte) (o object) {
	w.must(yaml.Unmarshal(text, &o))
	return o
}

func (w *world) installChart(chart site.Chart, values []byte) {
	if len(values) > 0 {
		w.installed = append(w.installed, object{
			"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": object{"name": chart, "namespace": "gpu"},
			"spec": object{"chart": object{"spec": object{"chart": chart, "version": versions[chart]}}, "values": w.parse(values)},
		})
	}
}

func (w *world) install(folder *render.Folder) {
	if len(folder.Files) == 0 {
		return // a fleet without pools leaves the operator as it is
	}
	w.installed = nil
	w.installChart(site.OperatorChart, folder.File(render.OperatorFile))
	w.installChart(site.DRAChart, folder.File(render.DRAFile))
	for doc := range strings.SplitSeq(string(folder.File(render.ManifestsFile)), "---\n") {
		if o := w.parse([]byte(doc)); o != nil {
			w.installed = append(w.installed, o)
		}
	}
}

func (w *world) file(dir, name string, data []byte) string {
	path := filepath.Join(dir, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.must(os.WriteFile(path, data, 0o644))
	return path
}

func (w *world) result(paths ...string) *engine.Result {
	w.Helper()
	result, err := engine.Load(w.Context(), engine.Request{Paths: paths})
	w.must(err)
	return result
}

func (w *world) load(paths ...string) *engine.Cluster {
	w.Helper()
	return w.result(paths...).Clusters[0]
}

func (w *world) dumpOf(advertised map[string]site.Advertised) string {
	items := slices.Clone(w.installed)
	// With a DaemonSet in it, the dump shows that there are no others.
	items = append(items, object{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": object{"name": "kube-proxy"}})
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		n := w.nodes[name]
		items = append(items, object{
			"apiVersion": "v1", "kind": "Node", "metadata": object{"name": name, "labels": n.labels, "annotations": n.annotations},
			"spec": object{"taints": n.taints}, "status": object{"allocatable": advertised[name].Plugin},
		})
		var devices []object
		for profile, count := range advertised[name].DRA {
			for range count {
				attributes := object{"type": object{"string": map[bool]string{true: "gpu", false: "mig"}[profile == ""]}, "profile": object{"string": profile}}
				devices = append(devices, object{"name": fmt.Sprint("gpu-", len(devices)), "attributes": attributes})
			}
		}
		if len(devices) > 0 {
			items = append(items, object{
				"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": object{"name": name},
				"spec": object{"driver": site.DRADriverName, "nodeName": name, "devices": devices},
			})
		}
	}
	text, err := yaml.Marshal(object{"apiVersion": "v1", "kind": "List", "items": items})
	w.must(err)
	return w.file(w.TempDir(), "dump.yaml", text)
}

// state returns the devices that each node advertises, and a summary that also names each node's advertiser.
func (w *world) state() (advertised map[string]site.Advertised, summary string) {
	advertised = map[string]site.Advertised{}
	predicted := w.load(w.dumpOf(nil)).Observed
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		n := predicted.Node(name)
		advertised[name] = n.Expected()
		summary += fmt.Sprintf("%s: %s of %d, %v %v; ", name, n.Advertiser, len(n.Candidates), n.Expected(), n.Obstacles)
		for _, d := range n.Devices {
			summary += string(d.Sharing)
		}
	}
	return advertised, summary
}

func (w *world) dump() string {
	advertised, _ := w.state()
	return w.dumpOf(advertised)
}

var versions = map[site.Chart]string{site.OperatorChart: "v26.7.0", site.DRAChart: "0.4.1"}

const components = `gpu: {components: {gpu-operator: {version: v26.7.0}, nvidia-dra-driver-gpu: {version: 0.4.1}}}`

// fleet writes a fleet whose cluster has the given keys under gpu. P is short for a pool's model and GPU count.
func (w *world) fleet(keys string) string {
	dir := w.TempDir()
	w.file(dir, "fleet/c.yaml", []byte("valueFiles: []"))
	w.file(dir, "values.yaml", []byte(components))
	w.file(dir, "values/clusters/c.yaml", []byte("gpu: {"+strings.ReplaceAll(keys, " P", " model: a100-80gb, gpus: 2")+"}"))
	return dir
}

// imported writes the fleet that import makes of the cluster, which must include every node.
func (w *world) imported() string {
	w.Helper()
	adoptions, err := analysis.Import(w.result(w.dump()).Evaluations(), "")
	w.must(err)
	if len(adoptions[0].Outside) > 0 {
		w.Fatalf("import left out %v", adoptions[0].Outside)
	}
	dir := w.TempDir()
	for _, f := range adoptions[0].Files("") {
		w.file(dir, filepath.Join(filepath.Dir(f.Path), "c.yaml"), f.Data)
	}
	return dir
}

// render returns the files and the errors of a render into out, which may be empty, and writes them there.
func (w *world) render(out string, narrow bool, paths ...string) (*render.Folder, diag.Findings) {
	w.Helper()
	result, err := engine.Load(w.Context(), engine.Request{Paths: paths, Render: &engine.Rendering{Target: render.Helm, Dir: out, Narrow: narrow}})
	w.must(err)
	folders, err := result.Folders()
	w.must(err)
	folder := folders[0]
	errs := slices.DeleteFunc(result.Findings(), func(f diag.Finding) bool { return f.Severity != diag.Error })
	if out != "" && len(errs) == 0 {
		_, err = render.Write(out, []*render.Folder{folder})
		w.must(err)
	}
	return folder, errs
}

func (w *world) mustRender(out string, narrow bool, paths ...string) *render.Folder {
	w.Helper()
	folder, errs := w.render(out, narrow, paths...)
	if len(errs) > 0 {
		w.Fatalf("%s: %s", errs[0].Rule, errs[0].Message)
	}
	return folder
}

// installQuietly fails if installing the files changes what any node advertises.
func (w *world) installQuietly(folder *render.Folder) {
	w.Helper()
	_, before := w.state()
	w.install(folder)
	if _, after := w.state(); after != before {
		w.Fatalf("installing changed the nodes from\n%s\nto\n%s\n%s", before, after, folder.File(render.OperatorFile))
	}
}

// move gives the nodes their labels as apply would, and fails unless each then advertises its target devices.
func (w *world) move(fleet string) {
	w.Helper()
	plan, err := w.load(fleet, w.dump()).Plan(plan.Options{Parallel: 1})
	w.must(err)
	for _, target := range plan.Targets() {
		n := w.nodes[target.Node]
		maps.DeleteFunc(n.labels, func(key, _ string) bool { return slices.Contains(site.OwnedLabels(), key) })
		maps.Copy(n.labels, target.Labels)
		n.taints = target.Taints
		n.annotations[site.AnnotationTaints] = ""
		for _, t := range target.Taints {
			n.annotations[site.AnnotationTaints] += t.Key + ":" + string(t.Effect) + ","
		}
		if advertised, summary := w.state(); fmt.Sprint(advertised[target.Node]) != fmt.Sprint(target.Devices) || strings.Contains(summary, "of 2") {
			w.Fatalf("%s should advertise %v, and the nodes are %s", target.Node, target.Devices, summary)
		}
	}
}

// follow changes the cluster to a fleet: it installs the new config beside the old, relabels the nodes, and prunes.
func (w *world) follow(fleet, out string) {
	w.Helper()
	w.installQuietly(w.mustRender(out, false, fleet, w.dump()))
	w.move(fleet)
	w.installQuietly(w.mustRender(out, true, fleet, w.dump()))
}
