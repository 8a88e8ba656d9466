package adopt

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// notGiven is the placeholder key for values that a release has and the input lacks.
const notGiven = "valuesNotGiven"

// todof records something that the user must supply before the fleet can be rendered.
func (d *draft) todof(format string, args ...any) {
	if step := fmt.Sprintf(format, args...); !slices.Contains(d.toSupply, step) {
		d.toSupply = append(d.toSupply, step)
	}
}

// fillsIn reports whether a chart's settings come from files whose placeholders a tool fills in, and not from Helm or a cluster.
func (d *draft) fillsIn(chart site.Chart) bool {
	s := d.Settings.Site
	byPolicy := chart == site.OperatorChart && s.Operator != nil && s.Operator.Policy != nil
	return !s.Unchanged && (byPolicy || slices.ContainsFunc(s.Releases, func(r *site.Release) bool { return r.Chart == chart && r.Tool != "" }))
}

// withoutSecrets puts a placeholder in a component's values for each credential, and for the values that import could not read.
func (d *draft) withoutSecrets(component string, chart site.Chart, tree *values.Value) *values.Value {
	for _, f := range secret.Missing(tree) {
		d.todof("The input lacks %s, at %s of %s. Import again with the output of helm get values; or write the value there, or secret://NAME/KEY.", f.Name, f.Path, component)
	}
	if unknown := helm.UnknownPaths(tree); len(unknown) > 0 && d.fillsIn(chart) {
		d.todof("The files do not settle %s of %s. Write the values there, or import the output of helm get values.", diag.List(unknown), component)
		tree = helm.ReplaceUnknown(tree, secret.Removed)
	}
	tree, found := secret.Remove(tree)
	for _, f := range found {
		d.todof("%s has a credential, and is left out at %s of %s. Put it in a Secret in the release's namespace, and write secret://NAME/KEY there.", f.Name, f.Path, component)
	}
	var missing []string
	for _, r := range d.Settings.Site.Releases {
		if r.Chart != chart {
			continue
		}
		for _, note := range r.Missing {
			missing = append(missing, note.Message)
		}
		for _, pos := range r.PodPatches {
			missing = append(missing, fmt.Sprintf("the patch at %s changes the chart's pods", pos))
		}
	}
	if len(missing) > 0 {
		d.todof("Some values of %s are not in the fleet: %s. Write them in place of %s.", component, strings.Join(missing, "; "), notGiven)
		tree = tree.With([]string{notGiven}, text(secret.Removed))
	}
	return tree
}
