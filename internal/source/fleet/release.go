package fleet

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A derivation says what the fleet means. This file writes that as one release of the chart takes it.

const (
	migConfigPath     = "migManager.config"
	migDefaultPath    = migConfigPath + ".default"
	pluginDefaultPath = pluginConfigPath + ".default"
)

// An Unsupported is a chart value that the fleet needs, under a key that only later releases read.
type Unsupported struct {
	Path    string
	Release *Release
	// Since is the first release that reads the key.
	Since string
	Why   diag.Note
}

// withoutQuoting undoes quoteEmptyDefaults in a user's values, which may have been written for another release.
func withoutQuoting(tree *values.Value) *values.Value {
	for _, path := range []string{migDefaultPath, pluginDefaultPath} {
		if v := tree.At(path); v.Text() == nvidia.QuotedEmpty {
			tree = tree.With(keys(path), values.NewString(v.Pos(), ""))
		}
	}
	return tree
}

// adaptOperator works around the release's templates. It returns the objects that this chart cannot make.
func (d *derivation) adaptOperator(r *Release) []*values.Value {
	d.quoteEmptyDefaults(r.Version.Pos)
	if d.release.NullValidatorPlugin && len(d.tree.At("validator.plugin.env").Items()) == 0 {
		// The validator's DaemonSet has this value already, so its pods do not restart.
		d.extend("validator.plugin.env", textMap(r.Version.Pos, "name", "WITH_WORKLOAD", "value", "false"),
			"this chart turns an empty list into a null, which server-side apply refuses")
	}
	if d.release.Keys().Has(migConfigPath + ".data") {
		return nil
	}
	return d.extractMIGConfigMap(r.Namespace)
}

func (d *derivation) quoteEmptyDefaults(at diag.Pos) {
	quote := func(path string) {
		if d.tree.At(path).Text() == "" {
			d.tree = d.tree.With(keys(path), values.NewString(at, nvidia.QuotedEmpty))
			d.because(keys(path), diag.Notef(at, "this chart prints the value without quotes, and would turn an empty text into a null"))
		}
	}
	if d.release.UnquotedMIGDefault {
		quote(migDefaultPath)
	}
	if d.release.UnquotedPluginDefault && d.tree.At(pluginConfigPath+".name").Text() != "" {
		quote(pluginDefaultPath)
	}
}

// extractMIGConfigMap moves the MIG configs out of the values, for a chart that would copy them into the ClusterPolicy.
func (d *derivation) extractMIGConfigMap(namespace string) []*values.Value {
	config := d.tree.At(migConfigPath)
	creates := d.createsConfigMap(migConfigPath)
	d.tree = d.tree.Without(keys(migConfigPath + ".create")...).Without(keys(migConfigPath + ".data")...)
	data := config.Get("data").WithoutNulls()
	if !creates || len(data.Fields()) == 0 {
		return nil
	}
	configMap := object(data.Pos(), "v1", site.KindConfigMap, namespace, config.Get("name").Text(), nil)
	return []*values.Value{configMap.With([]string{"data"}, data)}
}

// dropUnsupported removes the derived values that only later releases read, and returns
// those that ask for something other than what this release does anyway.
func (d *derivation) dropUnsupported(r *Release) []Unsupported {
	var all []Unsupported
	for _, reason := range d.reasons {
		path := strings.Join(reason.Path, ".")
		v := d.tree.Get(reason.Path...)
		if v == nil || d.release.Keys().Has(path) {
			continue
		}
		first, _ := d.release.Span(nvidia.FactKey, path)
		if first == nil || !d.release.Before(first) {
			continue // A profile's misspelt or retired key is reported as any other.
		}
		if !values.Equal(v, d.release.Defaults().Get(reason.Path...)) {
			all = append(all, Unsupported{Path: path, Release: r, Since: first.Version, Why: reason.Why})
		}
		d.remove(reason.Path)
	}
	return all
}

// remove takes a value out of the tree, with the maps that it leaves empty.
func (d *derivation) remove(path []string) {
	d.tree = d.tree.Without(path...)
	if parent := slices.Clip(path[:len(path)-1]); len(parent) > 0 && len(d.tree.Get(parent...).Fields()) == 0 {
		d.remove(parent)
	}
}
