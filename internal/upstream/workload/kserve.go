package workload

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const servingContainer = "kserve-container"

// servers are the keys of a component that hold a container's fields. All but the first are older forms.
var servers = strings.Fields("model sklearn xgboost tensorflow pytorch triton onnx huggingface pmml lightgbm paddle art")

// serverOf returns the first of servers that a component has.
func serverOf(component *values.Value) found {
	for _, key := range servers {
		if component.Get(key).Kind() == values.Map {
			return found{key, component.Get(key)}
		}
	}
	return found{}
}

// component reads a map that holds a pod's fields directly.
func component(at found, _ Object, _ Runtimes) []Template {
	spec := at.Value
	if server := serverOf(spec); server.Value != nil {
		image := cmp.Or(server.Get("runtime").Text(), server.At("modelFormat.name").Text(), strings.TrimPrefix(server.name, "model"))
		container := values.NewMap(server.Pos(), server.Field("image"), server.Field("resources"))
		container = withDefault(withDefault(container, "name", servingContainer), "image", image)
		spec = withContainers(spec, append([]*values.Value{container}, spec.Get("containers").Items()...)...)
	}
	if len(spec.Get("containers").Items()) == 0 {
		return nil
	}
	meta := values.NewMap(at.Pos(), at.Field("labels"), at.Field("annotations"))
	return []Template{{Name: at.name, Meta: meta, Spec: spec, Pods: count(at.Get("minReplicas"), 1)}}
}

func predictor(at found, o Object, runtimes Runtimes) []Template {
	templates := component(at, o, runtimes)
	server := serverOf(at.Value)
	if server.Value == nil {
		return templates
	}
	t := &templates[0]
	if runtime := runtimes.serving(o.Namespace, server.Value); runtime != nil {
		t.Spec = patched(runtime.Pick("nodeSelector", "affinity", "tolerations", "containers"), t.Spec)
	} else {
		t.Spec = tolerateAll(withLimits(t.Spec))
		t.Unseen = "its ServingRuntime, which may add GPUs, selectors and tolerations, is not known from the input"
	}
	if at.Get("workerSpec").IsSet() {
		t.Unseen = unseenWorkers
	}
	return templates
}

const unseenWorkers = "KServe works out the GPUs and the number of these pods from workerSpec"

func workers(at found, o Object, runtimes Runtimes) []Template {
	templates := component(at, o, runtimes)
	if firstAsk(at.Value) == nil {
		return []Template{{Name: at.name, Unread: unseenWorkers}}
	}
	for i, t := range templates {
		named := mapItems(t.Spec.Get("containers"), func(c *values.Value) *values.Value {
			return withDefault(withDefault(c, "name", "worker-container"), "image", "worker")
		})
		templates[i] = Template{Name: t.Name, Meta: t.Meta, Spec: tolerateAll(withLimits(withContainers(t.Spec, named.Items()...))), Unseen: unseenWorkers}
	}
	return templates
}

// withLimits gives each request for GPUs the limit that it needs, which an unseen runtime may have.
func withLimits(spec *values.Value) *values.Value {
	return spec.With([]string{"containers"}, mapItems(spec.Get("containers"), func(c *values.Value) *values.Value {
		for _, f := range c.At("resources.requests").Fields() {
			if limit := []string{"resources", "limits", f.Key}; site.IsPluginResource(f.Key) && !c.Get(limit...).IsSet() {
				c = c.With(limit, f.Value)
			}
		}
		return c
	}))
}

// serving returns the spec of the runtime that a model names, or of the only one that KServe could choose for its format, or nil.
func (r Runtimes) serving(namespace string, model *values.Value) *values.Value {
	if name := model.Get("runtime").Text(); name != "" {
		return r.find(namespace, name, servingRuntime, clusterServingRuntime)
	}
	format := model.At("modelFormat.name").Text()
	candidates := slices.Concat(r.visible(servingRuntime, namespace), r.visible(clusterServingRuntime, namespace))
	candidates = slices.DeleteFunc(candidates, func(o site.CustomObject) bool { return !selects(o.Tree.Get("spec"), format) })
	if len(candidates) != 1 || !r.Listed[servingRuntime.Name()] || !r.Listed[clusterServingRuntime.Name()] {
		return nil
	}
	return candidates[0].Tree.Get("spec")
}

func selects(runtime *values.Value, format string) bool {
	isDisabled, _ := runtime.Get("disabled").Bool()
	return !isDisabled && slices.ContainsFunc(runtime.Get("supportedModelFormats").Items(), func(f *values.Value) bool {
		isAutomatic, _ := f.Get("autoSelect").Bool()
		return isAutomatic && f.Get("name").Text() == format
	})
}
