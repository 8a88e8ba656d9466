package check

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var chartRules = []Rule{{
	ID: "misplaced-key", Severity: diag.Error,
	Why:   "The charts have no schema and the plugin parses leniently, so a misspelt or misplaced key vanishes, and the default that it was meant to change stays.",
	Fix:   "move the value to the key that is read",
	check: unknownKeys(true),
}, {
	ID: "unknown-chart-key", Severity: diag.Warning,
	Why:   "A key that nothing reads does nothing. Charts gain and lose keys, so values are held to the version that the input names, or else to the newest.",
	Fix:   "remove the key",
	check: unknownKeys(false),
}, {
	ID: "duplicate-key", Severity: diag.Error,
	Why:   "Of two equal keys Helm keeps the last one whole, and drops all that was under the first. It is an error only in a fleet's pools, where nodes would be drained for it.",
	Fix:   "make one entry of the two",
	check: duplicateKeys,
}, {
	ID: "invalid-chart-value", Severity: diag.Error,
	Why: "A value of the wrong type fails the render or the install, or is read as something else: to a template, the string \"false\" is true.",
	Fix: "give a value of the kind that the message names",
	check: func(s *Subject, report Reporter) {
		for _, note := range s.Site.Invalid {
			report.At(note.Pos).Errorf("%s", note.Message)
		}
	},
}, {
	ID: "chart-refuses", Severity: diag.Error,
	Why:   "The charts check a few combinations themselves, and then fail to render.",
	Fix:   "change one of the values cited",
	check: allOf(operatorRefuses, eachChart(rejectedValues), eachChart(pluginChartRefuses), eachChart(sectionRemoved)),
}, {
	ID: "values-incomplete", Severity: diag.Warning,
	Why: "A release whose values are partly elsewhere is not evaluated against the chart's defaults, so problems in it can go unseen.",
	Fix: "give what is cited too, or check the output of helm get values",
	check: func(s *Subject, report Reporter) {
		for _, r := range s.Site.Releases {
			if len(r.Missing) > 0 {
				report.Citing(r.Missing...).Warnf("the values of %s are checked only in part", r.Chart)
			}
		}
	},
}, {
	ID: "chart-version-not-exact", Severity: diag.Error,
	Why:   "A floating version lets a new chart, with a new driver, restart the GPU stack when nobody asked. In a fleet it is an error, since what was checked would not be what runs.",
	Fix:   "give one exact version, such as v26.7.0",
	check: versionNotExact,
}, {
	ID: "repository-unset", Severity: diag.Error,
	Why: "Where a fleet does not name a repository that Argo CD needs, render writes a host under .invalid in its place. That Application never syncs, so the cluster gets only a part of the render.",
	Fix: "set it in the fleet, and render again",
	check: func(s *Subject, report Reporter) {
		for _, note := range s.Site.UnsetRepositories {
			report.At(note.Pos).Errorf("%s", note.Message)
		}
	},
}, automatedSync}

func duplicateKeys(s *Subject, report Reporter) {
	var trees []*values.Value
	for _, d := range keyedDocuments(s) {
		trees = append(trees, d.tree)
	}
	for _, config := range s.Site.MIGConfigFiles {
		trees = append(trees, config.Source)
	}
	if s.Fleet != nil {
		trees = append(trees, s.Fleet.Layers...)
	}
	reported := map[diag.Pos]bool{}
	for _, tree := range trees {
		for path, f := range tree.Walk() {
			if f.Shadowed != nil && !reported[*f.Shadowed] {
				reported[*f.Shadowed] = true
				inPools := s.Fleet != nil && path[0] == "gpu" && (len(path) == 1 || path[1] == "pools")
				report.Citing(diag.Notef(f.Pos, "this one counts"), diag.Notef(*f.Shadowed, "this one is dropped")).
					Reportf(errorIf(inPools), "%s is given twice", strings.Join(path, "."))
			}
		}
	}
}

func operatorRefuses(s *Subject, report Reporter) {
	op := s.Site.Operator
	if op == nil || op.Release == nil {
		return
	}
	refuse := func(applies site.Truth, message, fix string, notes ...diag.Note) {
		if applies == site.Yes {
			report.Citing(notes...).Fixf("%s", fix).Errorf("the operator's chart will not install: %s", message)
		}
	}
	on := site.On
	release, _ := nvidia.For(site.OperatorChart, op.Version.Value)
	validates := site.TruthOf(release.ValidatesValues)
	refuse(on(op.GPUCluster).And(on(op.ClusterPolicy)), "it makes a ClusterPolicy or a GPUCluster, not both", "turn one of the two off",
		op.GPUCluster.Note(), op.ClusterPolicy.Note())
	refuse(on(op.GPUCluster).And(on(op.Driver.Enabled)).And(on(op.Driver.ByResource).Not()),
		"a GPUCluster's driver needs NVIDIADriver resources", "set driver.nvidiaDriverCRD.enabled: true",
		op.GPUCluster.Note(), op.Driver.ByResource.Note())
	refuse(on(op.NRI).And(on(op.CDI).Not()), "the NRI plugin needs CDI", "set cdi.enabled: true, or turn the NRI plugin off",
		op.NRI.Note(), op.CDI.Note())
	refuse(validates.And(on(op.NRI)).And(on(op.Toolkit.Enabled).Not()).And(on(op.ClusterPolicy)), "the NRI plugin needs the toolkit", "set toolkit.enabled: true, or turn the NRI plugin off",
		op.NRI.Note(), op.Toolkit.Enabled.Note())
	mig := op.MIG.ConfigMap
	refuse(on(mig.Create).And(site.Is(mig.Name, "")).And(mig.Found), "the MIG ConfigMap has no name", "set migManager.config.name",
		mig.Create.Note(), mig.Name.Note())
	for _, p := range s.Site.Plugins {
		if ref := p.ConfigMap; p.Runner == site.ByOperator {
			refuse(on(ref.Create).And(site.Is(ref.Name, "")).And(validates.Or(ref.Found)), "the plugin's ConfigMap has no name", "set devicePlugin.config.name",
				ref.Create.Note(), ref.Name.Note())
			noData := len(op.Release.Missing) == 0 && isEmpty(op.Release.Values.At("devicePlugin.config.data"))
			refuse(validates.And(on(ref.Create)).And(site.TruthOf(noData)), "the plugin's ConfigMap has no data", "set devicePlugin.config.data, or create: false",
				ref.Create.Note())
		}
	}
}

