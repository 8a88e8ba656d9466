package osmo_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

func parse(t testing.TB, text string) *values.Value {
	t.Helper()
	doc, err := values.ParseYAML(diag.Pos{File: "rules.yaml", Line: 1, Column: 1}, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

// rules writes a list of rules from lines "left OP right", each of which is its own message.
func rules(lines ...string) string {
	var items []string
	for _, line := range lines {
		parts := strings.Fields(line)
		items = append(items, fmt.Sprintf("{left_operand: %q, operator: %s, right_operand: %q, assert_message: %q}", parts[0], parts[1], parts[2], line))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func gate(t testing.TB, config string, nodes ...osmo.Node) *osmo.Gate {
	t.Helper()
	c, err := osmo.New(parse(t, config))
	if err != nil {
		t.Fatal(err)
	}
	pool, err := c.Pool("")
	if err != nil {
		t.Fatal(err)
	}
	return pool.Over(nodes, map[string]string{"nvidia.com/gpu": "l40", "example.com/slice": "slice"})
}

// amounts reads "cpu=1 memory=1Gi".
func amounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range strings.FieldsSeq(text) {
		name, amount, _ := strings.Cut(pair, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func node(name string, allocatable corev1.ResourceList, labels map[string]string) osmo.Node {
	gpus := allocatable["nvidia.com/gpu"]
	return osmo.Node{Name: name, Allocatable: allocatable, Devices: int(gpus.Value()), Label: func(key string) (string, site.Truth) {
		value, has := labels[key]
		return value, site.TruthOf(has)
	}}
}

// summary is a verdict on one line.
func summary(v osmo.WorkflowResult) string {
	text := fmt.Sprintf("fits on %d", v.Nodes)
	if !v.Fits {
		text = fmt.Sprintf("%s refuses %s", v.Code, v.Task)
	}
	for _, r := range v.Reasons {
		text += fmt.Sprintf("; %s (%d)", r.Message, r.Nodes)
	}
	return text
}
