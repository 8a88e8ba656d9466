package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The keys that decide where a pod can run.
var (
	podKeys = []string{
		"nodeName", "nodeSelector", "affinity", "tolerations", "resourceClaims", "resources", "overhead",
		"runtimeClassName", "priorityClassName", "activeDeadlineSeconds", "schedulerName", "schedulingGates", "initContainers", "containers",
	}
	containerKeys = []string{"name", "image", "resources", "restartPolicy"}
	resourceKeys  = []string{"limits", "requests", "claims"}
)

// readPodSpec decodes only the fields that decide where the pod can run. The other
// fields may contain placeholders where Kubernetes' types need numbers.
func readPodSpec(spec *values.Value, w *site.Workload) error {
	kept := only(spec, podKeys...)
	w.Problems = typos(spec, podKeys)
	for _, key := range []string{"initContainers", "containers"} {
		var containers []*values.Value
		for _, c := range spec.Get(key).Items() {
			if err := checkQuantities(c.Get("resources")); err != nil {
				return err
			}
			w.Problems = slices.Concat(w.Problems, typos(c, []string{"resources"}), strayResources(c.Get("resources")))
			container := only(c, containerKeys...).With([]string{"env"}, visibleDevices(c.Get("env")))
			containers = append(containers, withoutDependents(container, spec.Get("resourceClaims")))
		}
		if containers != nil {
			kept = kept.With([]string{key}, values.NewList(spec.Locate(key), containers...))
		}
	}
	if hasPlaceholder(kept.Get("affinity")) {
		kept = kept.Without("affinity")
	}
	anyTaint := hasPlaceholder(kept.Get("tolerations"))
	if anyTaint {
		kept = kept.Without("tolerations")
	}
	if err := withoutPlaceholders(kept).Into(&w.Template.Spec); err != nil {
		return err
	}
	if hostUsers, set := spec.Get("hostUsers").Bool(); set {
		w.Template.Spec.HostUsers = &hostUsers
	}
	if anyTaint {
		w.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	return nil
}

// visibleDevices returns a container's env with only the variable that asks for GPUs, or nil.
func visibleDevices(env *values.Value) *values.Value {
	var kept []*values.Value
	for _, v := range env.Items() {
		if v.Get("name").Text() == site.VisibleDevices {
			kept = append(kept, only(v, "name").With([]string{"value"}, values.NewString(v.Pos(), v.Get("value").Text())))
		}
	}
	if kept == nil {
		return nil
	}
	return values.NewList(env.Pos(), kept...)
}

// withoutDependents removes the container's fields that would become invalid once withoutPlaceholders
// has run: a request whose limit is a placeholder, and the use of claims that contain one.
func withoutDependents(container, claims *values.Value) *values.Value {
	if hasPlaceholder(claims) {
		container = container.Without("resources", "claims")
	}
	limits := container.Get("resources", "limits")
	for _, f := range container.Get("resources", "requests").Fields() {
		if limits.IsPlaceholder() || limits.Get(f.Key).IsPlaceholder() {
			container = container.Without("resources", "requests", f.Key)
		}
	}
	return container
}

// isPlaceholderRequest reports whether a claim's request has a placeholder in place of the devices that it asks for.
func isPlaceholderRequest(r *values.Value) bool {
	choices := r.Get("firstAvailable")
	return r.Get("exactly").IsPlaceholder() || choices.IsPlaceholder() || slices.ContainsFunc(choices.Items(), (*values.Value).IsPlaceholder)
}

func only(v *values.Value, keys ...string) *values.Value {
	fields := make([]values.Field, len(keys))
	for i, key := range keys {
		fields[i] = v.Field(key)
	}
	return values.NewMap(v.Pos(), fields...)
}

// typos returns a note for each key of v that looks like a misspelling of one of keys.
func typos(v *values.Value, keys []string) []diag.Note {
	var problems []diag.Note
	for _, f := range v.Fields() {
		if meant, typo := diag.Nearest(f.Key, keys); typo && !slices.Contains(keys, f.Key) {
			problems = append(problems, diag.Notef(f.Pos, "%s is not a key that Kubernetes knows, and %s is", f.Key, meant))
		}
	}
	return problems
}

func strayResources(resources *values.Value) []diag.Note {
	var problems []diag.Note
	for _, f := range resources.Fields() {
		if !slices.Contains(resourceKeys, f.Key) {
			problems = append(problems, diag.Notef(f.Pos, "resources has the key %s, and takes only %s", f.Key, diag.List(resourceKeys)))
		}
	}
	return problems
}

func hasPlaceholder(v *values.Value) bool {
	return v.IsPlaceholder() || slices.ContainsFunc(v.Items(), hasPlaceholder) ||
		slices.ContainsFunc(v.Fields(), func(f values.Field) bool { return hasPlaceholder(f.Value) })
}

// withoutPlaceholders returns v without the entries whose key or value is a placeholder. A
// placeholder that is used as a name stays, since other fields refer to it by the same text.
func withoutPlaceholders(v *values.Value) *values.Value {
	switch v.Kind() {
	case values.List:
		var items []*values.Value
		for _, item := range v.Items() {
			if !item.IsPlaceholder() {
				items = append(items, withoutPlaceholders(item))
			}
		}
		return values.NewList(v.Pos(), items...)
	case values.Map:
		var fields []values.Field
		for _, f := range v.Fields() {
			isName := slices.Contains([]string{"name", "image", "deviceClassName", "resourceClaimName", "resourceClaimTemplateName"}, f.Key)
			if (isName || !f.Value.IsPlaceholder()) && !values.NewString(f.Pos, f.Key).IsPlaceholder() {
				fields = append(fields, values.Field{Key: f.Key, Pos: f.Pos, Value: withoutPlaceholders(f.Value)})
			}
		}
		return values.NewMap(v.Pos(), fields...)
	}
	return v
}
