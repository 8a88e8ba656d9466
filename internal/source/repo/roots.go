package repo

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Input is what the user gave.
type Input struct {
	Folders []*input.Folder
	// Named are the regular files that were named.
	Named []string
	// Given are the files and streams that were parsed.
	Given []Given
}

// Given is a file of objects, which somebody may apply as it is.
type Given struct {
	Path string
	// Objects are those that a controller may act on or look for.
	Objects []*values.Value
	// Relevant is set if the file is known to matter, whatever words it has.
	Relevant bool
	// Live is set if the objects came from an API server.
	Live bool
}

// A Root is a file that nothing else takes in, with all that comes of it.
type Root struct {
	Path string
	// Given is set if the root is a file of objects. The Parts then leave out those objects themselves.
	Given *Given
	// Implicit is that of its Reader.
	Implicit bool
	Parts    []*Part
	// Err is the first error that was passed to Fail.
	Err error

	taken   map[string]bool
	applied []*applied
}

// Taken returns the files that the root takes in, sorted.
func (r *Root) Taken() []string { return slices.Sorted(maps.Keys(r.taken)) }

// An Outcome is what a repository deploys.
type Outcome struct {
	*Repo
	Roots []*Root
	// Dropped are the candidates that another takes in, as they would be by themselves.
	Dropped []*Root
}

type candidate struct {
	path   string
	reader *Reader
	given  *Given

	root    *Root
	queries map[query][]*values.Value
	// passedOver is set if root is empty because the candidate was not deployed.
	passedOver bool
}

// depth is 1 if the file alone shows that a tool deploys it.
func (c *candidate) depth() int {
	if c.given != nil || c.reader.Implicit {
		return 0
	}
	return 1
}

type toolController struct {
	Controller
	tool string
}

// A world is the candidates, and what is known so far of the objects that they apply.
type world struct {
	repo, empty *Repo
	readers     []Reader
	controllers map[Ref]toolController
	given       []Given
	candidates  []*candidate
	// objects has what the roots applied in the last pass, by Ref in any namespace, and by kind alone.
	objects map[Ref][]sighted
}

// maxPasses limits how many look-ups may depend on one another in turn.
const maxPasses = 8

// Deploy finds the roots and deploys them. It repeats that while a look-up gets a new answer, since one
// object may need another that is found later.
func Deploy(ctx context.Context, readers []Reader, in Input) (*Outcome, error) {
	w := &world{repo: newRepo(in.Folders, in.Named), empty: newRepo(nil, nil), readers: readers, given: in.Given, controllers: map[Ref]toolController{}}
	for _, reader := range readers {
		for _, c := range reader.Controllers {
			w.controllers[Ref{Group: c.Group, Kind: c.Kind}] = toolController{c, reader.Tool}
		}
	}
	w.repo.survey(readers, in.Given)
	w.findCandidates()
	stale := w.candidates
	var roots []*candidate
	for pass := 0; pass < maxPasses && len(stale) > 0; pass++ {
		if err := w.deployAll(ctx, stale); err != nil {
			return nil, err
		}
		roots = w.roots()
		w.index(roots)
		if w.want() && pass < maxPasses-1 {
			w.findCandidates()
			stale = w.candidates
		} else {
			stale = slices.DeleteFunc(slices.Clone(roots), w.isCurrent)
		}
	}
	return w.outcome(roots), nil
}

// deployAll deploys first the candidates that no file refers to. It passes over those that a failed one takes in, since each
// of them could be as near to a limit.
func (w *world) deployAll(ctx context.Context, candidates []*candidate) error {
	var first, later []*candidate
	for _, c := range candidates {
		if e := w.repo.entry(c.path); e != nil && len(e.referrers) > 0 {
			later = append(later, c)
		} else {
			first = append(first, c)
		}
	}
	failed := map[string]bool{}
	for _, c := range append(first, later...) {
		if err := ctx.Err(); err != nil {
			return err
		}
		c.passedOver = failed[c.path] && !c.isLive()
		if c.passedOver {
			c.root = &Root{Path: c.path, Given: c.given}
			continue
		}
		w.deploy(c)
		if c.root.Err != nil {
			maps.Copy(failed, c.root.taken)
		}
	}
	return nil
}

func (w *world) outcome(roots []*candidate) *Outcome {
	outcome := &Outcome{Repo: w.repo}
	for _, c := range w.candidates {
		if len(roots) > 0 && roots[0] == c {
			outcome.Roots = append(outcome.Roots, c.root)
			roots = roots[1:]
		} else {
			outcome.Dropped = append(outcome.Dropped, c.root)
		}
	}
	return outcome
}

func (w *world) findCandidates() {
	w.candidates = nil
	for i := range w.readers {
		if reader := &w.readers[i]; reader.Roots != nil {
			for _, path := range reader.Roots(w.repo) {
				w.candidates = append(w.candidates, &candidate{path: path, reader: reader})
			}
		}
	}
	for i := range w.given {
		g := &w.given[i]
		if len(g.Objects) > 0 && (g.Relevant || g.Live || w.repo.Relevant(g.Path)) {
			byHand := &Reader{Read: func(d *Deployment) { d.Apply(g.Objects...) }}
			w.candidates = append(w.candidates, &candidate{path: g.Path, reader: byHand, given: g})
		}
	}
}

// roots returns the candidates that no other takes in. Of those that take each other in, as where Flux or
// Argo CD manages itself, it returns the one nearest to the top.
func (w *world) roots() []*candidate {
	takers := map[string][]*candidate{}
	for _, c := range w.candidates {
		for path := range c.root.taken {
			takers[path] = append(takers[path], c)
		}
	}
	return slices.DeleteFunc(slices.Clone(w.candidates), func(c *candidate) bool {
		return !c.isLive() && slices.ContainsFunc(takers[c.path], func(other *candidate) bool {
			return other != c && (!c.root.taken[other.path] || other.precedes(c))
		})
	})
}

func (c *candidate) precedes(other *candidate) bool {
	isGiven := func(c *candidate) int {
		if c.given != nil {
			return 1
		}
		return 0
	}
	return cmp.Or(
		cmp.Compare(isGiven(c), isGiven(other)),
		cmp.Compare(len(elements(c.path)), len(elements(other.path))),
		cmp.Compare(c.path, other.path),
	) < 0
}

// want makes relevant the files of the objects that were looked for, and reports whether any was not.
func (w *world) want() bool {
	for _, c := range w.candidates {
		for q := range c.queries {
			w.repo.want(q.ref)
		}
	}
	return w.repo.settle()
}

// isCurrent reports whether each of a candidate's look-ups would get the same answer again.
func (w *world) isCurrent(c *candidate) bool {
	for q, answer := range c.queries {
		if !slices.EqualFunc(answer, w.answer(c, q), values.Equal) {
			return false
		}
	}
	return !c.passedOver
}
