package argocd

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A trait is the name or a label of a cluster that the repository does not register.
type trait struct {
	// label is empty for the name.
	label    string
	selector *values.Value
}

// A binding gives a trait a value.
type binding struct {
	trait
	placeholder, value string
}

// bindings returns the clusters that the repository has files for. Where an Application reads sites/NAME.yaml
// or overlays/LABEL, each such file is deployed if a cluster has that name or label, and in no other way.
// Only one trait is bound, since nothing shows which values of two go together.
func (s *set) bindings(application *values.Value) []binding {
	uses := usesOfSpec(application.Get("spec"))
	var best []binding
	for _, u := range uses {
		unknown := slices.Compact(unknownPart.FindAllString(u.name, -1))
		if len(unknown) != 1 {
			continue
		}
		t, isTrait := s.traits[unknown[0]]
		if !isTrait {
			continue
		}
		var found []binding
		for _, value := range s.valuesFor(u, uses) {
			if t.label == "" || mayMatch(t.selector, gotemplate.Open(values.NewMap(diag.Pos{}, values.F(t.label, values.NewString(diag.Pos{}, value))), "")) {
				found = append(found, binding{t, unknown[0], value})
			}
		}
		if len(found) > 0 && (best == nil || best[0].label != "" && t.label == "") {
			best = found
		}
	}
	return best
}

// valuesFor returns the values of a path's unknown part for which it leads to something about NVIDIA's components.
func (s *set) valuesFor(u use, others []use) []string {
	name := strings.TrimPrefix(path.Clean(u.name), "/")
	pattern := unknownPart.ReplaceAllString(name, "*")
	top, found := s.top(u.in, fixedPrefix(pattern))
	if !found {
		return nil
	}
	names := s.directories(top, pattern)
	if u.values {
		names = matching(pattern, s.namesBelow(top, fixedPrefix(pattern)))
	}
	literals := unknownPart.Split(name, -1)
	for i, literal := range literals {
		literals[i] = regexp.QuoteMeta(literal)
	}
	shape := regexp.MustCompile("^" + strings.Join(literals, "([^/]+)") + "$")
	var candidates []string
	for i, file := range s.filesAt(top, names) {
		m := shape.FindStringSubmatch(names[i])
		isShared := slices.ContainsFunc(others, func(other use) bool { return path.Clean(other.name) == names[i] })
		if m != nil && !isShared && len(slices.Compact(m[1:])) == 1 && (s.Relevant(file) || chartIn(pattern) != "" || u.values && s.looksLikeValues(file)) {
			candidates = append(candidates, m[1])
		}
	}
	return candidates
}

func (s *set) looksLikeValues(file string) bool {
	documents, _ := s.Documents(file) // One that does not parse has no keys to go by.
	return len(documents) > 0 && len(helm.Bare(documents[0], false)) > 0
}

// bound returns the Application that a template gives under a binding. It goes to a cluster of its own.
func (s *set) bound(template, parameters, unbound *values.Value, b binding) (*values.Value, error) {
	parameters, _ = gotemplate.MapStrings(parameters, func(text *values.Value) (*values.Value, error) {
		if !strings.Contains(text.Text(), b.placeholder) {
			return text, nil
		}
		return values.NewString(diag.Pos{}, strings.ReplaceAll(text.Text(), b.placeholder, b.value)), nil
	})
	application, err := s.application(template, parameters)
	destination := unbound.At("spec.destination")
	if err != nil || !destination.Get("name").IsPlaceholder() && !destination.Get("server").IsPlaceholder() {
		return application, err
	}
	required := requirements(b.selector)
	name := "each cluster with " + strings.Join(append(required, b.label+"="+b.value), ", ")
	if b.label == "" {
		name = b.value
		if len(required) > 0 {
			name += " with " + strings.Join(required, ", ")
		}
	}
	return application.With([]string{"spec", "destination", "name"}, values.NewString(destination.Pos(), name)), nil
}

// withBasePath fills in an unknown part with which paths begin, such as the annotation that says where in the
// repository the add-ons are, if the rest of one such path leads to a single file or directory here.
func (s *set) withBasePath(application *values.Value) *values.Value {
	if !repo.IsAboutNVIDIA(application) {
		return application
	}
	for _, u := range usesOfSpec(application.Get("spec")) {
		base := unknownPart.FindString(u.name)
		rest, begins := strings.CutPrefix(u.name, base)
		_, isTrait := s.traits[base]
		if base == "" || !begins || isTrait || unknownPart.MatchString(rest) || !strings.Contains(strings.Trim(rest, "/"), "/") {
			continue
		}
		if prefixes := s.prefixesOf(u, rest); len(prefixes) == 1 {
			application, _ = gotemplate.MapStrings(application, func(text *values.Value) (*values.Value, error) {
				if !strings.Contains(text.Text(), base) {
					return text, nil
				}
				return values.NewString(text.Pos(), strings.ReplaceAll(text.Text(), base, prefixes[0])), nil
			})
			return application
		}
	}
	return application
}

// prefixesOf returns what may stand before the rest of a path, for it to be that of a file or a directory.
func (s *set) prefixesOf(u use, rest string) []string {
	top, found := s.top(u.in, ".")
	if !found {
		return nil
	}
	var prefixes []string
	for _, name := range s.namesBelow(top, ".") {
		if before, _, has := strings.Cut("/"+name+"/", "/"+strings.Trim(rest, "/")+"/"); has {
			prefixes = append(prefixes, strings.TrimPrefix(before+"/", "/"))
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}
