package gotemplate

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"text/template/parse"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxRuns limits the runs of one template. Each unknown condition takes two.
const maxRuns = 512

// A fork is one arrival at a branch whose condition is unknown.
type fork struct {
	node  parse.Pos
	in    *Source
	visit int
}

// A course says which way a run goes at each fork: the usual way, but for the turns.
type course struct {
	usual bool
	turns map[fork]bool
}

func (c course) turning(at fork) course {
	turns := map[fork]bool{at: true}
	maps.Copy(turns, c.turns)
	return course{c.usual, turns}
}

// outcomes runs a template with all unknown conditions true, with all false, and with each in turn the other way. So any
// two of them meet in all four ways, and the runs grow only as the conditions do. why is the placeholder of the first.
// A run that fails is left out, since the tool then deploys nothing.
func (e *Engine) outcomes(s *Source, data *values.Value) (outcomes []*output, why string, err error) {
	if err := e.parse(s); err != nil {
		return nil, "", err
	}
	var failure error
	for _, usual := range []bool{true, false} {
		turned := map[fork]bool{}
		courses := []course{{usual: usual}}
		for i := 0; i < len(courses); i++ {
			if len(courses) > maxRuns/2 {
				return nil, "", diag.Errorf(s.pos(0), "%w of %d conditions on unknown values", errLimit, maxRuns/2)
			}
			r := &run{Engine: e, course: courses[i], visits: map[fork]int{}}
			out, err := r.start(s, data)
			why = cmp.Or(why, e.restore(r.firstDoubt))
			forks := slices.DeleteFunc(r.forks, func(f fork) bool { return r.turns[f] })
			switch {
			case IsLimit(err):
				return nil, "", err
			case err != nil:
				failure = cmp.Or(failure, err)
				if len(forks) > 0 {
					courses = append(courses, r.turning(forks[len(forks)-1]))
				}
				continue
			}
			outcomes = append(outcomes, out)
			for _, f := range forks {
				if !turned[f] {
					turned[f] = true
					courses = append(courses, r.turning(f))
				}
			}
		}
		if why == "" {
			break
		}
	}
	if len(outcomes) == 0 {
		return nil, "", failure
	}
	return outcomes, why, nil
}

// An agreement keeps what the outcomes of a template have in common.
type agreement struct {
	// why is the placeholder for all else.
	why string
	// layer is set for values that are merged over others, where a map that is absent does what an empty one does.
	layer bool
}

func (g agreement) of(a, b *values.Value) *values.Value {
	isMap := func(v *values.Value) bool { return v.Kind() == values.Map || v == nil && g.layer }
	pos := a.Pos().Or(b.Pos())
	switch {
	case a == b, a.Kind() != values.Map && values.Equal(a, b):
		return a
	case isMap(a) && isMap(b):
		return g.ofMaps(pos, a, b)
	case a.Kind() == values.List && b.Kind() == values.List && len(a.Items()) == len(b.Items()):
		items := slices.Clone(a.Items())
		for i, item := range b.Items() {
			items[i] = agreement{why: g.why}.of(items[i], item)
		}
		return values.NewList(pos, items...)
	case strings.Contains(a.Text(), "\n") && strings.Contains(b.Text(), "\n"):
		one, _ := a.Document()
		other, _ := b.Document()
		if one.Kind() == values.Map && other.Kind() == values.Map {
			return values.Embed(agreement{why: g.why}.of(one, other))
		}
	}
	return values.NewString(pos, g.why)
}

func (g agreement) ofMaps(pos diag.Pos, a, b *values.Value) *values.Value {
	others := map[string]*values.Value{}
	for _, f := range b.Fields() {
		others[f.Key] = f.Value
	}
	var fields []values.Field
	for _, f := range a.Fields() {
		f.Value = g.of(f.Value, others[f.Key])
		fields = append(fields, f)
		delete(others, f.Key)
	}
	for _, f := range b.Fields() {
		if others[f.Key] != nil {
			f.Value = g.of(nil, f.Value)
			fields = append(fields, f)
		}
	}
	return values.NewMap(pos, fields...)
}

// documents pairs the documents of the runs by their kind and name, and in order among those that have the same.
func (g agreement) documents(runs [][]*values.Value) []Document {
	type identity struct {
		kind, name string
		repeat     int
	}
	var agreed []Document
	var counts []int
	index := map[identity]int{}
	for _, documents := range runs {
		repeats := map[identity]int{}
		for _, doc := range documents {
			ref := repo.RefOf(doc)
			first := identity{kind: ref.Kind, name: ref.Name}
			id := identity{ref.Kind, ref.Name, repeats[first]}
			repeats[first]++
			i, seen := index[id]
			if !seen {
				i = len(agreed)
				index[id] = i
				agreed = append(agreed, Document{Tree: doc})
				counts = append(counts, 0)
			}
			agreed[i].Tree = g.of(agreed[i].Tree, doc)
			counts[i]++
		}
	}
	for i := range agreed {
		agreed[i].Maybe = counts[i] < len(runs)
	}
	return agreed
}
