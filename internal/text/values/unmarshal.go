package values

import (
	stdjson "encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Matching has the options that match JSON keys to struct fields case-insensitively, as encoding/json does.
var Matching = json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsonv1.MatchCaseSensitiveDelimiter(true))

// Into decodes v into target as JSON, which is how Kubernetes' types are read. An error gives the position of the bad value.
func (v *Value) Into(target any) error {
	err := json.Unmarshal(v.appendJSON(nil), target, Matching, jsontext.AllowDuplicateNames(true))
	if err == nil {
		return nil
	}
	problem, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return &diag.InputError{Pos: v.Pos(), Err: err}
	}
	path, pos, found := v.follow(slices.Collect(problem.JSONPointer.Tokens()))
	if path == "" {
		path = "this"
	}
	if isWrongType(problem.Err) {
		return diag.Errorf(pos, "%s has a value of the wrong type (%s)", path, found.describe())
	}
	return diag.Errorf(pos, "%s: %w", path, problem.Err)
}

// isWrongType is false where a type's own UnmarshalJSON gave a reason that is worth showing.
func isWrongType(cause error) bool {
	_, mismatch := errors.AsType[*stdjson.UnmarshalTypeError](cause)
	return cause == nil || mismatch || errors.Is(cause, strconv.ErrSyntax) || errors.Is(cause, strconv.ErrRange)
}

// follow follows the steps of a JSON pointer. It returns them as a dotted path, with the value that they lead to and its position.
func (v *Value) follow(steps []string) (path string, pos diag.Pos, found *Value) {
	pos = v.Pos()
	for _, step := range steps {
		if i, err := strconv.Atoi(step); err == nil && v.Kind() == List {
			path += "[" + step + "]"
			v = v.items[i]
			pos = v.Pos()
		} else {
			path += "." + step
			pos = v.Locate(step)
			v = v.Get(step)
		}
	}
	return strings.TrimPrefix(path, "."), pos, v
}

// describe names the JSON type of v.
func (v *Value) describe() string {
	return [...]string{"null", "null", "bool", "number", "string", "array", "object"}[v.Kind()]
}
