package kustomize

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// library guards the schema, which the library keeps in a global.
var library sync.Mutex

// A tree is the file system of one run of the library. Its names are numbers, so none can be taken for a URL.
type tree struct {
	files     filesys.FileSystem
	names     int
	hasSchema bool
	err       error
}

// run builds a layer, less the steps that are skipped.
func run(root *layer) (objects []*values.Value, err error) {
	t := &tree{files: filesys.MakeFsInMemory()}
	dir := t.write(root)
	if t.err != nil {
		return nil, t.err
	}
	library.Lock()
	defer library.Unlock()
	if t.hasSchema {
		openapi.ResetOpenAPI()
		defer openapi.ResetOpenAPI()
	}
	defer func() {
		if recover() != nil {
			err = errors.New("it is malformed")
		}
	}()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(t.files, dir)
	if err != nil {
		return nil, err
	}
	for _, resource := range built.Resources() {
		text, err := resource.MarshalJSON()
		if err != nil {
			return nil, err
		}
		object, err := values.Parse(input.Document{Data: text, JSON: true})
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func (t *tree) newName() string {
	t.names++
	return strconv.Itoa(t.names)
}

// write writes a layer, and returns its directory.
func (t *tree) write(l *layer) string {
	dir := "/" + t.newName()
	entries := map[string][]*values.Value{}
	for _, s := range l.steps {
		if !s.skipped {
			entries[s.key] = append(entries[s.key], t.entry(s, dir))
		}
	}
	var at diag.Pos
	// The library refuses a kustomization without any key.
	fields := []values.Field{values.F("resources", values.NewList(at))}
	if l.isComponent {
		fields = append(fields, values.F("kind", values.NewString(at, types.ComponentKind)))
	}
	for key, list := range entries {
		v := values.NewList(at, list...)
		if key == "openapi" {
			t.hasSchema = true
			v = values.Nest([]string{"path"}, list[0])
		} else if slices.Contains([]string{"namespace", "namePrefix", "nameSuffix", "commonAnnotations"}, key) {
			v = list[0]
		}
		fields = append(fields, values.F(key, v))
	}
	t.writeFile(path.Join(dir, "kustomization.yaml"), values.NewMap(at, fields...))
	return dir
}

func (t *tree) entry(s *step, dir string) *values.Value {
	switch {
	case s.layer != nil:
		return values.NewString(s.pos, ".."+t.write(s.layer))
	case s.file != nil:
		name := t.newName() + ".yaml"
		t.writeFile(path.Join(dir, name), s.file)
		return values.NewString(s.pos, name)
	}
	return s.entry
}

func (t *tree) writeFile(name string, content *values.Value) {
	if err := t.files.WriteFile(name, content.YAML()); err != nil {
		t.err = fmt.Errorf("write %s in memory: %w", name, err)
	}
}
