package workload

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// workflow reads the templates that a workflow names somewhere, since the others never run.
func workflow(at found, _ Object, _ Runtimes) []Template {
	calls := callsIn(at.Value)
	isEntry := func(t *values.Value) bool { return itemName(t) == at.Get("entrypoint").Text() }
	startsElsewhere := at.Get("workflowTemplateRef").IsSet() || !slices.ContainsFunc(at.Get("templates").Items(), isEntry)
	return argoTemplates(at.Value, func(name string) bool { return startsElsewhere || calls[name] })
}

func workflowTemplate(at found, _ Object, _ Runtimes) []Template {
	return argoTemplates(at.Value, func(string) bool { return true })
}

// callsIn returns the names of the templates that a tree starts.
func callsIn(tree *values.Value) map[string]bool {
	calls := map[string]bool{}
	for _, f := range tree.Walk() {
		if f.Key == "template" || f.Key == "entrypoint" || f.Key == "onExit" {
			calls[f.Value.Text()] = true
		}
	}
	return calls
}

func argoTemplates(workflow *values.Value, runs func(name string) bool) []Template {
	templates := workflow.Get("templates").Items()
	callers := map[string][]*values.Value{}
	for _, t := range templates {
		for name := range callsIn(cmp.Or(t.Get("steps"), t.Get("dag"))) {
			callers[name] = append(callers[name], t)
		}
	}
	var all []Template
	for _, t := range templates {
		if name := itemName(t); runs(name) {
			all = append(all, argoPod(workflow, t, callers[name])...)
			all = append(all, inlinePods(workflow, t)...)
		}
	}
	return all
}

// inlinePods returns the pods of the templates that a caller's steps or tasks define in place.
func inlinePods(workflow, caller *values.Value) []Template {
	calls := slices.Concat(follow(found{Value: caller}, "steps.*.*"), follow(found{Value: caller}, "dag.tasks.*"))
	var all []Template
	for _, call := range calls {
		if inline := call.Get("inline"); inline.Kind() == values.Map {
			named := inline.With([]string{"name"}, values.NewString(inline.Pos(), call.name))
			all = append(all, argoPod(workflow, named, []*values.Value{caller})...)
		}
	}
	return all
}

// createsGPUObject reports whether a template's resource is one that asks for GPUs.
func createsGPUObject(template *values.Value) bool {
	manifest := template.At("resource.manifest")
	action := template.At("resource.action").Text()
	return action != "get" && action != "delete" && strings.Contains(manifest.Text(), "nvidia.com/")
}

func argoPod(workflow, template *values.Value, callers []*values.Value) []Template {
	if createsGPUObject(template) {
		return []Template{{Name: itemName(template), Unread: "it creates an object that asks for GPUs, from a manifest that is not read"}}
	}
	// The defaults cannot give a template another type.
	defaults := workflow.Get("templateDefaults")
	for _, key := range []string{"container", "script", "containerSet"} {
		if !template.Get(key).IsSet() {
			defaults = defaults.Without(key)
		}
	}
	if defaults.IsSet() {
		template = values.Merge(defaults, template)
	}
	containers := template.At("containerSet.containers").Items()
	if main := cmp.Or(template.Get("container"), template.Get("script")); main.Kind() == values.Map {
		containers = []*values.Value{main.With([]string{"name"}, values.NewString(main.Pos(), "main"))}
	}
	if len(containers) == 0 {
		return nil
	}
	t := Template{Name: itemName(template), Meta: values.Merge(workflow.Get("podMetadata"), template.Get("metadata")), Pods: 1}
	t.Spec = values.NewMap(template.Pos(), template.Field("initContainers"))
	t.Spec = withContainers(t.Spec, slices.Concat(containers, template.Get("sidecars").Items())...)
	for _, key := range []string{"resourceClaims", "schedulerName"} {
		t.Spec = t.Spec.With([]string{key}, cmp.Or(template.Get(key), workflow.Get(key)))
	}
	t.Spec = t.Spec.With([]string{"priorityClassName"}, cmp.Or(template.Get("priorityClassName"), workflow.Get("podPriorityClassName")))
	t.place(workflow, template, callers)
	for _, patch := range []*values.Value{workflow.Get("podSpecPatch"), template.Get("podSpecPatch")} {
		t.patch(patch)
	}
	return []Template{t}
}

// place takes each field that places a pod whole from the first that has it: the template, its caller, the workflow.
func (t *Template) place(workflow, template *values.Value, callers []*values.Value) {
	for _, key := range []string{"nodeSelector", "affinity", "tolerations"} {
		value := firstFilled(key, template, workflow)
		for i, caller := range callers {
			other := firstFilled(key, template, caller, workflow)
			if i > 0 && !values.Equal(other, value) {
				t.Unseen = "the templates that call it differ in " + key
				value = nil
				break
			}
			value = other
		}
		t.Spec = t.Spec.With([]string{key}, value)
	}
	if t.Unseen != "" || workflow.Get("workflowTemplateRef").IsSet() {
		t.Spec = tolerateAll(t.Spec)
	}
}

func firstFilled(key string, sources ...*values.Value) *values.Value {
	for _, source := range sources {
		if v := source.Get(key); len(v.Items())+len(v.Fields()) > 0 {
			return v
		}
	}
	return nil
}

// patch applies a podSpecPatch. One with a parameter in it is known only when the workflow runs.
func (t *Template) patch(text *values.Value) {
	if text.Text() == "" || t.Spec == nil {
		return
	}
	patch, err := text.Document()
	switch {
	case err == nil && !strings.Contains(text.Text(), "{{"):
		t.Spec = patched(t.Spec, patch)
	case strings.Contains(text.Text(), "nvidia.com/") || firstAsk(t.Spec) != nil:
		t.Spec = nil
		t.Unread = "its podSpecPatch is known only when the workflow runs"
	default:
		t.Spec = tolerateAll(t.Spec)
		t.Unseen = "its podSpecPatch is known only when the workflow runs"
	}
}
