package report_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/report"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

const campus = "../../../examples/campus"

func load(t testing.TB, request engine.Request) *engine.Result {
	t.Helper()
	result, err := engine.Load(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func show(t testing.TB, paths ...string) *report.Report {
	t.Helper()
	result := load(t, engine.Request{Paths: paths})
	var allocations []*allocation.Allocation
	for _, c := range result.Clusters {
		allocations = append(allocations, c.Proposed)
	}
	return report.OfLayout(view.NewLayout(allocations...), result.Findings())
}

// campusPlan lets edit change the plan before it is reported.
func campusPlan(t testing.TB, opts plan.Options, edit func(*view.PlanReport)) *report.Report {
	t.Helper()
	c := load(t, engine.Request{Paths: []string{campus, campus + "/snapshots/campus.yaml"}, Cluster: "campus"}).Clusters[0]
	opts.Parallel = 1
	plan, err := c.Plan(opts)
	if err != nil {
		t.Fatal(err)
	}
	r := view.PlanReport{Plan: plan, Commands: view.PlanCommands{Move: []string{"gpufleet apply examples/campus --cluster campus"}}}
	if edit != nil {
		edit(&r)
	}
	return report.OfPlan(r, c.Observed, c.Proposed)
}

func written(t testing.TB, write func(io.Writer) error) string {
	t.Helper()
	var text strings.Builder
	if err := write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// layoutOf returns a cluster in which every text contains name. Node i is in pool
// i%pools and has eight GPUs, each different from its neighbours.
func layoutOf(name string, nodes, pools int) view.ClusterLayout {
	c := view.ClusterLayout{Name: name}
	for i := range nodes {
		class := fmt.Sprint(name, "-class-", i%pools%40)
		n := view.NodeLayout{
			Name: fmt.Sprintf("%s-node-%04d", name, i), Pool: fmt.Sprintf("%s-pool-%04d", name, i%pools), Advertiser: site.DRA, Predicted: true,
			Model: "h100-80gb", Hardware: gpu.ByID("h100-80gb"),
			Devices: []view.DeviceLayout{{Class: class, Profile: "1g.10gb", Count: 28, Replicas: 1, Resources: []string{"example.org/" + class}}},
		}
		for g := range 8 {
			n.GPUs = append(n.GPUs, view.GPULayout{Mode: "mig"})
			for start := range g%7 + 1 {
				n.GPUs[g].MIGDevices = append(n.GPUs[g].MIGDevices, view.MIGDeviceLayout{Profile: "1g.10gb", Start: start, Size: 1})
			}
		}
		c.Nodes = append(c.Nodes, n)
	}
	return c
}

func findingsOf(name string, count int) (findings diag.Findings) {
	for i := range count {
		at := diag.Pos{File: name, Line: i + 1}
		findings = append(findings, diag.Finding{
			Rule: "drift", Severity: diag.Error, Message: name, Fix: name, Pos: at, Cluster: name,
			Related: []diag.Note{{Pos: at, Message: name}}, Nodes: slices.Repeat([]string{name}, 8),
		})
	}
	return findings
}

// showOf returns a report of show with name in every text that comes from the input.
func showOf(name string, nodes int) *report.Report {
	c := layoutOf(name, nodes, nodes)
	c.Nodes[0].Model, c.Nodes[0].GPUs = name, []view.GPULayout{{Mode: "mig", MIGDevices: []view.MIGDeviceLayout{{Profile: name}}}}
	return report.OfLayout(view.Layout{Clusters: []view.ClusterLayout{c, layoutOf(name+"2", 1, 1)}}, findingsOf(name, nodes))
}

// planOf returns a report of plan with name in every text that comes from the input,
// and count distinct entries in every list.
func planOf(t testing.TB, name string, count int) *report.Report {
	return campusPlan(t, plan.Options{}, func(p *view.PlanReport) {
		p.Cluster, p.Findings, p.Commands.Move = name, findingsOf(name, count), []string{name}
		for i := range count {
			p.Findings[i].Severity = diag.Warning
			own := fmt.Sprintf("%s%04d", name, i)
			list, taints := []string{own}, []corev1.Taint{{Key: own}}
			p.Nodes = append(p.Nodes, plan.NodePlan{
				Name: own, Pool: own, Drain: true, Evicts: []string{own, own + "-stays"}, Awaits: list, Why: own, After: plan.NodeState{Taints: taints},
			})
			p.Stranded, p.StrandedWorkloads, p.Notes = append(p.Stranded, own), append(p.StrandedWorkloads, own), append(p.Notes, own)
			p.Capacity = append(p.Capacity, plan.Capacity{Resource: own, Classes: list, Before: 2, Demand: 1})
			p.Renames = append(p.Renames, plan.Rename{From: own, To: own, Nodes: list})
			p.Replacements = append(p.Replacements, plan.Replacement{Pool: own, Labels: map[string]string{own: own}, Taints: taints, Old: []string{own + "-old"}})
			p.Refusals = append(p.Refusals, plan.Refusal{Message: own, Fix: own, Nodes: list})
		}
		slices.Sort(p.Stranded)
	})
}

// oddNames have a special meaning in HTML, a script, Markdown, GitHub or a terminal.
var oddNames = []string{
	`</script></template></pre></title><script>document.title="ran"</script><img src=x.png>`,
	`" onfocus="document.title='ran'" autofocus x='{{.}}&amp;`,
	"[link](page.html) ![image](x.png) www.example.org @someone #1 :tada: **bold** $x$",
	"`tick` ``` | cell \\| <b>x</b> \\",
	"```\n\n# heading\n</details>\r\n\x1b[2J\u202e\x00",
}
