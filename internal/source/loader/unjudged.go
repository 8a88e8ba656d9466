package loader

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// NothingJudged is the error for input whose releases are all either not deployed or not understood.
type NothingJudged struct{ Sightings []site.Sighting }

func (e *NothingJudged) Error() string {
	lines := []string{"no release of NVIDIA's charts could be judged"}
	for _, s := range e.Sightings {
		lines = append(lines, s.String())
	}
	return strings.Join(lines, "\n")
}

// account records which files the pieces were read from, and every release that is not among them.
// It returns an error if a file that is deployed, or that may be, cannot be read.
func (l *Loaded) account(pieces []*piece) error {
	judged := map[site.Chart]bool{}
	byTool := map[site.Chart]bool{}
	followed := false
	for _, p := range pieces {
		if p.root != nil && p.root.Err != nil {
			return p.root.Err
		}
		for _, s := range p.sightings {
			s.Cluster = p.home()
			l.sight(s)
		}
		for _, c := range p.Components() {
			judged[c.Chart] = true
			byTool[c.Chart] = byTool[c.Chart] || !p.isLoose() || !p.HasBareValues()
		}
		followed = followed || p.installs() && (p.depth > 0 || !p.isLoose())
		l.markRead(p)
	}
	l.sightDropped()
	for _, f := range l.unparsed {
		if err := l.settleUnparsed(f, followed); err != nil {
			return err
		}
	}
	l.sightMentions(judged, byTool)
	slices.SortStableFunc(l.NotJudged, func(a, b site.Sighting) int { return cmp.Or(a.Compare(b.Pos), cmp.Compare(a.Cluster, b.Cluster)) })
	l.NotJudged = slices.Compact(l.NotJudged)
	return nil
}

func (l *Loaded) markRead(p *piece) {
	if !p.Recognised() && len(p.sightings)+len(p.Submitted())+len(p.Workflows) == 0 {
		return
	}
	l.read[p.Path] = true
	for _, path := range p.ReleaseFiles() {
		l.read[path] = true
	}
	if p.root != nil {
		for _, path := range p.root.Taken() {
			l.read[path] = l.read[path] || l.outcome.Relevant(path) || slices.Contains(l.named, path)
		}
	}
}

// sightDropped records the releases that a base has and that no root keeps.
func (l *Loaded) sightDropped() {
	for _, base := range l.outcome.Dropped {
		for _, part := range base.Parts {
			for _, r := range part.Releases {
				if !l.read[r.Pos.File] && !l.isSighted(r.Pos.File) {
					l.leave([]site.Sighting{{Chart: r.Chart, Note: diag.Note{Pos: r.Pos}}}, "nothing that is deployed takes it in")
				}
			}
		}
	}
}

func (l *Loaded) sight(s site.Sighting) {
	l.NotJudged = append(l.NotJudged, s)
	l.sighted[s.File] = true
}

func (l *Loaded) isSighted(path string) bool { return l.sighted[path] }

// An unparsed file is no plain YAML or JSON. It may still be a tool's own file, or a template.
type unparsed struct {
	path   string
	walked bool
	err    error
}

// settleUnparsed returns the error of a file only if the file was named, or looks like one that gpufleet would
// use and no root says which files count. A repository is full of templates, drafts and unrelated files.
func (l *Loaded) settleUnparsed(f unparsed, followed bool) error {
	switch {
	case l.read[f.path] || f.walked && l.taken[f.path]:
		return nil
	case !f.walked:
		return f.err
	}
	data, err := head(f.path)
	switch {
	case err != nil && !followed:
		return f.err
	case templateSyntax.Match(data):
		return nil
	case l.isOverRelease(f.path):
		note := diag.NoteOf(f.err)
		note.Message = "this kustomization does not parse: " + note.Message
		l.sight(site.Sighting{Note: note, Deployed: l.shelf(f.path) == ""})
	case gpuContent.Match(data) && !followed:
		return f.err
	case gpuContent.Match(data):
		note := diag.NoteOf(f.err)
		note.Message = "it does not parse, and nothing refers to it: " + note.Message
		putAside := l.kustomizationOver(f.path) != "" || l.shelf(f.path) != ""
		l.sight(site.Sighting{Note: note, Deployed: !putAside && chartMention.Match(data)})
	case bytes.Contains(data, []byte("nvidia")) && !followed:
		l.Warnings = append(l.Warnings, "skipped "+f.err.Error())
	}
	return nil
}

