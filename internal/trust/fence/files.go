package fence

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/output"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Read returns the manifests in files, in directories, and with "-" on stdin.
func Read(paths []string, stdin io.Reader) ([]*values.Value, error) {
	var objects []*values.Value
	for _, path := range paths {
		found, err := manifestsAt(path, stdin)
		if err != nil {
			return nil, err
		}
		// A failed command earlier in a pipeline gives empty input, and the policies would then deny its chart's objects.
		if len(found) == 0 {
			return nil, fmt.Errorf("%q contains no manifests", path)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func manifestsAt(path string, stdin io.Reader) (objects []*values.Value, err error) {
	if path == "-" {
		return Parse(loader.StdinName, stdin)
	}
	files := []string{path}
	if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		files, _, err = input.Walk(path)
		if err != nil {
			return nil, err
		}
	}
	for _, file := range files {
		data, err := input.ReadFile(file)
		if err != nil {
			return nil, err
		}
		found, err := Parse(file, bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// Parse returns the objects in a stream of manifests.
func Parse(name string, r io.Reader) (objects []*values.Value, err error) {
	err = loader.EachTree(name, r, func(tree *values.Value, _ bool) error {
		switch {
		case strings.HasSuffix(tree.Get("kind").Text(), "List") && tree.Get("items") != nil:
			objects = append(objects, tree.Get("items").Items()...)
		// gpufleet's own documents, which render puts beside its manifests, never reach a cluster.
		case tree.IsSet() && !strings.HasPrefix(tree.Get("apiVersion").Text(), "gpufleet.dev/"):
			objects = append(objects, tree)
		}
		return nil
	})
	if errors.Is(err, input.ErrEmpty) {
		return nil, nil // A folder may have an empty file. Read refuses a path that has nothing else.
	}
	return objects, err
}

// Write writes a fence's two files to dir, and returns their paths. It overwrites only files of an earlier fence.
func Write(dir string, f *Fence) (policies, grants string, err error) {
	policies = filepath.Join(dir, "1-policies.yaml")
	grants = filepath.Join(dir, "2-grants.yaml")
	kind := output.Kind{Name: "a file of chart fence", Is: func(content []byte) bool { return bytes.HasPrefix(content, []byte(Mark)) }}
	if err := errors.Join(kind.MayWrite(policies), kind.MayWrite(grants)); err != nil {
		return "", "", err
	}
	change := output.Change{
		Folders: []string{dir},
		Write:   []output.File{{Path: policies, Data: f.Policies, Mode: 0o666}, {Path: grants, Data: f.Grants, Mode: 0o666}},
	}
	return policies, grants, change.Apply()
}
