package check

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var referenceRules = []Rule{{
	ID: "configmap-missing", Severity: diag.Error,
	Why:   "A pod that mounts a ConfigMap which is not in its namespace never starts. The chart makes one from inline data only under create: true.",
	Fix:   "make the ConfigMap in the component's namespace, or give its data in the values with create: true",
	check: allOf(configMapMissing, configMapDeleted),
}, {
	ID: "configmap-overwritten", Severity: diag.Error,
	Why:   "The operator owns " + site.BuiltInMIGConfigMap + ", and puts its built-in MIG configs back.",
	Fix:   "give your ConfigMap another name, and name it in migManager.config.name",
	check: configMapOverwritten,
}, {
	ID: "plugin-config-missing", Severity: diag.Error,
	Why:   "The plugin's config manager exits when the node's label, or the default, names a key that the ConfigMap lacks.",
	Fix:   "add the key to the ConfigMap, or name one that it has",
	check: obstacle(diag.Error, allocation.ConfigKeyMissing),
}, {
	ID: "plugin-config-unused", Severity: diag.Error,
	Why:   "The plugin reads a config only if config.name names the ConfigMap, and a node's label or config.default picks a key. Under the operator not even a lone key is picked by itself.",
	Fix:   "set devicePlugin.config.name to the ConfigMap, and devicePlugin.config.default or the label " + site.LabelPluginConfig + " to the key",
	check: pluginConfigUnused,
}}

func configMapMissing(s *Subject, report Reporter) {
	if op := s.Site.Operator; op != nil && site.On(op.MIG.Enabled) != site.No && s.mayHaveMIG() {
		evaluateReference(op.MIG.ConfigMap, "the MIG manager", report)
	}
	for _, p := range s.Site.Plugins {
		if site.On(p.Enabled) != site.No {
			evaluateReference(p.ConfigMap, "the device plugin", report)
		}
	}
}

func evaluateReference(ref site.ConfigMapRef, reader string, report Reporter) {
	name := ref.Name.Value
	inline := len(ref.Inline.Fields()) > 0
	mayBeCreated := site.On(ref.Create) != site.No && ref.Create.Path != ""
	switch {
	case inline && site.On(ref.Create) == site.No:
		report.Citing(diag.Notef(ref.Inline.Pos(), "the data is given here"), ref.Create.Note()).Fixf("set %s: true", ref.Create.Path).
			Reportf(errorIf(ref.Found != site.Yes), "the chart makes no ConfigMap from the inline config of %s", reader)
	case site.On(ref.Create) == site.Yes && name != "" && ref.Found != site.Yes && ref.Inline == nil && strings.HasPrefix(ref.Create.Path, "migManager"):
		report.Citing(ref.Create.Note(), ref.Name.Note()).Fixf("give the MIG configs under migManager.config.data").
			Reportf(errorIf(ref.Found == site.No), "the chart makes no ConfigMap %s, since it has no data for it", name)
	case !ref.Name.Known || name == "" || ref.Found == site.Yes || mayBeCreated:
		return // No ConfigMap is named, or it exists, or the chart may create it.
	case ref.Elsewhere != nil:
		report.Citing(ref.Name.Note(), *ref.Elsewhere).Reportf(errorIf(ref.Found == site.No), "ConfigMap %s is not in the namespace of %s", name, reader)
	case ref.Found == site.No:
		report.Citing(ref.Name.Note()).Errorf("%s mounts ConfigMap %s, which does not exist", reader, name)
	default:
		report.Citing(ref.Name.Note()).Fixf("give the ConfigMap too, or a dump that includes ConfigMaps").Warnf("ConfigMap %s of %s was not given, so it is not checked", name, reader)
	}
}

func configMapOverwritten(s *Subject, report Reporter) {
	if op := s.Site.Operator; op != nil && op.MIG.ConfigMap.Name.Value == site.BuiltInMIGConfigMap {
		report.Citing(op.MIG.ConfigMap.Name.Note(), op.MIG.ConfigMap.Create.Note()).Errorf("the operator will overwrite the MIG configs in %s", site.BuiltInMIGConfigMap)
	}
	for _, config := range s.Site.MIGConfigFiles {
		custom := slices.ContainsFunc(config.Keys(), func(key string) bool { return !strings.HasPrefix(key, "all-") })
		if config.Overwritten != nil && custom {
			report.Citing(*config.Overwritten).Reportf(errorIf(s.Site.Operator != nil), "the operator will overwrite the MIG configs in %s", site.BuiltInMIGConfigMap)
		}
	}
}

func pluginConfigUnused(s *Subject, report Reporter) {
	for _, p := range s.Site.Plugins {
		if site.On(p.Enabled) != site.Yes {
			continue
		}
		unnamed := site.Is(p.ConfigMap.Name, "") == site.Yes
		picked := slices.ContainsFunc(s.Nodes, func(n *allocation.Node) bool { return n.Plugin() == p && (n.Config != nil || len(n.Obstacles) > 0) })
		picked = picked || slices.ContainsFunc(s.Site.Scaling.Templates, func(t *site.NodeTemplate) bool { return namesLabel(t, site.LabelPluginConfig) })
		switch {
		case unnamed && p.Default.Value != "":
			report.Citing(p.Default.Note(), p.ConfigMap.Name.Note()).Errorf("the default config %s is picked from no ConfigMap", p.Default.Value)
		case len(p.Configs) > 0 && site.Is(p.Default, "") == site.Yes && allocation.DefaultKey(p) == "" && !picked && s.Site.Fleet == nil:
			report.Citing(p.ConfigMap.Name.Note(), p.Default.Note()).
				Warnf("no default, and no node that was given, picks one of the configs %s", diag.List(slices.Sorted(maps.Keys(p.Configs))))
		}
		for _, n := range s.Nodes {
			if key := n.Labels[site.LabelPluginConfig]; unnamed && key != "" && n.Plugin() == p {
				report.On(n).Citing(n.LabelNote(site.LabelPluginConfig), p.ConfigMap.Name.Note()).Warnf("the label picks config %s from no ConfigMap", key)
			}
		}
	}
}

// mayHaveMIG is false if every node is known to have GPUs without MIG support, so that no MIG manager runs.
func (s *Subject) mayHaveMIG() bool {
	return slices.ContainsFunc(s.Nodes, func(n *allocation.Node) bool { return n.Hardware.Model == nil || n.Hardware.Model.SupportsMIG() })
}
