package helmfile

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// stateValues are what templates see, from the weakest to the strongest.
type stateValues struct {
	defaults, environment, overrides *values.Value
}

func (v stateValues) visible() *values.Value {
	return mergeValues(v.defaults, withoutShadowing(v.defaults, mergeValues(v.environment, v.overrides)))
}

// withoutShadowing drops the nulls of over that would hide a value of under, which they do not between these layers.
func withoutShadowing(under, over *values.Value) *values.Value {
	if under.Kind() != values.Map || over.Kind() != values.Map {
		return over
	}
	var fields []values.Field
	for _, f := range over.Fields() {
		if f.Value.IsSet() || under.Get(f.Key) == nil {
			f.Value = withoutShadowing(under.Get(f.Key), f.Value)
			fields = append(fields, f)
		}
	}
	return values.NewMap(over.Pos(), fields...)
}

// unseen returns state values that may have any key.
func unseen(pos diag.Pos, what string) *values.Value {
	return gotemplate.Open(values.NewMap(pos), what)
}

// unknownEntry returns what stands for the keys that a map may have and does not show, or nil.
func unknownEntry(tree *values.Value) *values.Value {
	if tree.IsPlaceholder() {
		return tree
	}
	for _, f := range tree.Fields() {
		if strings.Contains(f.Key, "${") {
			return values.NewString(f.Pos, f.Key)
		}
	}
	return nil
}

// mergeValues merges state values. What an unseen layer may add to or override stays unknown, at any depth.
func mergeValues(under, over *values.Value) *values.Value {
	if over.Kind() != values.Map || under == nil {
		return cmp.Or(over, under)
	}
	unknownUnder := unknownEntry(under)
	unknownOver := unknownEntry(over)
	var fields []values.Field
	for _, f := range under.Fields() {
		if over.Get(f.Key) == nil {
			f.Value = cmp.Or(unknownOver, f.Value)
			fields = append(fields, f)
		}
	}
	for _, f := range over.Fields() {
		f.Value = mergeValues(cmp.Or(under.Get(f.Key), unknownUnder), f.Value)
		fields = append(fields, f)
	}
	if under.IsPlaceholder() && unknownOver == nil {
		fields = append(fields, values.F(helm.UnknownText("other keys"), under))
	}
	return values.NewMap(over.Pos(), fields...)
}

// addValues adds the values that a part gives to a state. Their templates see those of the state before it.
func (r *run) addValues(s *state, before state) {
	before.spec = s.spec
	s.defaults = mergeValues(s.defaults, r.valuesOf(&before, s.spec.Get("values"), nil))
	environments := s.spec.Get("environments")
	own := cmp.Or(environments.Get(r.environment), unknownEntry(environments))
	if own.IsPlaceholder() || r.environment == anyEnvironment && own == nil && environments != nil {
		s.environment = mergeValues(s.environment, unseen(environments.Pos(), "a value of the environment"))
		return
	}
	added := r.valuesOf(&before, own.Get("values"), own)
	handler := cmp.Or(own.Get("missingFileHandler"), s.spec.Get("missingFileHandler"))
	for _, name := range itemsOf(own.Get("secrets")) {
		paths, isAbsent := r.resolve(s.dir, name)
		if len(paths) > 0 || !isAbsent || !isOptional(handler) {
			added = mergeValues(added, cmp.Or(r.secret(paths), unseen(name.Pos(), "a secret of the environment")))
		}
	}
	s.environment = mergeValues(s.environment, added)
}

// valuesOf merges a list of state values, which may be that of an environment.
func (r *run) valuesOf(s *state, list, environment *values.Value) *values.Value {
	var merged *values.Value
	firstWins := environment.Get("mergeStrategy").Text() == "fallback"
	add := func(layer *values.Value) {
		if firstWins {
			merged = mergeValues(layer, withoutShadowing(layer, merged))
		} else {
			merged = mergeValues(merged, layer)
		}
	}
	for _, entry := range itemsOf(list) {
		if !r.spend(entry.Pos(), 1) {
			break
		}
		if entry.Kind() == values.Map {
			add(withoutReferences(entry))
			continue
		}
		r.discover(s.dir, entry)
		paths, isAbsent := r.resolve(s.dir, entry)
		if len(paths) == 0 && (!isAbsent || !isOptional(environment.Get("missingFileHandler"))) {
			add(unseen(entry.Pos(), "a state value of a file that was not given"))
		}
		for _, path := range paths {
			seen := *s
			if firstWins {
				seen.defaults = mergeValues(merged, s.defaults)
			}
			tree, err := r.valuesFile(path, r.data(&seen))
			if err != nil || tree.IsSet() && tree.Kind() != values.Map || filepath.Ext(path) == ".hcl" {
				tree = unseen(entry.Pos(), "a state value of "+filepath.Base(path))
			}
			if r.d.Mentions(path) && isProven(path, err) {
				r.fail(err)
			}
			add(tree)
		}
	}
	return merged
}

// isProven reports whether a file of values fails whatever flags helmfile is given.
func isProven(path string, err error) bool {
	return gotemplate.IsLimit(err) || !slices.Contains([]string{".gotmpl", ".hcl"}, filepath.Ext(path))
}

// isOptional reports whether a missingFileHandler lets a file be absent.
func isOptional(handler *values.Value) bool {
	return slices.Contains([]string{"Warn", "Info", "Debug"}, handler.Text())
}

// secret returns the content of a file of SOPS, whose keys are readable and whose values are placeholders, or nil for any other.
func (r *run) secret(paths []string) *values.Value {
	r.d.Take(paths...)
	if len(paths) != 1 {
		return nil
	}
	documents, _ := r.d.Documents(paths[0]) // Encrypted in any other way, it does not parse.
	if len(documents) != 1 || documents[0].Get("sops") == nil {
		return nil
	}
	return documents[0].Without("sops")
}

// discover finds the environments of a helmfile that takes any for which it has a file.
func (r *run) discover(dir string, name *values.Value) {
	prefix, suffix, found := strings.Cut(filepath.Join(dir, name.Text()), anyEnvironment)
	if !found {
		return
	}
	above, start := filepath.Split(prefix)
	end, _, _ := strings.Cut(suffix, string(filepath.Separator))
	for _, path := range r.d.List(filepath.Clean(above)) {
		rest, starts := strings.CutPrefix(filepath.Base(path), start)
		environment, ends := strings.CutSuffix(rest, end)
		pattern := values.NewString(name.Pos(), strings.ReplaceAll(name.Text(), anyEnvironment, environment))
		if paths, _ := r.resolve(dir, pattern); starts && ends && len(paths) > 0 {
			r.found = append(r.found, environment)
		}
	}
}

// resolve returns what a path or a pattern names. isAbsent is set if it is known that there is no such file.
func (r *renderer) resolve(dir string, name *values.Value) (paths []string, isAbsent bool) {
	text := filepath.FromSlash(name.Text())
	if name.IsPlaceholder() || isRemote(name.Text()) || filepath.IsAbs(text) || text == "" {
		return nil, false
	}
	return r.d.Glob(dir, text)
}

func isRemote(name string) bool { return strings.Contains(name, "::") || strings.Contains(name, "://") }

var credentials = regexp.MustCompile(`(://)[^/@]*@|\?.*`)

// withoutCredentials returns a URL without its user and its query, where a key may be.
func withoutCredentials(url string) string { return credentials.ReplaceAllString(url, "$1") }
