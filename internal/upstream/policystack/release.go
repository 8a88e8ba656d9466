package policystack

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/sandbox"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// releaseNamespace is the destination of PolicyStack's Applications.
const releaseNamespace = "open-cluster-management"

// A release is one element on one cluster.
type release struct {
	*report
	element *Element
	cluster *Cluster
	name    string
	values  *values.Value

	components []*component
	objects    []*values.Value

	// run and root are made when the first template needs them.
	run  *sandbox.Run
	root map[string]any
	// shared caches the values that the cluster's other releases have already converted for templates.
	shared plainMaps
	// calls are the calls of policy-library.render that the element's own templates make.
	calls []call
}

// A call asks for the policies under one key of stack.
type call struct {
	key    string
	values *values.Value
	// context is the data that the converters see. If it is nil, they see the release's own context.
	context map[string]any
}

// notInName matches what Argo CD replaces when it names an Application after a directory.
var notInName = regexp.MustCompile(`[^a-z0-9.-]`)

func (e *Element) releasePrefix() string {
	return notInName.ReplaceAllString(strings.ToLower(e.name), "-")
}

func newRelease(e *Element, c *Cluster, given *values.Value, shared plainMaps, report *report) *release {
	if e.mayChangeValues {
		shared = nil
	}
	r := &release{
		report: report, element: e, cluster: c, shared: shared,
		name:   e.releasePrefix() + "-" + c.Name,
		values: e.valuesUnder(given),
	}
	if e.mains == nil {
		r.calls = []call{{key: stackKey(e.chart.name), values: r.values}}
	}
	for _, main := range e.mains {
		r.runMain(main)
	}
	for _, call := range r.calls {
		r.addComponent(call).render()
	}
	for _, key := range e.keys {
		if !slices.ContainsFunc(r.calls, func(c call) bool { return c.key == key }) {
			r.addComponent(call{key: key, values: r.values})
		}
	}
	if r.run != nil {
		r.run.Close()
	}
	return r
}

// clusterSuffix returns the cluster's name as the library derives it from the release's name, or "" if it cannot.
func (r *release) clusterSuffix() string {
	if suffix, ok := strings.CutPrefix(r.name, r.element.chart.name+"-"); ok {
		return suffix
	}
	return ""
}

// context returns Helm's built-in objects.
func (r *release) context() map[string]any {
	if r.root == nil {
		chart := r.element.chart.tree
		files := r.element.files
		if r.element.mayChangeValues {
			files = maps.Clone(files) // Merging two contexts writes to this map, which all clusters share.
		}
		r.root = map[string]any{
			"Values": r.shared.of(r.values),
			"Files":  files,
			"Release": map[string]any{
				"Name": r.name, "Namespace": releaseNamespace, "Service": "Helm", "Revision": 1, "IsInstall": true, "IsUpgrade": false,
			},
			"Chart": map[string]any{
				"Name": r.element.chart.name, "Version": chart.Get("version").Text(), "AppVersion": chart.Get("appVersion").Text(),
				"Description": chart.Get("description").Text(), "Annotations": plain(chart.Get("annotations")),
			},
		}
	}
	return r.root
}

func (r *release) execute(t *sandbox.Template, context map[string]any) (*sandbox.Output, error) {
	if r.run == nil {
		r.run = r.element.library.Start(sandbox.Natives{
			libraryName + ".render":        r.recordCall,
			libraryName + ".enabled":       infallible(enabledText),
			libraryName + ".clusterSuffix": constant(r.clusterSuffix()),
			libraryName + ".componentName": constant(stackKey(r.element.chart.name)),
		})
	}
	return r.run.Execute(t, context)
}

func constant(text string) func(any) (string, error) {
	return infallible(func(any) string { return text })
}

func infallible(native func(data any) string) func(any) (string, error) {
	return func(data any) (string, error) { return native(data), nil }
}

// enabledText returns true for an entry of version 4 that is on, and nothing for one that is off.
func enabledText(data any) string {
	entry, _ := data.(map[string]any)
	if fmt.Sprint(entry["enabled"]) == "false" {
		return ""
	}
	return "true"
}

// content matches a line of YAML that is not blank, a comment or a document's marker.
var content = regexp.MustCompile(`(?m)^[ \t]*([^\s#-]|-[^-]|--[^-])`)

// runMain runs a file of templates/, which may change the values before it calls the library.
func (r *release) runMain(t *sandbox.Template) {
	out, err := r.execute(t, r.context())
	if err != nil {
		r.failed(r.element.name, err)
	} else if at := content.FindStringIndex(out.String()); at != nil {
		r.fatalf(RenderFailed, out.Pos(at[1]-1), "element %s makes objects of its own in templates/, and only the library's are rendered",
			r.element.name).
			fixf("move them to a converter, or to a chart outside the fleet")
	}
}

func (r *release) recordCall(data any) (string, error) {
	context, _ := data.(map[string]any)
	if context["Values"] == nil {
		return "", errors.New("the library's render must be given a context with .Values")
	}
	if len(r.components) > 0 {
		return "", errors.New("a converter cannot call the library's render")
	}
	key, _ := context["component"].(string)
	if key == "" {
		key = stackKey(r.element.chart.name)
	}
	if slices.ContainsFunc(r.calls, func(c call) bool { return c.key == key }) {
		return "", errors.New("the library's render is called twice for stack." + key)
	}
	r.calls = append(r.calls, call{key: key, values: restore(context["Values"], r.values, diag.Pos{}), context: maps.Clone(context)})
	return "", nil
}
