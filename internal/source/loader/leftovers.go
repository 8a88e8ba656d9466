package loader

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A sifter tells what a directory deploys from what merely lies in it. No file proves that it is not applied
// by hand, so a piece is a leftover only if a kustomization leaves it out, or better evidence names another.
type sifter struct {
	*Loaded
	// installs are the pieces with one of NVIDIA's components that are not plainly put aside, and proven those that a tool deploys.
	installs, proven []*piece
	// provenFiles are the files that the proven pieces take in.
	provenFiles map[string]bool
}

// withoutLeftovers returns the pieces that are deployed, and records the releases of the others as sightings.
func (l *Loaded) withoutLeftovers(pieces []*piece) []*piece {
	s := &sifter{Loaded: l, provenFiles: map[string]bool{}}
	pieces = s.drop(pieces, s.whyLeftOut)
	if slices.ContainsFunc(pieces, func(p *piece) bool { return p.installs() && s.shelf(p.Path) == "" }) {
		pieces = s.drop(pieces, s.whyShelved)
	}
	s.weigh(pieces)
	pieces = s.dropUnusedOverlays(pieces)
	pieces = s.drop(pieces, s.whyOutranked)
	if len(s.proven) == 0 {
		return pieces
	}
	for _, p := range pieces {
		if s.inDoubt(p) && p.installs() && p.depth == 0 {
			p.cluster = p.home()
		}
	}
	return s.placeConfigs(pieces)
}

// installs reports whether the piece has one of NVIDIA's components, or may have.
func (p *piece) installs() bool {
	mayInstall := slices.ContainsFunc(p.sightings, func(s site.Sighting) bool { return s.Deployed })
	return len(p.Components()) > 0 || mayInstall || p.root != nil && p.root.Err != nil
}

// inDoubt reports whether the piece could be a leftover.
func (s *sifter) inDoubt(p *piece) bool {
	return p.Walked && !p.HasDump() && !s.isRendered(p.Path) && (p.Proposes() || p.installs())
}

func (s *sifter) drop(pieces []*piece, why func(*piece) string) []*piece {
	return slices.DeleteFunc(pieces, func(p *piece) bool {
		if !s.inDoubt(p) {
			return false
		}
		reason := why(p)
		if reason != "" {
			deployedElsewhere := func(c site.Sighting) bool { return s.provenFiles[c.File] }
			s.leave(slices.DeleteFunc(slices.Concat(p.Components(), p.sightings), deployedElsewhere), reason)
		}
		return reason != ""
	})
}

// leave records releases that are not deployed.
func (l *Loaded) leave(sightings []site.Sighting, reason string) {
	for _, s := range sightings {
		s.Message = reason
		s.Deployed = false
		l.sight(s)
	}
}

func (s *sifter) weigh(pieces []*piece) {
	for _, p := range pieces {
		if !p.installs() {
			continue
		}
		s.installs = append(s.installs, p)
		if p.depth == 0 {
			continue
		}
		s.proven = append(s.proven, p)
		for _, path := range p.root.Taken() {
			s.provenFiles[path] = true
		}
	}
}

// whyLeftOut says which kustomization leaves a piece out, or returns "".
func (s *sifter) whyLeftOut(p *piece) string {
	if k := s.commentedOutBy(p.Path); k != "" {
		return k + " has it commented out"
	}
	k := s.kustomizationOver(p.Path)
	switch {
	case k == "" || !p.isLoose() || p.HasBareValues() || p.depth > 1:
		return ""
	case p.depth == 1 && (slices.Contains(p.root.Taken(), k) || !s.listsPeerOf(k, p.Path)):
		return "" // Something must be applied by hand to start with.
	}
	if _, err := s.outcome.Documents(k); err != nil {
		return k + " does not parse"
	}
	return k + " does not list it"
}

// kustomizationOver returns the kustomization in a file's directory, or in the one above, or "".
func (l *Loaded) kustomizationOver(path string) string {
	for _, dir := range []string{filepath.Dir(path), filepath.Dir(filepath.Dir(path))} {
		if k, found := kustomize.File(l.outcome.Repo, dir); found {
			return k
		}
	}
	return ""
}

