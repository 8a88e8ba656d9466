package workload

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// byShape finds whatever looks like a pod template. Each is named after the list item or the key that it is under.
func byShape(v *values.Value, name string, pods int) []Template {
	pods = min(pods*copies(v), mostPods)
	var all []Template
	for _, item := range v.Items() {
		all = append(all, byShape(item, itemName(item), pods)...)
	}
	for _, f := range v.Fields() {
		if f.Key == "metadata" || f.Key == "status" {
			continue
		}
		isTemplate := strings.HasSuffix(strings.ToLower(f.Key), "template")
		switch {
		case isTemplate && HasContainers(f.Value.Get("spec")):
			all = append(all, fromTemplate(cmp.Or(name, f.Key), f.Value, pods)...)
		case isTemplate || f.Key == "spec":
			all = append(all, byShape(f.Value, name, pods)...)
		default:
			all = append(all, byShape(f.Value, f.Key, pods)...)
		}
	}
	return all
}

// copies returns how many times at once a map runs the templates below it.
func copies(v *values.Value) int {
	if v.Get("parallelism").IsSet() {
		return podsOfJob(v)
	}
	return count(v.Get("replicas"), 1)
}

// HasContainers reports whether spec has a list of containers. It accepts a
// misspelt key, so that the typo is reported and the workload is not skipped.
func HasContainers(spec *values.Value) bool {
	return slices.ContainsFunc(spec.Fields(), func(f values.Field) bool {
		_, near := diag.Nearest(f.Key, []string{"containers"})
		return near && f.Value.Kind() == values.List
	})
}

// firstAsk returns the first thing in a tree that looks like a request for GPUs, or nil.
func firstAsk(tree *values.Value) *values.Value {
	for path, f := range tree.Walk() {
		parent := ""
		if len(path) > 1 {
			parent = path[len(path)-2]
		}
		isGPU := site.IsPluginResource(f.Key) || f.Key == "gpu" || f.Key == "gpus"
		isAmount := slices.Contains([]string{"limits", "requests", "resources"}, parent) && isGPU && isPositive(f.Value)
		// Spark's operator, for one, gives the resource's name as a value.
		isName := parent == "gpu" && site.IsPluginResource(f.Value.Text())
		if isAmount || isName {
			return f.Value
		}
	}
	return nil
}

func isPositive(v *values.Value) bool {
	text := v.Text()
	return strings.Trim(text, "0123456789") == "" && strings.Trim(text, "0") != ""
}
