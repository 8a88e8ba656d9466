package osmo_test

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// In testdata/osmo.json, "osmo" is what OSMO's own validation (commit 1da31e19)
// did with a case. "want" differs from it only as docs/workloads.md says.
func TestGivesOSMOsVerdicts(t *testing.T) {
	data, err := os.ReadFile("testdata/osmo.json")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range parse(t, string(data)).Items() {
		t.Run(c.Get("id").Text(), func(t *testing.T) {
			got, text := "unreadable", ""
			v, err := evaluateCase(t, c)
			switch {
			case err != nil:
				text = err.Error()
			case v.Fits:
				got = "fits"
			default:
				got, text = "refused", summary(v)
			}
			if got != c.Get("want").Text() || !strings.Contains(text, c.Get("message").Text()) {
				t.Errorf("got %s %q, want %s %s", got, text, c.Get("want"), c.Get("message"))
			}
			code, coded := map[string]osmo.Code{"fail_static": osmo.User, "fail_nodes": osmo.Resource, "no_nodes": osmo.Resource, "template_error": osmo.Usage}[c.Get("osmo").Text()]
			if coded && got == "refused" && v.Code != code {
				t.Errorf("got the code %s, want %s", v.Code, code)
			}
		})
	}
}

func evaluateCase(t *testing.T, c *values.Value) (osmo.WorkflowResult, error) {
	pool := values.Merge(parse(t, "{default_platform: a, common_resource_validations: [r], platforms: {a: {}}}"), c.Get("pool"))
	for _, name := range pool.Get("platforms").Keys() {
		pool = pool.With([]string{"platforms", name, "override_pod_template"}, values.NewStrings(diag.Pos{}, []string{name}))
	}
	templates := parse(t, "{a: {spec: {nodeSelector: {platform: a}}}, b: {spec: {nodeSelector: {platform: b}}}}")
	p, err := osmo.Compile(c.Get("sets"), values.Nest([]string{"p"}, pool), templates).Pool("p")
	if err != nil {
		return osmo.WorkflowResult{}, err
	}
	file := parse(t, "{version: 2, workflow: {name: w, tasks: [{name: t}]}}").With([]string{"workflow", "resources", "default"}, c.Get("request"))
	w, err := osmo.ReadWorkflow("w.yaml", file.YAML(), nil)
	if err != nil {
		return osmo.WorkflowResult{}, err
	}
	nodes := []osmo.Node{node("n1", amounts("cpu=32 memory=128Gi ephemeral-storage=500Gi nvidia.com/gpu=4"), map[string]string{"platform": "a"})}
	if c.Get("nodes") != nil {
		var given []struct {
			Name              string
			Labels            map[string]string
			Allocatable, Used corev1.ResourceList
		}
		if err := c.Get("nodes").Into(&given); err != nil {
			t.Fatal(err)
		}
		nodes = make([]osmo.Node, len(given))
		for i, n := range given {
			nodes[i] = node(n.Name, n.Allocatable, n.Labels)
			nodes[i].Used = n.Used
		}
	}
	return p.Over(nodes, nil).Workflow(w), nil
}
