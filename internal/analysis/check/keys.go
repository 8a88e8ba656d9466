package check

import (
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
}

func keyedDocuments(s *Subject) []keyedDocument {
	var docs []keyedDocument
	for _, r := range s.Site.Releases {
		release, _ := nvidia.For(r.Chart, r.Version.Value)
		docs = append(docs, keyedDocument{"the chart " + string(r.Chart), r.Values, keySet{release.Keys(), decisiveInChart[r.Chart]}})
	}
	if op := s.Site.Operator; op != nil && op.Policy != nil {
		docs = append(docs, keyedDocument{"a ClusterPolicy", op.Policy, keySet{nvidia.PolicyKeys(), operatorDecisive}})
	}
	for _, config := range s.Site.PluginConfigs {
		docs = append(docs, keyedDocument{"the device plugin's config", config.Source, keySet{nvidia.PluginConfigKeys(), decisiveInPluginConfig}})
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
				meant := doc.keys.meant(doc.tree, path, f.Value)
				if decisive != (meant != "") {
					return
				}
				nearest, typo := diag.Nearest(f.Key, siblings)
				switch {
				case decisive:
					report.Fixf("write it as %s", meant).Errorf("%s does not read %s, which looks meant for %s", doc.reader, name, meant)
				case typo:
					report.Fixf("did you mean %s?", nearest).Warnf("%s does not read %s", doc.reader, name)
				default:
					report.Warnf("%s does not read %s", doc.reader, name)
				}
			})
		}
	}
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
