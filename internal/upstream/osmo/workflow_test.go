package osmo_test

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

const templated = `# Submit it with --set workers={{ how many }}.
workflow:
  name: train-{{uuid}}
  resources:
    default: {cpu: "2"}
    worker:
      gpu: {{ gpus }}
      memory: {{ gpus * 16 }}Gi
  groups:
  - name: ring
    tasks:
    - {name: lead, args: ["{{output}}", "{{host:worker-0}}"]}
    {% for i in range(workers) %}
    - name: worker-{{ i }}
      resource: worker
    {% endfor %}
default-values:
  gpus: 2
  workers: 2
`

func workflow(t testing.TB, text string, set map[string]any) *osmo.Workflow {
	t.Helper()
	w, err := osmo.ReadWorkflow("w.yaml", []byte(text), set)
	if err != nil || !osmo.IsWorkflow([]byte(text)) {
		t.Fatalf("not read as a workflow: %v", err)
	}
	return w
}

func TestRendersAWorkflowsTemplate(t *testing.T) {
	w := workflow(t, templated, map[string]any{"gpus": 3})
	got := w.Pos.String()
	for _, task := range w.Tasks {
		got += fmt.Sprintf("; %s/%s %d %d %s", task.Group, task.Name, task.CPU, task.GPU, task.Memory)
	}
	if want := "w.yaml:2:1; ring/lead 2 0 ; ring/worker-0 0 3 48Gi; ring/worker-1 0 3 48Gi"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOnlyASubmissionNeedsTheVariablesThatAreMerelyPrinted(t *testing.T) {
	text := strings.Replace(templated, "{{output}}", "{{ url }}", 1)
	if w := workflow(t, text, nil); len(w.Tasks) != 3 {
		t.Errorf("got %v", w.Tasks)
	}
	if _, err := osmo.ReadWorkflow("w.yaml", []byte(text), map[string]any{}); err == nil || !strings.Contains(err.Error(), "url is undefined") {
		t.Errorf("got %v", err)
	}
}

func TestTakesNothingElseForAWorkflow(t *testing.T) {
	for _, text := range []string{"kind: Pod\nworkflow:\n  tasks: []", "workflow:\n  rules: []\nother:\n  tasks: []", `{"workflow": "x"}`, "# workflow"} {
		if osmo.IsWorkflow([]byte(text)) {
			t.Errorf("%q is taken for one", text)
		}
	}
}

func TestNamesWhatIsWrongWithAWorkflow(t *testing.T) {
	for text, want := range map[string]string{
		"version: 3\nworkflow: {name: w, tasks: [{name: t}]}": "w.yaml:1:10: the workflow is of version 3",
		"workflow: {name: w}": "either tasks or groups",
		"workflow: {name: w, tasks: [{name: t, resource: big}]}":                    `task t uses the resources "big"`,
		"workflow: {name: w, resources: {big: {}}, tasks: [{name: t}]}":             `task t uses the resources "default"`,
		"workflow: {name: w, resources: {default: {gpu: -1}}, tasks: [{name: t}]}":  "gpu must be a whole number",
		"workflow: {name: w, tasks: [{name: t, cacheSize: 120%}]}":                  "cacheSize must be a size",
		"workflow: {name: w, resources: {default: {gpu: {{ n }} } }, tasks: [{}]}":  "and is unset-n",
		"workflow:\n  name: {{ name ~ 1 }}":                                         "name is undefined",
		"workflow:\n  name: {% for i in range(99999) %}{{ 'x' * i }}{% endfor %}\n": "too much work",
	} {
		if _, err := osmo.ReadWorkflow("w.yaml", []byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestEvaluatesAWorkflow(t *testing.T) {
	planned := node("", amounts("nvidia.com/gpu=6"), nil)
	g := gate(t, `
pod_templates:
  sidecar: {spec: {containers: [{name: osmo-ctrl, resources: {requests: {cpu: "{% if USER_CPU > 2 %}2{% else %}{{USER_CPU}}{% endif %}"}}}]}}
pools:
  p:
    default_platform: a
    common_resource_validations: [default_gpu, default_cpu]
    common_pod_template: [default_ctrl, sidecar]
    common_default_variables: {USER_CPU: 4, USER_GPU: 0}
    resources: {gpu: {guarantee: 7}}
    topology_keys: [{key: rack, label: example.com/rack}]
    platforms: {a: {allowed_mounts: [/data]}}`,
		node("n1", amounts("cpu=16 nvidia.com/gpu=4"), nil), node("n2", amounts("cpu=16 nvidia.com/gpu=4"), nil), node("n3", amounts("cpu=8 nvidia.com/gpu=2"), nil), planned)
	for _, c := range []struct{ resources, task, want string }{
		{"gpu: 1", "volumeMounts: ['/data:/in']", "fits on 3"},
		{"cpu: 7, topology: [{key: rack}]", "", "fits on 2; asks for 7.0 CPUs, and the node can give 6 (1)"},
		{"gpu: 2, nodesExcluded: [n1, n1, n9]", "", "fits on 2; excluded by nodesExcluded (1)"},
		{"gpu: 6, cpu: 900", "", "fits on 0; asks for 6 GPUs, and the node can give 4 (2); asks for 6 GPUs, and the node can give 2 (1)"},
		{"gpu: 8", "", "USAGE refuses t; group t asks for 8 GPUs and pool p guarantees 7; more than that needs LOW priority (0)"},
		{"", "privileged: true", "RESOURCE refuses t; platform a allows no privileged task (0)"},
		{"", "hostNetwork: true", "RESOURCE refuses t; platform a does not allow the host's network (0)"},
		{"", "volumeMounts: [/etc]", "RESOURCE refuses t; platform a does not allow mounting /etc (0)"},
		{"topology: [{key: zone}]", "", "USAGE refuses t; pool p has no topology key zone (0)"},
	} {
		w := workflow(t, "workflow: {name: w, resources: {default: {}, r: {"+c.resources+"} }, tasks: [{name: first}, {name: t, resource: r, "+c.task+"}]}", nil)
		if got := summary(g.Workflow(w)); got != c.want {
			t.Errorf("%s %s:\n got %s\nwant %s", c.resources, c.task, got, c.want)
		}
	}
	ring := workflow(t, templated, map[string]any{"workers": 4})
	normal := g.Workflow(ring)
	ring.LowPriority = true
	if low := g.Workflow(ring); normal.Fits || !low.Fits {
		t.Errorf("a group over the guarantee: %s at normal priority, %s at low", summary(normal), summary(low))
	}
}

// BenchmarkVerdict refuses a request at the last node rule on every shape: 5,000 nodes, 20 shapes, 8 rules.
func BenchmarkVerdict(b *testing.B) {
	nodes := make([]osmo.Node, 5000)
	for i := range nodes {
		nodes[i] = node(fmt.Sprint("n", i), amounts(fmt.Sprintf("cpu=%d memory=512Gi ephemeral-storage=1Ti nvidia.com/gpu=8", 32+i%20)), nil)
	}
	g := gate(b, "configuration: {pools: {default: {}}}", nodes...)
	b.Run("workflow", func(b *testing.B) {
		w := workflow(b, "workflow: {name: w, resources: {default: {cpu: 8, gpu: 9, memory: 64Gi} }, tasks: [{name: t}]}", nil)
		for b.Loop() {
			if g.Workflow(w).Fits {
				b.Fatal("it fits")
			}
		}
	})
	b.Run("pod", func(b *testing.B) {
		pod := osmo.Pod{Requests: amounts("cpu=8 memory=64Gi nvidia.com/gpu=9")}
		for b.Loop() {
			r := g.Pod(pod)
			for i := range 20 {
				if r.On(g.Shape(i)) == "" {
					b.Fatal("it fits")
				}
			}
		}
	})
}
