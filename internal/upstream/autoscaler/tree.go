package autoscaler

import (
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The readers refuse nothing: what is a placeholder, or is not of its type, is unknown.

var variable = regexp.MustCompile(`\$\(?[A-Za-z_]`)

// isPlaceholder is for names, labels and instance types, in which a dollar sign is never meant.
func isPlaceholder(text string) bool {
	return variable.MatchString(text) || values.NewString(diag.Pos{}, text).IsPlaceholder()
}

// known returns the text of a scalar that is no placeholder. An absent value is "".
func known(v *values.Value) (text string, ok bool) {
	if v.IsSet() && !v.IsScalar() || isPlaceholder(v.Text()) {
		return "", false
	}
	return v.Text(), true
}

func isOther(v *values.Value, kind values.Kind) bool { return v.IsSet() && v.Kind() != kind }

func newTemplate(a site.Autoscaler, o site.CustomObject) *site.NodeTemplate {
	return &site.NodeTemplate{
		Autoscaler: a, Kind: o.Kind.Kind, Namespace: o.Namespace(), Name: o.Name(), Pos: o.Tree.Pos(), FromDirectory: o.FromDirectory,
		Labels: map[string]string{}, Complete: true,
	}
}

func setLabel(t *site.NodeTemplate, key string, value *values.Value) {
	text, ok := known(value)
	switch {
	case isPlaceholder(key):
		t.AnyLabel = true
	case ok:
		t.Labels[key] = text
	default:
		t.Requirements = append(t.Requirements, exists(key))
	}
}

func setLabels(t *site.NodeTemplate, labels *values.Value) {
	t.AnyLabel = t.AnyLabel || isOther(labels, values.Map)
	for _, f := range labels.Fields() {
		setLabel(t, f.Key, f.Value)
	}
}

// readRequirements returns a list of requirements. One with unknown values is only Exists. vague has the keys of
// those, and anyKey is set if a key is unknown.
func readRequirements(list *values.Value) (requirements []corev1.NodeSelectorRequirement, vague []string, anyKey bool) {
	anyKey = isOther(list, values.List)
	for _, item := range list.Items() {
		key, _ := known(item.Get("key"))
		if key == "" {
			anyKey = true
			continue
		}
		operator, whole := known(item.Get("operator"))
		r := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOperator(operator)}
		whole = whole && !isOther(item.Get("values"), values.List)
		for _, v := range item.Get("values").Items() {
			text, ok := known(v)
			whole = whole && ok
			r.Values = append(r.Values, text)
		}
		if !whole || r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 0 {
			vague = append(vague, normalized(key))
			r = exists(key)
		}
		requirements = append(requirements, r)
	}
	return requirements, vague, anyKey
}

var effects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule}

// readTaints returns the taints of a list that are known. If any is not, the template is not complete.
func readTaints(t *site.NodeTemplate, list *values.Value) []corev1.Taint {
	t.Complete = t.Complete && !isOther(list, values.List)
	var taints []corev1.Taint
	for _, item := range list.Items() {
		taints = append(taints, corev1.Taint{Key: item.Get("key").Text(), Value: item.Get("value").Text(), Effect: corev1.TaintEffect(item.Get("effect").Text())})
	}
	return knownTaints(t, taints)
}

func knownTaints(t *site.NodeTemplate, taints []corev1.Taint) []corev1.Taint {
	t.Complete = t.Complete && !slices.ContainsFunc(taints, isUnknownTaint)
	return slices.DeleteFunc(taints, isUnknownTaint)
}

func isUnknownTaint(t corev1.Taint) bool {
	return t.Key == "" || isPlaceholder(t.Key) || isPlaceholder(t.Value) || !slices.Contains(effects, t.Effect)
}

func readCount(path string, v *values.Value) site.Fact[int] {
	n, err := strconv.Atoi(v.Text())
	return site.Fact[int]{Value: n, Known: err == nil && n >= 0, Path: path, Pos: v.Pos()}
}

// plainQuantity leaves out exponents, a large one of which takes minutes to parse.
var plainQuantity = regexp.MustCompile(`^\d{1,15}(\.\d{1,9})?([mkMGT]|[KMGT]i)?$`)

func readQuantity(v *values.Value) (q resource.Quantity, ok bool) {
	if !plainQuantity.MatchString(v.Text()) {
		return q, false
	}
	const tooLarge = 1 << 62
	q, err := resource.ParseQuantity(v.Text())
	return q, err == nil && q.AsApproximateFloat64() < tooLarge
}

// readAmount reads a quantity, rounded up to a whole number.
func readAmount(path string, v *values.Value) site.Fact[int64] {
	if q, ok := readQuantity(v); ok {
		return site.Given(q.Value(), path, v.Pos())
	}
	return site.Fact[int64]{Path: path, Pos: v.Pos()}
}

var gpuSetUp = regexp.MustCompile(`(?i)label|taint|nvidia|gpu|\bmig\b|\$\{[\w.]*user_?data|\{\{`)

// setsUp reports whether user data or commands may label or taint a node, or change its GPUs.
func setsUp(script *values.Value) bool {
	text := scriptText(script)
	return text == secret.Removed || gpuSetUp.MatchString(text)
}

// recordedDivision is what a snapshot has in the place of settings for which dividesGPUs holds.
const recordedDivision = "GPUs are shared or partitioned"

var gpuDivision = regexp.MustCompile(`(?m)^[^#\n]*device-(sharing|partitioning)-strategy"?\s*[=:]\s*["']?(time-slicing|mps|mig)`)

// dividesGPUs reports whether Bottlerocket's settings, as TOML or as a tree, turn sharing or MIG on.
func dividesGPUs(settings *values.Value) bool {
	text := scriptText(settings)
	return text == recordedDivision || gpuDivision.MatchString(text)
}

func scriptText(script *values.Value) string {
	if script.IsSet() && !script.IsScalar() {
		return string(script.YAML())
	}
	return script.Text()
}

// recordScript returns what a snapshot keeps of user data: only whether setsUp and dividesGPUs hold.
func recordScript(script *values.Value) *values.Value {
	if !setsUp(script) {
		return nil
	}
	if dividesGPUs(script) {
		return values.NewString(script.Pos(), recordedDivision)
	}
	return values.NewString(script.Pos(), secret.Removed)
}
