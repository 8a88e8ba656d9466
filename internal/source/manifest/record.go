package manifest

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The Record functions decide which free text a snapshot keeps. They keep only the fields that
// this package reads, and do not rely on finding passwords, because a password can be anywhere.

// RecordObject returns the parts of a custom resource that gpufleet reads. It returns any other object unchanged.
func RecordObject(doc *values.Value) *values.Value {
	if ref := repo.RefOf(doc); CustomKind(ref.Group, ref.Kind) != nil {
		return recordCustom(CustomKind(ref.Group, ref.Kind), doc)
	}
	spec := doc.Get("spec")
	var status *values.Value
	switch doc.Get("kind").Text() {
	case site.KindClusterPolicy, "NVIDIADriver", "GPUCluster":
		spec = recordSettings(spec)
		status = doc.Get("status").Pick("namespace", "state")
		if failure := failedCondition(doc); failure != nil {
			kept := failure.Pick("type", "status", "reason").With([]string{"message"}, values.NewString(failure.Pos(), removedText))
			status = status.With([]string{"conditions"}, values.NewList(failure.Pos(), kept))
		}
	case "Application":
		spec = recordApplication(spec)
	case "HelmRelease":
		spec = recordHelmRelease(spec)
	case "OCIRepository", "HelmChart":
		spec = recordURLs(spec.Pick("chart", "version", "url", "ref"))
	default:
		return doc
	}
	return doc.Pick("apiVersion", "kind", "metadata").With([]string{"spec"}, spec).With([]string{"status"}, status)
}

func recordCustom(kind *site.CustomKind, doc *values.Value) *values.Value {
	head := doc.Pick("apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.labels", "metadata.uid", "metadata.resourceVersion")
	if kept := kind.Record(doc); kept != nil {
		return values.Merge(head, kept)
	}
	return head
}

// changeAt returns tree with the value at a dotted path changed, if it has one.
func changeAt(tree *values.Value, path string, change func(*values.Value) *values.Value) *values.Value {
	if !tree.At(path).IsSet() {
		return tree
	}
	return tree.With(strings.Split(path, "."), change(tree.At(path)))
}

// changeEach changes each entry of a map or a list. It returns the same tree if none changes.
func changeEach(tree *values.Value, change func(key string, v *values.Value) *values.Value) *values.Value {
	changed := false
	items := slices.Clone(tree.Items())
	for i, item := range items {
		items[i] = change("", item)
		changed = changed || items[i] != item
	}
	fields := slices.Clone(tree.Fields())
	for i, f := range fields {
		fields[i].Value = change(f.Key, f.Value)
		changed = changed || fields[i].Value != f.Value
	}
	switch {
	case !changed:
		return tree
	case tree.Kind() == values.List:
		return values.NewList(tree.Pos(), items...)
	}
	return values.NewMap(tree.Pos(), fields...)
}

func recordApplication(spec *values.Value) *values.Value {
	kept := recordURLs(spec.Pick("destination.name", "destination.namespace", "destination.server", "syncPolicy.automated"))
	kept = kept.With([]string{"source"}, recordSource("", spec.Get("source")))
	if sources := spec.Get("sources"); sources.Kind() == values.List {
		kept = kept.With([]string{"sources"}, changeEach(sources, recordSource))
	}
	return kept
}

func recordSource(_ string, source *values.Value) *values.Value {
	if source == nil {
		return nil
	}
	kept := recordURLs(source.Pick("repoURL", "chart", "path", "ref", "targetRevision"))
	if helm := source.Get("helm"); helm != nil {
		files := recordURLs(helm.Pick("releaseName", "valueFiles", "fileParameters"))
		given := helm.Pick("values", "valuesObject", "parameters")
		given = changeAt(given, "values", recordValuesText)
		given = changeAt(given, "valuesObject", recordSettings)
		given = changeAt(given, "parameters", recordParameters)
		kept = kept.With([]string{"helm"}, values.Merge(values.NewMap(helm.Pos()), files, given))
	}
	return values.Merge(values.NewMap(source.Pos()), kept)
}

func recordParameters(parameters *values.Value) *values.Value {
	var assignments []helm.Assignment
	for _, p := range parameters.Items() {
		assignments = append(assignments, helm.Assignment{Path: p.Get("name").Text(), Text: p.Get("value").Text()})
	}
	var kept []*values.Value
	for i, text := range recordAssignments(assignments) {
		p := parameters.Items()[i].Pick("name", "forceString")
		kept = append(kept, p.With([]string{"value"}, values.NewString(p.Pos(), text)))
	}
	return values.NewList(parameters.Pos(), kept...)
}

