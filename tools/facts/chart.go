package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// files are a chart's files, by their path below its directory. Its subcharts are unpacked below charts/.
type files map[string][]byte

func unpack(archive []byte) (files, error) {
	stream, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	found := files{}
	for r := tar.NewReader(stream); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err != nil {
			return nil, err
		}
		_, path, _ := strings.Cut(header.Name, "/")
		found[path], err = io.ReadAll(r)
		if err != nil {
			return nil, err
		}
	}
}

func (f files) below(dir string) files {
	found := files{}
	for path, content := range f {
		if rest, ok := strings.CutPrefix(path, dir+"/"); ok {
			found[rest] = content
		}
	}
	return found
}

func (f files) yaml(path string) (*values.Value, error) {
	return values.ParseLayers(diag.Pos{File: path, Line: 1}, f[path])
}

func chartFacts(path string) ([]fact, error) {
	archive, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	chart, err := unpack(archive)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	facts, err := chart.facts()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return facts, nil
}

func (f files) facts() ([]fact, error) {
	defaults, err := f.yaml("values.yaml")
	if err != nil {
		return nil, err
	}
	fields, err := f.policyFields()
	if err != nil {
		return nil, err
	}
	keys, err := f.keys(fields)
	if err != nil {
		return nil, err
	}
	facts := defaultFacts("", defaults)
	for _, key := range withoutCovered(keys) {
		facts = append(facts, fact{kind: nvidia.FactKey, name: key})
	}
	for _, field := range fields {
		facts = append(facts, fact{kind: nvidia.FactField, name: field})
	}
	return facts, nil
}

// defaultFacts returns the defaults that are not empty. A map whose keys have dots is one fact.
func defaultFacts(path string, v *values.Value) []fact {
	hasDot := func(key string) bool { return strings.Contains(key, ".") }
	if v.Kind() == values.Map && !slices.ContainsFunc(v.Keys(), hasDot) {
		var facts []fact
		for _, f := range v.Fields() {
			facts = append(facts, defaultFacts(join(path, f.Key), f.Value)...)
		}
		return facts
	}
	if v.Text() == "" && len(v.Items())+len(v.Fields()) == 0 {
		return nil
	}
	text, _ := v.MarshalJSON() // A parsed tree always encodes.
	return []fact{{kind: nvidia.FactDefault, name: path, value: string(text)}}
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

// keys returns the paths that the chart's values list or its templates read, and those of its subcharts.
func (f files) keys(fields []string) ([]string, error) {
	defaults, err := f.yaml("values.yaml")
	if err != nil {
		return nil, err
	}
	keys := slices.Concat([]string{"global.*"}, valuePaths("", defaults), f.templateKeys(fields))
	description, err := f.yaml("Chart.yaml")
	if err != nil {
		return nil, err
	}
	for _, dependency := range description.Get("dependencies").Items() {
		name := dependency.Get("name").Text()
		below, err := f.below("charts/" + name).keys(nil)
		if err != nil {
			return nil, err
		}
		for _, key := range below {
			keys = append(keys, join(cmp.Or(dependency.Get("alias").Text(), name), key))
		}
		keys = append(keys, strings.Split(dependency.Get("condition").Text(), ",")...)
	}
	return keys, nil
}

func valuePaths(path string, v *values.Value) []string {
	if len(v.Fields()) == 0 {
		return []string{path}
	}
	var paths []string
	for _, f := range v.Fields() {
		paths = append(paths, valuePaths(join(path, f.Key), f.Value)...)
	}
	return paths
}

var (
	action    = regexp.MustCompile(`(?s){{.*?}}`)
	reference = regexp.MustCompile(`\.Values\)?((?:\)?\.\w+)+)(?: "(\w+)")?`)
	onlyTests = regexp.MustCompile(`^{{-?\s*(else )?if `)
)

// templateKeys returns the paths that the templates name. A template that passes on a whole
// map reads any key in it, or, where the map goes into the ClusterPolicy, the fields that it has there.
func (f files) templateKeys(fields []string) []string {
	var keys []string
	for _, template := range slices.Sorted(maps.Keys(f.below("templates"))) {
		for _, a := range action.FindAllString(string(f["templates/"+template]), -1) {
			for _, match := range reference.FindAllStringSubmatch(a, -1) {
				path := strings.ReplaceAll(match[1], ")", "")[1:]
				inPolicy := slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return !strings.HasPrefix(field, path+".") })
				switch {
				case match[2] != "" && strings.Contains(a, "hasKey"):
					keys = append(keys, join(path, match[2]))
				case onlyTests.MatchString(a):
					keys = append(keys, path)
				case len(inPolicy) > 0:
					keys = append(keys, inPolicy...)
				default:
					keys = append(keys, path+".*")
				}
			}
		}
	}
	return keys
}

// withoutCovered returns the fewest paths that accept the same keys. A path with nothing below it accepts any content.
func withoutCovered(keys []string) []string {
	var kept []string
	for _, key := range keys {
		path, open := strings.CutSuffix(key, ".*")
		covered := slices.ContainsFunc(keys, func(other string) bool {
			parent, otherIsOpen := strings.CutSuffix(other, ".*")
			return otherIsOpen && strings.HasPrefix(path, parent+".") || !open && strings.HasPrefix(other, path+".")
		})
		if !covered && path != "" {
			kept = append(kept, path)
		}
	}
	return kept
}

// policyFields returns the paths in the spec of a ClusterPolicy, if the chart has that CRD.
func (f files) policyFields() ([]string, error) {
	for path := range f {
		if strings.HasPrefix(path, "crds/nvidia.com_clusterpolicies") {
			crd, err := f.yaml(path)
			if err != nil {
				return nil, err
			}
			return schemaPaths("", crd.At("spec.versions").Items()[0].At("schema.openAPIV3Schema.properties.spec")), nil
		}
	}
	return nil, nil
}

// kubernetesTypes are the fields whose content is one of Kubernetes' own types, which gpufleet does not check key by key.
var kubernetesTypes = []string{"podSecurityContext", "resources", "startupProbe", "livenessProbe", "readinessProbe", "serviceMonitor"}

func schemaPaths(path string, schema *values.Value) []string {
	last := path[strings.LastIndex(path, ".")+1:]
	if schema.Get("properties") == nil || slices.Contains(kubernetesTypes, last) {
		return []string{path}
	}
	var paths []string
	for _, f := range schema.Get("properties").Fields() {
		paths = append(paths, schemaPaths(join(path, f.Key), f.Value)...)
	}
	return paths
}
