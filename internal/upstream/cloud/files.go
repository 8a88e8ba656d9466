package cloud

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

const maxCloudFile = 1 << 20

// errNoList is the error of an output that lacks its list, from a Provider with ifEmpty.
var errNoList = errors.New(`expected a "data" array, and there is none`)

// Files maps a Provider's Flag to the file that has the output of its Command.
type Files map[string]string

// Paths returns the paths of the files, in the order of Providers.
func (f Files) Paths() []string {
	var paths []string
	for _, p := range Providers {
		if f[p.Flag] != "" {
			paths = append(paths, f[p.Flag])
		}
	}
	return paths
}

// Read reads each file once, and returns a subtype for each. If any file is bad, it returns only the error.
func (f Files) Read(ctx context.Context) (snapshot.Measurements, error) {
	var m snapshot.Measurements
	for _, p := range Providers {
		path := f[p.Flag]
		if path == "" {
			continue
		}
		subtype, err := p.read(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", p.Flag, err)
		}
		m = m.With(snapshot.K8s(subtype))
	}
	return m, nil
}

func (p Provider) read(ctx context.Context, path string) (snapshot.Subtype, error) {
	content, err := input.ReadRegular(ctx, path, maxCloudFile)
	if err != nil {
		return snapshot.Subtype{}, err
	}
	data, err := p.measure(path, content)
	if err != nil {
		return snapshot.Subtype{}, err
	}
	return snapshot.Subtype{Name: p.Flag, Data: data, Items: p.groupItems(path, content)}, nil
}

func (p Provider) measure(path string, content []byte) (snapshot.Data, error) {
	pos := diag.Pos{File: path}
	if len(bytes.TrimSpace(content)) == 0 {
		return nil, diag.Errorf(pos, "the file is empty; %s", cmp.Or(p.ifEmpty, "write it with: "+p.Command))
	}
	data, err := p.parse(content)
	if err == nil {
		return data, nil
	}
	if errors.Is(err, errNoList) {
		return nil, diag.Errorf(pos, "%w; %s", err, p.ifEmpty)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		pos.Line = 1 + bytes.Count(content[:max(syntax.Offset-1, 0)], []byte{'\n'})
		err = fmt.Errorf("invalid JSON: %w", err)
		if why := input.ExplainJSONLine(diag.Pos{File: path, Line: 1}, content, pos.Line); why != nil {
			return nil, why
		}
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("unexpected %s", strings.TrimSuffix(mismatch.Value+" for "+mismatch.Field, " for "))
	}
	return nil, diag.Errorf(pos, "%w; write the file with: %s", err, p.Command)
}

// decodePools reads a JSON array of node pools, of which at least one has the given key.
// Null and another command's array are refused, since they would read as "no GPU pools".
func decodePools[T any](content []byte, key string) ([]T, error) {
	var objects []map[string]json.RawMessage
	err := json.Unmarshal(content, &objects)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		return nil, err
	}
	isNull := func(object map[string]json.RawMessage) bool { return object == nil }
	if err != nil || objects == nil || slices.ContainsFunc(objects, isNull) {
		return nil, errors.New("expected a JSON array of node pools")
	}
	hasKey := func(object map[string]json.RawMessage) bool { return object[key] != nil }
	if len(objects) > 0 && !slices.ContainsFunc(objects, hasKey) {
		return nil, fmt.Errorf("expected node pools, and none has the key %s", key)
	}
	var pools []T
	err = json.Unmarshal(content, &pools)
	return pools, err
}

// asArray wraps a JSON object in an array, and leaves any other value as it is.
func asArray(value []byte) []byte {
	if value[0] != '{' {
		return value
	}
	return slices.Concat([]byte("["), value, []byte("]"))
}

// FlagFor returns the flag of the provider whose list of GPU pools the file is, or "".
func FlagFor(ctx context.Context, path string) string {
	for _, p := range Providers {
		if subtype, err := p.read(ctx, path); err == nil && len(readByPool(subtype.Data, KeyPools)) > 0 {
			return p.Flag
		}
	}
	return ""
}
