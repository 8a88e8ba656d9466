package kustomize

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A generatorKind is a key of a kustomization, the plugin of the same effect, the kind that they make, and its field for text.
type generatorKind struct{ key, plugin, kind, field string }

var generatorKinds = []generatorKind{
	{"configMapGenerator", "ConfigMapGenerator", site.KindConfigMap, "data"},
	{"secretGenerator", "SecretGenerator", "Secret", "stringData"},
}

func (c *cursor) generate(k *values.Value) {
	for _, g := range generatorKinds {
		for _, entry := range k.Get(g.key).Items() {
			c.generator(g, entry, k.Get("generatorOptions"))
		}
	}
	for _, entry := range k.Get("helmCharts").Items() {
		c.chart(entry, k.Get("helmGlobals"))
	}
	for _, entry := range k.Get("helmChartInflationGenerator").Items() {
		c.chart(withNewKeys(entry), entry)
	}
	for _, config := range c.plugins(k.Get("generators"), c.unseenResource) {
		i := slices.IndexFunc(generatorKinds, func(g generatorKind) bool { return g.plugin == builtin(config) })
		switch {
		case i >= 0:
			c.generator(generatorKinds[i], values.Merge(config.Get("metadata"), config), nil)
		case builtin(config) == "HelmChartInflationGenerator":
			c.chart(config, config)
		default:
			c.unseen = cmp.Or(c.unseen, diag.Notef(config.Pos(), "%v", notRun(config)))
		}
	}
}

// A learntKey is a generator whose files were searched for credentials. That is slow, and many builds may share it.
type learntKey struct{ entry *values.Value }

// generator plans a ConfigMap or a Secret. The library gets its files as literals.
func (c *cursor) generator(g generatorKind, entry, shared *values.Value) {
	ref := repo.Ref{Kind: g.kind, Name: entry.Get("name").Text()}
	if !c.relevant && !c.isWanted(ref) {
		return
	}
	data := c.data(entry)
	metadata := pick(entry, "name", "namespace")
	source := values.NewMap(entry.Pos(), values.F("kind", values.NewString(entry.Pos(), g.kind)), values.F("metadata", metadata), values.F(g.field, data))
	repo.Memo(c.repo, learntKey{entry}, func() bool {
		secret.Learn(source)
		return true
	})
	behavior := entry.Get("behavior").Text()
	changes := behavior == "merge" || behavior == "replace"
	if changes && !c.reaches(ref, true) && !c.aimsAtNothing(ref, source, entry.Pos()) {
		return
	}
	var literals []string
	for _, f := range data.Fields() {
		literals = append(literals, f.Key+`="`+f.Value.Text()+`"`)
	}
	options := values.Merge(shared, entry.Get("options"))
	if disabled, _ := shared.Get("disableNameSuffixHash").Bool(); disabled {
		options = values.Merge(options, pick(shared, "disableNameSuffixHash"))
	}
	_, concerns := chartOf(ref, source)
	s := c.add(&step{pos: entry.Pos(), key: g.key, ref: ref, source: source, concerns: concerns || changes && c.namesMentioned(ref)})
	s.entry = pick(entry, "name", "namespace", "behavior", "type").With([]string{"options"}, options)
	s.entry = s.mark(s.entry, "options").With([]string{"literals"}, values.NewStrings(s.pos, literals))
	c.objects = append(c.objects, s)
}

// pick returns a map with only those keys.
func pick(v *values.Value, keys ...string) *values.Value {
	var fields []values.Field
	for _, key := range keys {
		fields = append(fields, v.Field(key))
	}
	return values.NewMap(v.Pos(), fields...)
}

// data returns the entries of a generator, as api/kv/kv.go reads them.
func (c *cursor) data(entry *values.Value) *values.Value {
	var fields []values.Field
	envs := entry.Get("envs").Items()
	if env := entry.Get("env"); env.IsSet() {
		envs = append(slices.Clip(envs), env)
	}
	for _, file := range envs {
		fields = append(fields, c.variables(file)...)
	}
	for _, literal := range entry.Get("literals").Items() {
		key, text, _ := strings.Cut(literal.Text(), "=")
		if len(text) > 1 && text[0] == text[len(text)-1] && strings.ContainsAny(text[:1], `"'`) {
			text = text[1 : len(text)-1]
		}
		fields = append(fields, values.F(key, values.NewString(literal.Pos(), text)))
	}
	for _, file := range entry.Get("files").Items() {
		key, name, keyed := strings.Cut(file.Text(), "=")
		if !keyed {
			name = key
			key = path.Base(name)
		}
		fields = append(fields, values.Field{Key: key, Pos: file.Pos(), Value: c.content(name, file.Pos())})
	}
	return values.NewMap(entry.Pos(), fields...)
}

// text takes in a file of any format.
func (c *cursor) text(name string) (path string, text []byte, err error) {
	path, err = c.locate(name)
	if err != nil {
		return "", nil, err
	}
	c.taken = append(c.taken, path)
	text, err = c.repo.Text(path)
	return path, text, err
}

// content returns the text of a file, whose Document has the file's lines.
func (c *cursor) content(name string, named diag.Pos) *values.Value {
	path, text, err := c.text(name)
	if err != nil {
		return helm.Unknown(named, secret.Mask(name))
	}
	return values.FileText(path, text)
}

func (c *cursor) variables(file *values.Value) []values.Field {
	path, text, err := c.text(file.Text())
	if err != nil {
		return []values.Field{values.F(helm.UnknownText("other keys"), helm.Unknown(file.Pos(), secret.Mask(file.Text())))}
	}
	var fields []values.Field
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimLeftFunc(strings.TrimSuffix(line, "\r"), unicode.IsSpace)
		if key, value, _ := strings.Cut(line, "="); key != "" && key[0] != '#' {
			fields = append(fields, values.F(key, values.NewString(diag.Pos{File: path, Line: i + 1, Column: len(key) + 2}, value)))
		}
	}
	return fields
}
