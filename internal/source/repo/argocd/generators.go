package argocd

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// generate returns the sets of parameters of a generator. One that cannot be expanded offline gives a single set, of unknown parameters.
func (s *set) generate(generator *values.Value) ([]*values.Value, error) {
	var sets []*values.Value
	var err error
	switch {
	case generator.Get("list") != nil:
		sets, err = s.list(generator.Get("list"))
	case generator.Get("git") != nil:
		sets, err = s.git(generator.Get("git"))
	case generator.Get("clusters") != nil:
		sets, err = s.clusters(generator.Get("clusters"))
	case generator.Get("matrix") != nil:
		sets, err = s.matrix(generator.At("matrix.generators").Items())
	case generator.Get("merge") != nil:
		sets, err = s.merge(generator.Get("merge"))
	default:
		sets = []*values.Value{unknownParameters(generator.Pos(), "a parameter that Argo CD fetches")}
		for _, f := range generator.Fields() {
			sets, err = s.withValues(f.Value, sets)
			if err != nil {
				break
			}
		}
	}
	if err == nil {
		err = s.count(len(sets) + 1)
	}
	if selector := generator.Get("selector"); selector != nil {
		sets = slices.DeleteFunc(sets, func(parameters *values.Value) bool { return !mayMatch(selector, flattened(parameters)) })
	}
	return sets, err
}

func (s *set) count(sets int) error {
	s.generated += sets
	if s.generated > maxParameterSets {
		return errTooMany
	}
	return nil
}

func unknownParameters(pos diag.Pos, what string) *values.Value {
	return gotemplate.Open(values.NewMap(pos), what)
}

// inStyle returns a tree of parameters as the set's templates take it.
func (s *set) inStyle(parameters *values.Value) *values.Value {
	if s.isGo {
		return parameters
	}
	return flattened(parameters)
}

// flattened returns the scalars of a tree as strings, by their dotted paths.
func flattened(tree *values.Value) *values.Value {
	var fields []values.Field
	var add func(name string, v *values.Value)
	add = func(name string, v *values.Value) {
		for _, f := range v.Fields() {
			add(strings.TrimPrefix(name+"."+f.Key, "."), f.Value)
		}
		for i, item := range v.Items() {
			add(name+"."+strconv.Itoa(i), item)
		}
		if v.Kind() == values.String {
			fields = append(fields, values.F(name, v))
		} else if v.IsScalar() {
			fields = append(fields, values.F(name, values.NewString(v.Pos(), v.String())))
		}
	}
	add("", tree)
	return values.NewMap(tree.Pos(), fields...)
}

// withValues adds a generator's own values, which are templates over its other parameters.
func (s *set) withValues(generator *values.Value, sets []*values.Value) ([]*values.Value, error) {
	if generator.Get("values") == nil {
		return sets, nil
	}
	for i, parameters := range sets {
		filled, err := s.fill(generator.Get("values"), parameters)
		if err != nil {
			return nil, err
		}
		sets[i] = values.Merge(parameters.Without("values"), s.inStyle(values.Nest([]string{"values"}, filled)))
	}
	return sets, nil
}

func (s *set) list(generator *values.Value) ([]*values.Value, error) {
	elements := listed(generator.Get("elements"))
	if text := generator.Get("elementsYaml"); text.Text() != "" {
		more, err := text.Document()
		if err != nil && !text.IsPlaceholder() {
			return nil, err
		} else if err != nil {
			more = text
		}
		elements = slices.Concat(elements, listed(more))
	}
	var sets []*values.Value
	for _, element := range elements {
		if element.IsPlaceholder() {
			element = unknownParameters(element.Pos(), "an element of the list")
		}
		sets = append(sets, s.inStyle(element))
	}
	return sets, nil
}

// matrix combines each set of the first generator with those of the second, which may use its parameters. The first wins.
func (s *set) matrix(generators []*values.Value) ([]*values.Value, error) {
	if len(generators) != 2 {
		return nil, errors.New("a matrix must have two generators")
	}
	firsts, err := s.generate(generators[0])
	if err != nil {
		return nil, err
	}
	var sets []*values.Value
	for _, first := range firsts {
		generator, err := s.fillGenerator(generators[1], first)
		if err != nil {
			return nil, err
		}
		seconds, err := s.generate(generator)
		if err != nil {
			return nil, err
		}
		for _, second := range seconds {
			sets = append(sets, values.Merge(second, first))
		}
	}
	return sets, nil
}

