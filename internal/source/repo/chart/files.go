package chart

import (
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/sandbox"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// methods returns those of Helm's .Files and .Values, for the chart that is being rendered.
func (b *build) methods(current **local) map[string]gotemplate.Function {
	withName := func(method func(c *local, name string) (*values.Value, error)) gotemplate.Function {
		return func(args ...*values.Value) (*values.Value, error) {
			if len(args) != 2 {
				return nil, errors.New("a method of .Files takes one name")
			}
			if args[1].IsPlaceholder() {
				return helm.Unknown(args[1].Pos(), "a file whose name is not known"), nil
			}
			return method(*current, args[1].Text())
		}
	}
	return map[string]gotemplate.Function{
		"Get": withName(b.file), "GetBytes": withName(b.file), "Lines": withName(b.lines), "Glob": withName(b.glob),
		"AsConfig": asConfig,
		"AsSecrets": func(args ...*values.Value) (*values.Value, error) {
			return helm.Unknown(args[0].Pos(), "encoded files"), nil
		},
		"AsMap": func(args ...*values.Value) (*values.Value, error) { return args[0], nil },
	}
}

func (b *build) file(c *local, name string) (*values.Value, error) {
	file, given := b.d.Path(filepath.Join(c.dir, filepath.FromSlash(name)))
	switch {
	case !filepath.IsLocal(name), !given && b.d.Covers(file), b.d.IsDir(file):
		return values.NewString(diag.Pos{}, ""), nil
	case !given:
		return helm.Unknown(diag.Pos{}, "a file that was not given"), nil
	}
	b.d.Take(file)
	text, err := b.d.Text(file)
	return values.FileText(file, text), err
}

func (b *build) lines(c *local, name string) (*values.Value, error) {
	text, err := b.file(c, name)
	if text.Text() == "" {
		return values.NewList(text.Pos()), err
	}
	return values.NewStrings(text.Pos(), strings.Split(strings.TrimSuffix(text.Text(), "\n"), "\n")), err
}

func (b *build) glob(c *local, pattern string) (*values.Value, error) {
	all := sandbox.Files{}
	for _, file := range b.d.Below(c.dir) {
		if name, _ := filepath.Rel(c.dir, file); !strings.HasPrefix(filepath.ToSlash(name), "templates/") {
			all[filepath.ToSlash(name)] = ""
		}
	}
	matches, err := all.Glob(pattern)
	if err != nil {
		return nil, err
	}
	var fields []values.Field
	for _, name := range slices.Sorted(maps.Keys(matches)) {
		text, err := b.file(c, name)
		if err != nil {
			return nil, err
		}
		fields = append(fields, values.F(name, text))
	}
	return values.NewMap(c.meta.Pos(), fields...), nil
}

func asConfig(args ...*values.Value) (*values.Value, error) {
	var fields []values.Field
	for _, f := range args[0].Fields() {
		fields = append(fields, values.F(path.Base(f.Key), f.Value))
	}
	return values.Embed(values.NewMap(args[0].Pos(), fields...)), nil
}
