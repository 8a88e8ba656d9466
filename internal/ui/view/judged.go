package view

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Judged is what was checked of one cluster.
type Judged struct {
	Cluster  string          `json:"cluster"`
	Releases []JudgedRelease `json:"releases"`
	// Configs are the other files with a config of the device plugin or the MIG manager.
	Configs []string `json:"configs,omitempty"`
}

// A JudgedRelease is a chart with its values, or an object that stands in their place.
type JudgedRelease struct {
	Chart site.Chart `json:"chart"`
	// Object is set for a ClusterPolicy or a DaemonSet.
	Object string `json:"object,omitempty"`
	// Version is empty if the input does not give it.
	Version   string   `json:"version"`
	Name      string   `json:"name,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Tool      string   `json:"tool,omitempty"`
	Files     []string `json:"files"`
	// Unknown are the values that the files do not settle, and Missing the layers of values that they lack.
	Unknown []string `json:"unknown,omitempty"`
	Missing []string `json:"missing,omitempty"`
	// Conditional is set if the files do not settle whether it is installed.
	Conditional bool `json:"conditional,omitempty"`
}

// NotJudged is a release that was seen, and is in no cluster that was checked.
type NotJudged struct {
	Chart site.Chart `json:"chart"`
	diag.Pos
	// Deployed is set if it is or may be deployed, and was not understood.
	Deployed bool   `json:"deployed"`
	Reason   string `json:"reason"`
	Cluster  string `json:"cluster,omitempty"`
}

// NewNotJudged returns the sightings as the report has them.
func NewNotJudged(sightings []site.Sighting) []NotJudged {
	all := []NotJudged{}
	for _, s := range sightings {
		all = append(all, NotJudged{Chart: s.Chart, Pos: s.Pos, Deployed: s.Deployed, Reason: s.Message, Cluster: s.Cluster})
	}
	return all
}

// NewJudged says what a Site was read from.
func NewJudged(s *site.Site) Judged {
	j := Judged{Cluster: s.Name, Releases: []JudgedRelease{}}
	for _, r := range s.Releases {
		one := JudgedRelease{
			Chart: r.Chart, Version: knownText(r.Runs), Name: r.Release, Namespace: r.Namespace, Tool: r.Tool,
			Files: filesOf(append([]string{r.Pos.File}, r.Files...), r.Values), Unknown: helm.UnknownPaths(r.Values), Conditional: r.Conditional,
		}
		for _, note := range r.Missing {
			one.Missing = append(one.Missing, note.Message)
		}
		j.Releases = append(j.Releases, one)
	}
	if op := s.Operator; op != nil && op.Release == nil && !op.Pos.IsDefault() {
		one := JudgedRelease{Chart: site.OperatorChart, Version: knownText(op.Version), Namespace: op.Namespace, Files: filesOf([]string{op.Pos.File}, op.Spec)}
		one.Object = op.GPUCluster.Path
		if op.Spec != nil {
			one.Object = op.ClusterPolicy.Path
			one.Unknown = helm.UnknownPaths(op.Spec)
		}
		j.Releases = append(j.Releases, one)
	}
	for _, p := range s.Plugins {
		fromChart := slices.ContainsFunc(s.Releases, func(r *site.Release) bool { return r.Pos == p.Pos })
		if p.Runner == site.ByOwnChart && !fromChart {
			j.Releases = append(j.Releases, JudgedRelease{
				Chart: site.PluginChart, Object: p.Name, Version: knownText(p.Version), Namespace: p.Namespace, Files: filesOf([]string{p.Pos.File}, nil),
			})
		}
	}
	j.Configs = j.otherFiles(s)
	return j
}

func (j Judged) otherFiles(s *site.Site) []string {
	var files []string
	for _, c := range s.PluginConfigs {
		files = append(files, c.Pos.File)
	}
	for _, c := range s.MIGConfigFiles {
		files = append(files, c.Pos.File)
	}
	return slices.DeleteFunc(filesOf(files, nil), func(file string) bool {
		return slices.ContainsFunc(j.Releases, func(r JudgedRelease) bool { return slices.Contains(r.Files, file) })
	})
}

// isPartial reports whether a release has values that were not seen.
func (j Judged) isPartial() bool {
	return slices.ContainsFunc(j.Releases, func(r JudgedRelease) bool { return len(r.Missing) > 0 })
}

func knownText(f site.Fact[string]) string {
	if !f.Known {
		return ""
	}
	return f.Value
}

// filesOf returns files, and then those that a tree's values are written in, each once.
func filesOf(files []string, tree *values.Value) []string {
	for _, f := range tree.Walk() {
		files = append(files, f.Value.Pos().File)
	}
	distinct := []string{}
	for _, file := range files {
		if file != "" && !slices.Contains(distinct, file) {
			distinct = append(distinct, file)
		}
	}
	return distinct
}

// mostJudged is how many clusters, and how many releases that were not judged, the text lists.
const mostJudged = 20

// judged lists what was checked in a directory, and what was not.
func (p *page) judged(r Report) {
	if len(r.Judged) > 0 {
		p.linef("%s", p.Paint(Bold, "Judged"))
	}
	abridged(p, r.Judged, mostJudged, "  ", func(j Judged) {
		indent := "  "
		if j.Cluster != "" {
			p.linef("  cluster %s", Safe(j.Cluster))
			indent += "  "
		}
		if len(j.Releases) == 0 {
			p.linef("%sno release of NVIDIA's charts", indent)
		}
		for _, release := range j.Releases {
			p.linef("%s%s: %s", indent, Safe(release.title()), p.Paint(Cyan, Safe(diag.List(release.Files))))
			if release.Conditional {
				p.linef("%s  judged as installed, which the files do not settle", indent)
			}
			if len(release.Unknown) > 0 {
				p.linef("%s  not known: %s", indent, Safe(diag.List(release.Unknown)))
			}
			for _, layer := range release.Missing {
				p.linef("%s  not seen: %s", indent, Safe(layer))
			}
		}
		if len(j.Configs) > 0 {
			p.linef("%sconfigs: %s", indent, p.Paint(Cyan, Safe(diag.List(j.Configs))))
		}
	})
	if len(r.NotJudged) > 0 {
		p.linef("%s", p.Paint(Bold, "Not judged"))
	}
	abridged(p, r.NotJudged, mostJudged, "  ", func(n NotJudged) {
		p.linef("  %s  %s: %s", p.Paint(Cyan, Safe(n.String())), site.Sighting{Chart: n.Chart}.Subject(), Safe(n.Reason))
	})
	p.linef("")
}

func (r JudgedRelease) title() string {
	words := []string{cmp.Or(r.Object, string(r.Chart)), r.Version}
	if r.Version == "" && r.Object == "" {
		words[1] = "of unknown version"
	}
	if r.Tool != "" {
		words = append(words, "by "+r.Tool)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}