// fillGenerator fills in a generator from the parameters of another. Those of its values that need its own parameters are left for later.
func (s *set) fillGenerator(generator, parameters *values.Value) (*values.Value, error) {
	if !s.isGo {
		return s.fill(generator, parameters)
	}
	var fields []values.Field
	for _, f := range generator.Fields() {
		own := f.Value.Get("values")
		var err error
		f.Value, err = s.fill(f.Value.Without("values"), parameters)
		if err != nil {
			return nil, err
		}
		for _, entry := range own.Fields() {
			filled, err := s.strict.Strings(entry.Value, parameters)
			if gotemplate.IsLimit(err) {
				return nil, err
			} else if err != nil {
				filled = entry.Value
			}
			f.Value = f.Value.With([]string{"values", entry.Key}, filled)
		}
		fields = append(fields, f)
	}
	return values.NewMap(generator.Pos(), fields...), nil
}

// merge lays over each set of the first generator those of the others that have the same merge keys.
func (s *set) merge(generator *values.Value) ([]*values.Value, error) {
	outer := s.overriding
	defer func() { s.overriding = outer }()
	var sets []*values.Value
	for i, child := range generator.Get("generators").Items() {
		s.overriding = outer || i > 0
		overrides, err := s.generate(child)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			sets = overrides
			continue
		}
		// A comparison is far cheaper than a set of parameters.
		if err := s.count(len(sets) * len(overrides) / 100); err != nil {
			return nil, err
		}
		for j := range sets {
			for _, override := range overrides {
				if same, certain := sameKeys(generator.Get("mergeKeys"), sets[j], override); same && certain {
					sets[j] = values.Merge(sets[j], override)
				} else if same {
					sets[j] = mayOverride(sets[j], override)
				}
			}
		}
	}
	return sets, nil
}

// sameKeys reports whether two sets of parameters may have the same merge keys, and whether they must.
func sameKeys(keys, a, b *values.Value) (same, certain bool) {
	certain = true
	for _, key := range keys.Items() {
		x := parameter(a, key.Text())
		y := parameter(b, key.Text())
		if x.IsPlaceholder() || y.IsPlaceholder() {
			certain = false
		} else if !values.Equal(x, y) {
			return false, true
		}
	}
	return true, certain
}

// parameter returns an entry of a map, which is unknown if the map lacks it and may have other keys.
func parameter(parameters *values.Value, key string) *values.Value {
	if parameters.Get(key) == nil && helm.HasUnknownKeys(parameters) {
		return helm.Unknown(parameters.Pos(), key)
	}
	return parameters.Get(key)
}

// mayOverride makes unknown each parameter that an override would change.
func mayOverride(base, override *values.Value) *values.Value {
	for _, f := range override.Fields() {
		old := base.Get(f.Key)
		if old.IsPlaceholder() || values.Equal(old, f.Value) || strings.Contains(f.Key, "${") {
			continue
		}
		if old.Kind() == values.Map && f.Value.Kind() == values.Map {
			base = base.With([]string{f.Key}, mayOverride(old, f.Value))
		} else {
			base = base.With([]string{f.Key}, helm.Unknown(f.Value.Pos(), f.Key+", which differs by cluster"))
		}
	}
	return base
}

// mayMatch reports whether a label selector matches, or may once the unknown labels are known.
func mayMatch(selector, labels *values.Value) bool {
	for _, f := range selector.Get("matchLabels").Fields() {
		if label := parameter(labels, f.Key); !label.IsPlaceholder() && !f.Value.IsPlaceholder() && (label == nil || label.Text() != f.Value.Text()) {
			return false
		}
	}
	return !slices.ContainsFunc(selector.Get("matchExpressions").Items(), func(e *values.Value) bool {
		label := parameter(labels, e.Get("key").Text())
		options := listed(e.Get("values"))
		if label.IsPlaceholder() || e.Get("key").IsPlaceholder() || slices.ContainsFunc(options, (*values.Value).IsPlaceholder) {
			return false
		}
		in := label != nil && slices.ContainsFunc(options, func(option *values.Value) bool { return option.Text() == label.Text() })
		return !map[string]bool{"In": in, "NotIn": !in, "Exists": label != nil, "DoesNotExist": label == nil}[e.Get("operator").Text()]
	})
}