// recordAssignments returns the text to record for each assignment. It evaluates them together,
// as the tree that they build, since a variable's name and its value are separate assignments.
func recordAssignments(assignments []helm.Assignment) []string {
	var tree *values.Value
	for i, a := range assignments {
		// The line number identifies the assignment that a value came from.
		if next, err := tree.Set(diag.Pos{Line: i}, a.Path, a.Text, true); err == nil {
			tree = next
		}
	}
	scalars := map[int][]string{}
	var collect func(string, *values.Value) *values.Value
	collect = func(_ string, v *values.Value) *values.Value {
		if v.IsScalar() {
			scalars[v.Pos().Line] = append(scalars[v.Pos().Line], v.Text())
		}
		return changeEach(v, collect)
	}
	collect("", recordSettings(tree))

	texts := make([]string, len(assignments))
	for i, a := range assignments {
		switch {
		case a.Text == "null":
			texts[i] = a.Text
		case len(scalars[i]) == 0:
			texts[i] = secret.Removed
		case strings.HasPrefix(a.Text, "{") && strings.HasSuffix(a.Text, "}") && !strings.HasPrefix(a.Text, "{{"):
			texts[i] = "{" + strings.Join(scalars[i], ",") + "}"
		default:
			texts[i] = scalars[i][0]
		}
	}
	return texts
}

func recordHelmRelease(spec *values.Value) *values.Value {
	kept := recordURLs(spec.Pick("releaseName", "targetNamespace", "chartRef", "kubeConfig", "valuesFrom",
		"chart.spec.chart", "chart.spec.version", "chart.spec.sourceRef", "chart.spec.valuesFiles"))
	kept = kept.With([]string{"values"}, recordSettings(spec.Get("values")))
	switch renderers := spec.Get("postRenderers"); {
	case onlyDropsGPUResource(renderers):
		return kept.With([]string{"postRenderers"}, DropGPUResource)
	case renderers.IsSet():
		return kept.With([]string{"postRenderers"}, values.NewStrings(renderers.Pos(), []string{secret.Removed}))
	}
	return kept
}

var (
	urlUser  = regexp.MustCompile(`(https?://|oci://|://[^/@:]*:)[^/]*@`)
	urlQuery = regexp.MustCompile(`[?#].*`)
)

// recordURLs keeps the text in a tree, but removes the user and the query from
// each URL, and any recognisable credential.
func recordURLs(tree *values.Value) *values.Value {
	if tree.Kind() != values.String {
		return changeEach(tree, func(_ string, v *values.Value) *values.Value { return recordURLs(v) })
	}
	text := urlUser.ReplaceAllStringFunc(tree.Text(), func(start string) string {
		scheme, _, _ := strings.Cut(start, "://")
		return scheme + "://" + secret.Removed + "@"
	})
	if strings.Contains(text, "://") {
		text = urlQuery.ReplaceAllString(text, "?"+secret.Removed)
	}
	clean, _ := secret.Remove(withText(tree, text))
	return clean
}

// withText returns a string with that text at v's position, or v itself if it already has that text.
func withText(v *values.Value, text string) *values.Value {
	if v.Text() == text {
		return v
	}
	return values.NewString(v.Pos(), text)
}

// RecordEntry returns the text to record for a ConfigMap entry that is not a chart's values.
func RecordEntry(text string) string {
	return recordEntry(values.NewString(diag.Pos{}, text)).Text()
}

// RecordValuesEntry is like RecordEntry, for an entry that Flux reads as a chart's
// values, or as the single value at targetPath.
func RecordValuesEntry(text, targetPath string) string {
	if targetPath != "" {
		return recordAssignments([]helm.Assignment{{Path: targetPath, Text: text}})[0]
	}
	return recordValuesText(values.NewString(diag.Pos{}, text)).Text()
}

// programs are the commands that distinguish NVIDIA's containers that share an image.
var programs = []string{"config-manager", "gpu-feature-discovery", "mps-control-daemon"}

// RecordContainer returns the parts of a GPU stack container that gpufleet reads.
func RecordContainer(c corev1.Container) corev1.Container {
	kept := corev1.Container{
		Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy, VolumeMounts: c.VolumeMounts, EnvFrom: c.EnvFrom,
	}
	for _, word := range c.Command {
		if slices.Contains(programs, word) {
			kept.Command = append(kept.Command, word)
		}
	}
	words := slices.Concat(c.Command, c.Args)
	for i, word := range words {
		if isReadArgument(words, i) {
			kept.Args = append(kept.Args, secret.Mask(word))
		}
	}
	for _, v := range c.Env {
		if isReadVariable(v.Name) {
			v.Value = secret.Mask(v.Value)
			kept.Env = append(kept.Env, v)
		}
	}
	return kept
}
