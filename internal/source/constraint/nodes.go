package constraint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// gpuNodesLabel is the path of a constraint on the labels of all GPU nodes. No snapshot stores it as a measurement.
const gpuNodesLabel = "NodeTopology.gpu-nodes.label"

// A labelRule requires key=value on every GPU node. If absent is set, it requires that no GPU node has the key.
type labelRule struct {
	key, value string
	absent     bool
}

func parseLabelRule(text string) (labelRule, error) {
	rest, absent := strings.CutPrefix(strings.TrimSpace(text), "!")
	key, value, hasValue := strings.Cut(rest, "=")
	if hasValue == absent {
		return labelRule{}, fmt.Errorf("value %q: write key=value or !key", text)
	}
	// No node can have an invalid key, so !key would always be satisfied.
	if problems := slices.Concat(content.IsLabelKey(key), content.IsLabelValue(value)); len(problems) > 0 {
		return labelRule{}, fmt.Errorf("value %q is not a Kubernetes label: %s", text, problems[0])
	}
	return labelRule{key: key, value: value, absent: absent}, nil
}

func (l labelRule) evaluate(m Measured) error {
	want := fmt.Sprintf("every GPU node must have the label %s=%s", l.key, l.value)
	if l.absent {
		want = "no GPU node may have the label " + l.key
	}
	switch {
	case m.GPUNodes == nil:
		return fmt.Errorf("%s, and there is %w: no nodes were given", want, ErrMissing)
	case len(m.GPUNodes) == 0:
		return fmt.Errorf("%s, and the cluster has no GPU node to show it", want)
	}
	offenders := l.offenders(m.GPUNodes)
	if len(offenders) == 0 {
		return nil
	}
	var found []string
	for _, observed := range slices.Sorted(maps.Keys(offenders)) {
		found = append(found, observed+" on "+diag.List(offenders[observed]))
	}
	const shown = 3
	if len(found) > shown {
		found = append(found[:shown], diag.Count(len(found)-shown, "other value"))
	}
	return fmt.Errorf("%s, and it is %s", want, strings.Join(found, "; "))
}

// offenders returns the sorted names of the nodes that break the rule, grouped by their value for the label.
func (l labelRule) offenders(nodes map[string]map[string]string) map[string][]string {
	offenders := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		switch value, present := nodes[name][l.key]; {
		case present && (l.absent || value != l.value):
			observed := fmt.Sprintf("%q", value)
			offenders[observed] = append(offenders[observed], name)
		case !present && !l.absent:
			offenders["absent"] = append(offenders["absent"], name)
		}
	}
	return offenders
}
