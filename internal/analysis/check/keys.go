package check

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A keySet has the valid keys of one kind of document.
type keySet struct {
	known nvidia.KeySet
	// decisive are the paths on which allocation depends.
	decisive []string
}

var operatorDecisive = []string{
	"mig.strategy", "driver.enabled", "driver.version", "driver.usePrecompiled", "toolkit.enabled", "toolkit.version",
	"devicePlugin.enabled", "devicePlugin.env", "devicePlugin.config.name", "devicePlugin.config.default",
	"migManager.enabled", "migManager.config.name", "migManager.config.default", "daemonsets.tolerations",
}

var decisiveInChart = map[site.Chart][]string{
	site.OperatorChart: append([]string{
		"devicePlugin.config.create", "devicePlugin.config.data", "migManager.config.create", "migManager.config.data",
	}, operatorDecisive...),
	site.DRAChart: {
		"resources.gpus.enabled", "gpuResourcesEnabledOverride", "nvidiaDriverRoot",
		"kubeletPlugin.nodeSelector", "kubeletPlugin.tolerations", "featureGates",
	},
	site.PluginChart: {"migStrategy", "config.name", "config.default", "config.map", "nodeSelector", "tolerations"},
}

var decisiveInPluginConfig = []string{
	"sharing.timeSlicing.renameByDefault", "sharing.timeSlicing.failRequestsGreaterThanOne", "sharing.timeSlicing.resources",
	"sharing.mps.renameByDefault", "sharing.mps.failRequestsGreaterThanOne", "sharing.mps.resources",
}

// A keyedDocument is a document whose valid keys are known.
type keyedDocument struct {
	reader string
	tree   *values.Value
	keys   keySet
	// release and kind say where to look for a key that other releases read. release is nil for a plugin config.
	release *nvidia.Release
	kind    nvidia.FactKind
}

func keyedDocuments(s *Subject) []keyedDocument {
	var docs []keyedDocument
	for _, r := range s.Site.Releases {
		release, _ := nvidia.For(r.Chart, r.Runs.Value)
		keys := keySet{release.Keys(), decisiveInChart[r.Chart]}
		docs = append(docs, keyedDocument{reader: "the chart " + string(r.Chart), tree: r.Values, keys: keys, release: release, kind: nvidia.FactKey})
	}
	if op := s.Site.Operator; op != nil && op.Policy != nil {
		release, _ := nvidia.For(site.OperatorChart, op.Version.Value)
		keys := keySet{release.PolicyKeys(), operatorDecisive}
		docs = append(docs, keyedDocument{reader: "a ClusterPolicy", tree: op.Policy, keys: keys, release: release, kind: nvidia.FactField})
	}
	for _, config := range s.Site.PluginConfigs {
		keys := keySet{nvidia.PluginConfigKeys(), decisiveInPluginConfig}
		docs = append(docs, keyedDocument{reader: "the device plugin's config", tree: config.Source, keys: keys})
	}
	return docs
}

// unknownKeys returns a check for unknown keys. It reports those that look meant for a decisive path if decisive is set, and the others if not.
func unknownKeys(decisive bool) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		for _, doc := range keyedDocuments(s) {
			doc.walk(doc.tree, nil, func(path []string, f values.Field, siblings []string) {
				name := strings.Join(path, ".")
				report := report.At(f.Pos)
				if other := doc.otherReleases(name); other != "" {
					if !decisive {
						report.Fixf("%s", cmp.Or(successors[name], "remove the key, or use a release that reads it")).
							Warnf("%s does not read %s in %s: %s", doc.reader, name, doc.release.Version, other)
					}
					return
				}
				meant := doc.keys.meant(doc.tree, path, f.Value)
				if decisive != (meant != "") {
					return
				}
				nearest, typo := diag.Nearest(f.Key, siblings)
				switch {
				case decisive && meant == name:
					report.Fixf("nest it, with a key for each part").Errorf("%s does not read %s, since a key with dots is one key and no path", doc.reader, name)
				case decisive:
					report.Fixf("write it as %s", meant).Errorf("%s does not read %s, which looks meant for %s", doc.reader, name, meant)
				case doc.readsNested(path):
					report.Fixf("nest it, with a key for each part").Warnf("%s does not read %s, since a key with dots is one key and no path", doc.reader, name)
				case typo:
					report.Fixf("did you mean %s?", nearest).Warnf("%s does not read %s", doc.reader, name)
				default:
					report.Warnf("%s does not read %s", doc.reader, name)
				}
			})
		}
	}
}

// readsNested reports whether the last key of a path has dots, and would be read as a path of its own.
func (d keyedDocument) readsNested(path []string) bool {
	last := len(path) - 1
	parts := strings.Split(path[last], ".")
	read := len(parts) > 1
	nested := values.Nest(slices.Concat(path[:last], parts), values.NewString(diag.Pos{}, ""))
	d.walk(nested, nil, func([]string, values.Field, []string) { read = false })
	return read
}

// successors says what to write in place of a key that some releases lack.
var successors = map[string]string{
	"driver.useOpenKernelModules": "set driver.kernelModuleType in its place",
	"driver.kernelModuleType":     "set driver.useOpenKernelModules in its place, or use a release that reads it",
	"migManager.config.data":      "make the ConfigMap yourself and name it in migManager.config.name, or use a release that reads it",
}

// otherReleases says which releases read a key that the document's own does not, or returns "" if none does.
func (d keyedDocument) otherReleases(path string) string {
	if d.release == nil {
		return ""
	}
	first, last := d.release.Span(d.kind, path)
	switch {
	case first == nil:
		return ""
	case d.release.Before(first):
		return "it came with " + first.Version
	case last.Before(d.release):
		return "the last to read it was " + last.Version
	}
	return ""
}

// walk calls unknown for the first key on each path that the document's reader does not know.
func (d keyedDocument) walk(v *values.Value, path []string, unknown func(path []string, f values.Field, siblings []string)) {
	known := d.keys.known.Below(path)
	if len(known) == 0 || slices.Contains(known, "*") {
		return
	}
	for _, item := range v.Items() {
		d.walk(item, path, unknown)
	}
	for _, f := range v.Fields() {
		key := f.Key
		if i := slices.IndexFunc(known, func(k string) bool { return d.foldsCase(path) && strings.EqualFold(k, key) }); i >= 0 {
			key = known[i]
		}
		below := append(slices.Clip(path), key)
		switch {
		case slices.Contains(known, key):
			d.walk(f.Value, below, unknown)
		case f.Value.IsSet() && !strings.Contains(key, "${") && !strings.HasPrefix(key, "x-") && !strings.HasPrefix(key, "."):
			unknown(below, f, known)
		}
	}
}

// foldsCase reports whether the keys below path match without regard to case,
// as they do in the plugin's config down to its sharing blocks.
func (d keyedDocument) foldsCase(path []string) bool {
	return d.keys.known["sharing"] != nil && (len(path) < 2 || path[0] != "sharing")
}
