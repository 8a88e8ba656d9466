package kustomize

import (
	"cmp"
	"regexp"
	"slices"
	"sort"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxFailures limits the steps of one build that are found to fail, since each takes several runs to find. A large build gets fewer.
const maxFailures = 16

// runAround runs the library, and leaves out each step at which it fails.
func (p *plan) runAround(root *layer, pos diag.Pos) []*values.Value {
	for range min(maxFailures, 2+maxSteps/len(p.steps)) {
		objects, err := run(root)
		if err == nil {
			return objects
		}
		s, err := culprit(root, err)
		if s == nil {
			break
		}
		s.skipped = true
		p.report(s, err)
	}
	p.unread = append(p.unread, site.Sighting{Note: diag.Notef(pos, "Kustomize fails at several entries of this build; run kustomize build to see why")})
	return nil
}

// culprit returns the first step at which a layer fails, and its error. The library's errors name no step.
func culprit(l *layer, err error) (*step, error) {
	steps := l.ownSteps()
	if len(steps) == 0 {
		return nil, err
	}
	skip := func(steps []*step, skipped bool) {
		for _, s := range steps {
			s.skipped = skipped
		}
	}
	i := sort.Search(len(steps)-1, func(i int) bool {
		skip(steps[i+1:], true)
		defer skip(steps[i+1:], false)
		_, earlier := run(l)
		err = cmp.Or(earlier, err)
		return earlier != nil
	})
	if base := steps[i].layer; base != nil {
		if _, inner := run(base); inner != nil {
			return culprit(base, inner)
		}
	}
	return steps[i], err
}

// ownSteps returns the steps of a layer and of its components, in order. A base is one step, since a part of it may clash where the whole does not.
func (l *layer) ownSteps() []*step {
	var steps []*step
	for _, s := range l.steps {
		if s.key == "components" {
			steps = append(steps, s.layer.ownSteps()...)
		} else if !s.skipped {
			steps = append(steps, s)
		}
	}
	return steps
}

// wrapping matches what the library says of the way to a failure, in the names of a tree.
var wrapping = regexp.MustCompile(`(?s)^.*(path '/\d+'|from '\d+\.yaml'): |': must build at.*|: no matches for Id.*|; failed to find unique target.*|\n.*|resid\.ResId\{.*\} `)

func (p *plan) report(s *step, err error) {
	if !s.concerns {
		return
	}
	if s.key != "resources" {
		p.need(cmp.Or(s.reads, s.ref))
	}
	if s.blind.Message == "" {
		why := strings.ReplaceAll(wrapping.ReplaceAllString(err.Error(), ""), `\"`, `"`)
		p.refusals = append(p.refusals, diag.Notef(s.pos, "Kustomize cannot build this: %s", secret.Hide(why)))
		return
	}
	why := "it cannot be built, since " + s.blind.Message
	if !s.makesObject() && slices.ContainsFunc(p.steps, func(other *step) bool { return other.makesObject() && s.mayChange(other.ref) }) {
		s.unseen = why
		s.unmarked = true
		return
	}
	p.unread = append(p.unread, site.Sighting{Note: diag.Notef(s.pos, "%s", why)})
}

func (s *step) mayChange(ref repo.Ref) bool {
	return helm.Matches(s.ref.Kind, ref.Kind) && helm.Matches(s.ref.Name, ref.Name)
}
