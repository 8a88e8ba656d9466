package fleet

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// setPos is the position of a value that comes from the command line.
var setPos = diag.Pos{File: "--set"}

// topKeys are the top-level keys of a layer that gpufleet reads: "gpu", and those of the ACM elements.
var topKeys = []string{"gpu", "stack", "global", "policyNamespace", "placement", "selector", "install"}

// withSets appends a layer for each assignment in the arguments, which have the syntax of Helm's --set.
func withSets(layers []*values.Value, arguments []string) ([]*values.Value, error) {
	for _, argument := range arguments {
		assignments := splitAssignments(argument)
		for i, assignment := range assignments {
			layer, err := setLayer(cascade(layers), assignment)
			if err != nil && i > 0 && mayContinueCredential(assignments[i-1], assignment) {
				path, _, _ := strings.Cut(assignments[i-1], "=")
				return nil, diag.Errorf(setPos, "what follows the comma after the value of %s is not a valid KEY=VALUE; write a comma in a value as \\,", path)
			}
			if err != nil {
				return nil, err
			}
			layers = append(layers, layer)
			secret.Learn(cascade(layers))
		}
	}
	return layers, nil
}

// mayContinueCredential reports whether an error that quotes next could show the rest of a password with a comma in it.
func mayContinueCredential(assignment, next string) bool {
	joined := assignment + `\,` + next
	return hasCredential(assignment) || hasCredential(joined)
}

// hasCredential reports whether an assignment's value is a credential. That includes the value
// of a variable whose name is in another assignment or in a layer, once withSets has seen them.
func hasCredential(assignment string) bool {
	alone, _ := setLayer(nil, "gpu."+assignment)
	return secret.HideTree(alone) != alone
}

// WithoutCredentials returns an argument of --set with secret.Removed in place of each value that has a
// credential. If a user copies the command, it is then refused and does not install a wrong password.
func WithoutCredentials(argument string) string {
	assignments := splitAssignments(argument)
	for i, assignment := range assignments {
		if hasCredential(assignment) {
			path, _, _ := strings.Cut(assignment, "=")
			assignments[i] = path + "=" + secret.Removed
		}
	}
	return strings.Join(assignments, ",")
}

// splitAssignments splits at each comma that is neither escaped nor in a list.
func splitAssignments(argument string) []string {
	var parts []string
	start := 0
	inList := false
	for i := 0; i < len(argument); i++ {
		switch c := argument[i]; {
		case c == '\\':
			i++
		case c == '{' && i > 0 && argument[i-1] == '=', c == '}':
			inList = c == '{'
		case c == ',' && !inList:
			parts = append(parts, argument[start:i])
			start = i + 1
		}
	}
	return slices.DeleteFunc(append(parts, argument[start:]), func(part string) bool { return part == "" })
}

// setLayer returns a layer that contains only what the assignment changes in merged. A list
// in a layer replaces the weaker one, so an assignment to a list item yields the whole list.
func setLayer(merged *values.Value, assignment string) (*values.Value, error) {
	path, text, found := strings.Cut(assignment, "=")
	isList := strings.HasPrefix(text, "{")
	switch {
	case !found:
		return nil, diag.Errorf(setPos, "%q has no value; write KEY=VALUE, and a comma in a value as \\,", assignment)
	case isList && !strings.HasSuffix(text, "}"):
		return nil, diag.Errorf(setPos, "the list for %q must end with }", path)
	case !isList:
		text = unescape(text)
	}
	alone, err := values.NewMap(setPos).Set(setPos, path, text, false)
	if err != nil {
		return nil, err
	}
	// An unknown top-level key would be treated as another tool's, and silently do nothing.
	if top := alone.Keys()[0]; !slices.Contains(topKeys, top) && merged.Get(top) == nil {
		return nil, diag.Errorf(setPos, "the fleet has no key %s; its own are under gpu, and a chart's under gpu.components.<name>.values", top)
	}
	assigned, err := merged.Set(setPos, path, text, false)
	for keys, leaf := range leaves(alone) {
		if leaf.Kind() == values.List {
			alone = alone.With(keys, assigned.Get(keys...))
		}
	}
	return alone, err
}

func unescape(text string) string {
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}