// isOverRelease reports whether a file is the kustomization of a directory with something about NVIDIA's components.
func (l *Loaded) isOverRelease(path string) bool {
	k, _ := kustomize.File(l.outcome.Repo, filepath.Dir(path))
	return k == path && l.outcome.Relevant(filepath.Dir(path))
}

// head returns the start of a file that may be in any encoding, in a form in which ASCII words can be looked for.
func head(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, input.MaxDocument))
	return bytes.ReplaceAll(data, []byte{0}, nil), err
}

const chartNames = `(gpu-operator|nvidia-device-plugin|nvidia-dra-driver-gpu|dra-driver-nvidia-gpu)`

var (
	templateSyntax = regexp.MustCompile(`\{\{|%\{|\{%|(?m)^\$\{`)
	gpuContent     = regexp.MustCompile(`(?m)(devicePlugin|migManager|^mig|mig-configs|timeSlicing|gpuResourcesEnabledOverride|nvidiaDriverRoot)"?:|` +
		`chart"?: "?(gpu-operator|\S*dra-driver|nvidia-device-plugin)|kind"?: "?(Node|Snapshot)\b|apiVersion"?: "?(nvidia\.com|gpufleet\.dev)/`)
	helmCommand = regexp.MustCompile(`\bhelm\s`)
	// chartMention matches a line that gives one of NVIDIA's charts as a chart, or to helm.
	chartMention = regexp.MustCompile(`(?im)^[^#\n]*?(?:(?:^|[\s{,("'])(?:(?:helm_?)?chart(?:_?ref|_?name)?|application_?name)["']?\s*[:=]\s*["']?(?:[^\s"']*/)?|` +
		`\bchart["']?\s*[:=][ \t]*[{\r\n](?:[^\n]*\n){0,3}?[^#\n]*?\bname["']?\s*[:=]\s*["']?|` +
		`\bhelm\s(?:[^\n]|\\\n)*?\b(?:install|upgrade)\s(?:[^\n]|\\\n)*?\S/)` + chartNames + `(?:["',\s]|$)`)
)

// sightMentions records the files that name one of NVIDIA's charts and that no reader understood, such as scripts.
// byTool are the charts that are judged from more than bare values.
func (l *Loaded) sightMentions(judged, byTool map[site.Chart]bool) {
	for _, path := range l.outcome.Files() {
		isOutput := filepath.Ext(path) == ".json" || l.isRendered(path)
		if l.read[path] || isOutput || !l.outcome.Mentions(path) || l.isSighted(path) {
			continue
		}
		text, _ := l.outcome.Text(path)
		match := chartMention.FindSubmatchIndex(text)
		if match == nil {
			continue
		}
		chart, _ := helm.ChartNamed(strings.ToLower(string(text[match[2]:match[3]])))
		pos := diag.Pos{File: path, Line: 1 + bytes.Count(text[:match[2]], []byte("\n"))}
		reason := "this names the chart in a way that is not followed"
		covered := judged[chart]
		if covered && !byTool[chart] && helmCommand.Match(text[match[0]:match[1]]) {
			reason = "the flags of this helm command, such as --version and --set, were not read; only files of values were"
			covered = false
		}
		l.sight(site.Sighting{Chart: chart, Note: diag.Notef(pos, "%s", reason), Deployed: !covered && !l.isPutAside(path)})
	}
	for _, folder := range l.folders {
		for _, link := range slices.DeleteFunc(slices.Clone(folder.Outside), func(path string) bool { return !input.IsDocument(path) }) {
			l.Warnings = append(l.Warnings, fmt.Sprintf("skipped %s: it %v", link, input.ErrOutside))
		}
	}
}
