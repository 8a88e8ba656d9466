package repo

import (
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// A query looks for an object in a cluster or, with a Ref that has no name, for all of a kind.
type query struct {
	cluster string
	ref     Ref
}

// A sighted object was applied by a root.
type sighted struct {
	*applied
	by *candidate
}

func (w *world) index(roots []*candidate) {
	w.objects = map[Ref][]sighted{}
	for _, c := range roots {
		for _, a := range c.root.applied {
			for _, key := range []Ref{a.ref.anywhere(), a.ref.anyName()} {
				w.objects[key] = append(w.objects[key], sighted{a, c})
			}
		}
	}
}

// answer returns the objects that are likeliest to be in the asker's cluster. A repository
// with several clusters uses the same names in each.
func (w *world) answer(asker *candidate, q query) []*values.Value {
	var found []*values.Value
	var best []int
	for _, s := range w.objects[q.ref.anywhere()] {
		if !s.ref.MayBeIn(q.ref.Namespace) || !w.mayServe(s, asker, q) {
			continue
		}
		nearness := s.nearness(asker, q)
		switch order := slices.Compare(nearness, best); {
		case order > 0 && q.ref.Name != "":
			best = nearness
			found = []*values.Value{s.object}
		case order >= 0:
			found = append(found, s.object)
		}
	}
	return found
}

func (c *candidate) isLive() bool { return c.given != nil && c.given.Live }

func (w *world) mayServe(s sighted, asker *candidate, q query) bool {
	switch {
	case asker.isLive():
		return s.by.isLive()
	case s.cluster != "" && q.cluster != "":
		return s.cluster == q.cluster || s.by.path != asker.path && !s.by.installs() && !w.repo.InRivalFolders(s.by.path, asker.path)
	}
	return !w.repo.InRivalFolders(s.by.path, asker.path)
}

// installs reports whether a root has releases of its own, so that its objects are not there for another's.
func (c *candidate) installs() bool {
	return slices.ContainsFunc(c.root.Parts, func(p *Part) bool { return len(p.Releases) > 0 })
}

// nearness ranks an object by whether it comes from the same root, from a file and not a dump, and goes
// to the same cluster and namespace, and then by how many directories its root shares with the asker.
func (s sighted) nearness(asker *candidate, q query) []int {
	var rank []int
	for _, holds := range []bool{s.by.path == asker.path, !s.by.isLive(), s.cluster == q.cluster, s.ref.Namespace == q.ref.Namespace} {
		if holds {
			rank = append(rank, 1)
		} else {
			rank = append(rank, 0)
		}
	}
	mine := elements(filepath.Dir(asker.path))
	theirs := elements(filepath.Dir(s.by.path))
	shared := 0
	for shared < min(len(mine), len(theirs)) && mine[shared] == theirs[shared] {
		shared++
	}
	return append(rank, shared)
}