func isEmpty(v *values.Value) bool {
	return !v.IsSet() || v.Kind() == values.Map && len(v.Fields()) == 0
}

// eachChart returns a check that runs on the values of each chart, with the release that reads them.
func eachChart(check func(r *site.Release, release *nvidia.Release, report Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		for _, r := range s.Site.Releases {
			release, _ := nvidia.For(r.Chart, r.Runs.Value)
			check(r, release, report)
		}
	}
}

func rejectedValues(r *site.Release, release *nvidia.Release, report Reporter) {
	for _, key := range release.Rejects {
		if r.Values.Get(key).Text() != "" {
			report.At(r.Values.Locate(key)).Fixf("remove %s", key).Errorf("the chart %s will not install: it does not take %s", r.Chart, key)
		}
	}
	const allow = "allowDefaultNamespace"
	allowed, _ := r.Values.Get(allow).Bool()
	inDefault := r.Namespace == "default" && r.Values.Get("namespaceOverride").Text() == ""
	if release.Keys().Has(allow) && inDefault && !allowed && len(r.Missing) == 0 {
		// The targetNamespace of a Flux Kustomization replaces the namespace of a HelmRelease.
		report.At(r.Pos).Fixf("install it in a namespace of its own").
			Reportf(errorIf(r.Controller != site.Flux), "the chart %s will not install in the namespace default", r.Chart)
	}
}

func pluginChartRefuses(r *site.Release, _ *nvidia.Release, report Reporter) {
	name := r.Values.At("config.name")
	files := r.Values.At("config.map").WithoutNulls()
	if r.Chart == site.PluginChart && name.Text() != "" && len(files.Fields()) > 0 {
		report.Citing(diag.Notef(name.Pos(), "config.name: %s", name), diag.Notef(r.Values.Locate("config", "map"), "config.map is set")).
			Errorf("the chart %s will not install: it takes config.name or config.map, not both", r.Chart)
	}
}

// sections are the maps that a chart's templates read without checking that they exist.
var sections = map[site.Chart][]string{
	site.OperatorChart: {
		"cdi", "daemonsets", "dcgmExporter", "devicePlugin", "devicePlugin.config", "driver", "driver.manager", "driver.nvidiaDriverCRD",
		"gfd", "hostPaths", "mig", "migManager", "migManager.config", "nfd", "operator", "sandboxWorkloads", "toolkit", "validator",
	},
	site.DRAChart: {"kubeletPlugin", "resources", "resources.computeDomains", "resources.gpus"},
}

// sectionRemoved reports a section whose lines are all commented out. That makes it null,
// which also removes the chart's defaults. Whether the null survives an API server or
// an umbrella chart depends on their versions, so there it is only a warning.
func sectionRemoved(r *site.Release, release *nvidia.Release, report Reporter) {
	for _, path := range sections[r.Chart] {
		if r.Values.At(path).Kind() == values.Null && release.Keys().Has(path) {
			proven := r.Controller == "" && !r.Subchart && len(r.Missing) == 0
			report.At(r.Values.Locate(strings.Split(path, ".")...)).Fixf("remove the key, or write %s: {}", path).
				Reportf(errorIf(proven), "the chart %s will not render: %s is empty, which removes all its defaults", r.Chart, path)
		}
	}
}

func versionNotExact(s *Subject, report Reporter) {
	for _, r := range s.Site.Releases {
		if !r.Version.Known || r.Version.Value == "" && s.Fleet != nil && !s.Fleet.Decoded("gpu.components") {
			continue
		}
		if nvidia.Exact(r.Version.Value) != nil {
			continue
		}
		cited := report.Citing(r.Version.Note()).Fixf("give one exact version, such as %s", nvidia.Newest(r.Chart).Version)
		declared := s.Fleet != nil && s.Output.Release(r.Chart) != nil
		if r.Version.Value == "" {
			cited.Reportf(errorIf(declared), "%s has no version, so it follows the newest", r.Chart)
		} else {
			cited.Reportf(errorIf(declared), "the version %s of %s is not exact", r.Version.Value, r.Chart)
		}
	}
}