// listsPeerOf reports whether a kustomization lists a file with an object of a kind that path has too.
func (s *sifter) listsPeerOf(kustomization, path string) bool {
	kinds := map[string]bool{}
	for _, object := range s.outcome.Objects(path) {
		kinds[repo.RefOf(object).Kind] = true
	}
	documents, _ := s.outcome.Documents(kustomization)
	return slices.ContainsFunc(values.Merge(documents...).Get("resources").Items(), func(entry *values.Value) bool {
		objects := s.outcome.Objects(filepath.Join(filepath.Dir(kustomization), entry.Text()))
		return slices.ContainsFunc(objects, func(object *values.Value) bool { return kinds[repo.RefOf(object).Kind] })
	})
}

var commentedEntry = regexp.MustCompile(`(?m)^\s*#+\s*-\s+["']?([^\s"'#]+)`)

// commentedOutBy returns a kustomization above a file that has the file, or a directory with it, only as a comment, or "".
func (l *Loaded) commentedOutBy(path string) string {
	for dir := filepath.Dir(path); l.outcome.IsDir(dir); dir = filepath.Dir(dir) {
		if k, found := kustomize.File(l.outcome.Repo, dir); found && k != path {
			text, _ := l.outcome.Text(k)
			for _, match := range commentedEntry.FindAllSubmatch(text, -1) {
				entry := filepath.Join(dir, string(match[1]))
				if entry == filepath.Clean(path) || entry != dir && repo.Within(dir, entry) && repo.Within(entry, path) {
					return k
				}
			}
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return ""
}

var shelves = regexp.MustCompile(`^_*(archived?|archives|attic|backups?|deprecated|disabled|graveyard|old|retired|unused)$`)

// shelf returns the directory, within one that was given, whose name says that a file is put aside, or "".
func (l *Loaded) shelf(path string) string {
	for _, folder := range l.folders {
		below, _ := filepath.Rel(folder.Dir, filepath.Dir(path))
		for _, name := range split(below) {
			isCluster := name == "backup" && filepath.Base(l.outcome.ClusterFolder(path)) == name
			if filepath.IsLocal(below) && shelves.MatchString(strings.ToLower(name)) && !isCluster {
				return name
			}
		}
	}
	return ""
}

func (s *sifter) whyShelved(p *piece) string {
	if name := s.shelf(p.Path); name != "" {
		return "it is in a folder named " + name + ", and nothing refers to it"
	}
	return ""
}

// dropUnusedOverlays drops each overlay that nothing names, where a controller names another beside it.
func (s *sifter) dropUnusedOverlays(pieces []*piece) []*piece {
	return slices.DeleteFunc(pieces, func(p *piece) bool {
		dir := filepath.Dir(p.Path)
		isGiven := slices.ContainsFunc(s.folders, func(f *input.Folder) bool { return sameFile(f.Dir, dir) })
		if !s.inDoubt(p) || p.depth > 0 || p.isLoose() || len(p.Components()) == 0 || isGiven {
			return false
		}
		deployed := s.deployedBeside(p)
		if deployed != "" {
			overlay := site.Sighting{Chart: p.Components()[0].Chart, Note: diag.Note{Pos: diag.Pos{File: p.Path}}}
			s.leave([]site.Sighting{overlay}, "nothing names this overlay, and "+deployed+" is deployed; name its folder too, to have it judged")
		}
		return deployed != ""
	})
}

func sameFile(a, b string) bool {
	a, _ = filepath.Abs(a)
	b, _ = filepath.Abs(b)
	return a == b
}

// deployedBeside returns the folder of another overlay of a piece's base, beside its own, that a controller names, or "".
func (s *sifter) deployedBeside(p *piece) string {
	isRival := func(proven *piece) bool { return s.outcome.InRivalFolders(p.Path, proven.Path) }
	hasProvenBase := slices.ContainsFunc(p.Components(), func(c site.Sighting) bool { return s.provenFiles[c.File] })
	if !hasProvenBase || slices.ContainsFunc(s.proven, isRival) {
		return ""
	}
	for _, dir := range s.outcome.List(filepath.Dir(filepath.Dir(p.Path))) {
		k, found := kustomize.File(s.outcome.Repo, dir)
		isBase := slices.ContainsFunc(p.Components(), func(c site.Sighting) bool { return repo.Within(dir, c.File) })
		if found && s.provenFiles[k] && k != p.Path && !isBase && s.outcome.Relevant(k) {
			return dir
		}
	}
	return ""
}

// isElsewhere reports whether a proven piece keeps to one folder at the top of the repository, and p is in another.
func (s *sifter) isElsewhere(p, proven *piece) bool {
	top := s.outcome.Top(proven.Path)
	part := func(path string) string {
		absolute, _ := filepath.Abs(filepath.Dir(path))
		below, _ := filepath.Rel(top, absolute)
		return split(below)[0]
	}
	home := part(proven.Path)
	spreads := slices.ContainsFunc(proven.root.Taken(), func(path string) bool { return part(path) != home })
	return home != "." && !spreads && part(p.Path) != home
}

// referent names the file that something would have to refer to, for the piece to be deployed.
func (p *piece) referent() string {
	if p.isLoose() || p.releaseFile() == p.Path {
		return "it"
	}
	return p.Path + ", which takes it in"
}

// releaseFile returns the file in which the piece's first component is written.
func (p *piece) releaseFile() string {
	if all := slices.Concat(p.Components(), p.sightings); len(all) > 0 {
		return all[0].File
	}
	return p.Path
}

// whyOutranked says which other piece is better shown to be the one that is deployed, or returns "".
func (s *sifter) whyOutranked(p *piece) string {
	// Only a loose piece, or one that no tool is shown to deploy, can be outranked.
	if !p.installs() || p.depth > 1 || p.depth == 1 && !p.isLoose() {
		return ""
	}
	for _, other := range s.proven {
		if other.root == p.root || !s.outranks(other, p) {
			continue
		}
		if overlap(p, other) {
			return "nothing refers to " + p.referent() + ", and " + other.releaseFile() + " deploys another"
		}
		return "nothing refers to it; name the file if it is applied by hand"
	}
	if k, found := kustomize.File(s.outcome.Repo, filepath.Dir(p.Path)); found && p.root == nil {
		if slices.ContainsFunc(s.installs, func(other *piece) bool {
			return !other.isLoose() && repo.Within(filepath.Dir(k), other.Path) && overlap(p, other)
		}) {
			return k + " does not list it"
		}
	}
	return ""
}

func (s *sifter) outranks(proven, p *piece) bool {
	switch {
	case s.outcome.InRivalFolders(p.Path, proven.Path):
		return false
	case p.depth == 0 && p.isLoose():
		return true
	case p.depth == 0:
		// An overlay of what is deployed is for a cluster that is set up in another way.
		isOverlay := slices.ContainsFunc(p.root.Taken(), func(path string) bool { return s.provenFiles[path] && !repo.Within(filepath.Dir(p.Path), path) })
		return overlap(p, proven) && !isOverlay && !s.isElsewhere(p, proven)
	case p.depth == 1 && p.isLoose() && proven.depth > 1:
		return overlap(p, proven) && (p.cluster == proven.cluster || s.isNamedByFolder(p))
	}
	return false
}

// overlap reports whether two pieces install components that do the same job. The operator brings a device plugin.
func overlap(a, b *piece) bool {
	for _, x := range slices.Concat(a.Components(), a.sightings) {
		for _, y := range slices.Concat(b.Components(), b.sightings) {
			if (x.Chart == site.DRAChart) == (y.Chart == site.DRAChart) {
				return true
			}
		}
	}
	return len(a.Components()) == 0
}

// isNamedByFolder reports whether a piece's cluster is no more than the directory of its root.
func (s *sifter) isNamedByFolder(p *piece) bool {
	return s.outcome.IsDir(p.cluster) && s.outcome.ClusterFolder(p.Path) == ""
}
