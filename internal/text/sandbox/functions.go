package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"
)

// refused maps a reason to the functions that a template may not call for that reason. They
// fail only when called, so a branch that is not taken may still mention one.
var refused = map[string]string{
	"reads the environment": "env expandenv",
	"reads the network":     "getHostByName",
	"reads a cluster; to have ACM call it, escape its braces": "lookup",
	"depends on the clock or the time zone": `now ago date dateInZone date_in_zone dateModify date_modify
		mustDateModify must_date_modify htmlDate htmlDateInZone toDate mustToDate unixEpoch`,
	"gives another result each time": `randAlpha randAlphaNum randAscii randNumeric randBytes randInt shuffle uuidv4
		bcrypt htpasswd encryptAES genPrivateKey genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey
		genSignedCert genSignedCertWithKey`,
}

// pure returns the template functions that do not depend on a Run.
var pure = sync.OnceValue(func() template.FuncMap {
	functions := sprig.TxtFuncMap()
	maps.Copy(functions, template.FuncMap{
		// The functions that Helm adds to sprig.
		"toYaml": toYAML, "mustToYaml": toYAML, "required": required,
		"fromYaml": mapFrom(unmarshalYAML), "fromYamlArray": listFrom(unmarshalYAML),
		"fromJson": mapFrom(json.Unmarshal), "fromJsonArray": listFrom(json.Unmarshal),
		// The built-in functions of text/template that produce text are listed here so that they are metered.
		"print": fmt.Sprint, "println": fmt.Sprintln, "printf": printf,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
		// Sprig's versions of these differ from run to run, or from system to system.
		"keys": sortedKeys, "values": sortedValues, "dict": dict,
		"osBase": path.Base, "osClean": path.Clean, "osDir": path.Dir, "osExt": path.Ext, "osIsAbs": path.IsAbs,
	})
	for reason, names := range refused {
		for name := range strings.FieldsSeq(names) {
			functions[name] = func(...any) (string, error) { return "", errors.New("it " + reason) }
		}
	}
	return functions
})

// functionNames returns the name of every function that a template may mention, in the form that the parser takes.
var functionNames = sync.OnceValue(func() map[string]any {
	names := map[string]any{}
	for name := range pure() {
		names[name] = true
	}
	for name := range strings.FieldsSeq("include tpl and or not len index eq ne lt le gt ge") {
		names[name] = true
	}
	return names
})

func (r *Run) functions() template.FuncMap {
	functions := maps.Clone(pure())
	functions["include"] = r.include
	functions["tpl"] = r.tpl
	merge := r.inOrder(functions["mustMerge"].(merger))
	overwrite := r.inOrder(functions["mustMergeOverwrite"].(merger))
	maps.Copy(functions, template.FuncMap{"merge": merge, "mustMerge": merge, "mergeOverwrite": overwrite, "mustMergeOverwrite": overwrite})
	for name, function := range functions {
		functions[name] = r.metered(name, function)
	}
	functions[stepFunction] = func(nodes int) (string, error) { return "", r.spend(float64(nodes * stepCost)) }
	functions[weighFunction] = func(line int, value any) (any, error) {
		r.line = line
		return value, r.spendOnTree(value, 0)
	}
	return functions
}

func toYAML(value any) (string, error) {
	text, err := yaml.Marshal(value)
	return strings.TrimSuffix(string(text), "\n"), err
}

func unmarshalYAML(text []byte, target any) error { return yaml.Unmarshal(text, target) }

// mapFrom and listFrom return a parse error inside the result, as Helm does.
func mapFrom(unmarshal func([]byte, any) error) func(string) map[string]any {
	return func(text string) map[string]any {
		result := map[string]any{}
		if err := unmarshal([]byte(text), &result); err != nil {
			return map[string]any{"Error": err.Error()}
		}
		return result
	}
}

func listFrom(unmarshal func([]byte, any) error) func(string) []any {
	return func(text string) []any {
		result := []any{}
		if err := unmarshal([]byte(text), &result); err != nil {
			return []any{err.Error()}
		}
		return result
	}
}

func required(message string, value any) (any, error) {
	if value == nil || value == "" {
		return nil, errors.New(message)
	}
	return value, nil
}

func printf(format string, args ...any) (string, error) {
	hasPointer := containsPointer(reflect.ValueOf(args))
	if hasPointer || strings.Contains(format, "p") {
		for _, m := range verb.FindAllStringSubmatch(format, -1) {
			// fmt calls a pointer's String method only for the verbs that print text.
			printsText := strings.ContainsAny(m[2], "svq%") && !strings.Contains(m[1], "#")
			if m[2] == "p" || hasPointer && !printsText {
				return "", fmt.Errorf("%s may print an address, which differs from run to run", m[0])
			}
		}
	}
	return fmt.Sprintf(format, args...), nil
}

// containsPointer reports whether v contains a pointer, which only the function semver
// creates. v must have passed spendOnTree, which rejects a value that contains itself.
func containsPointer(v reflect.Value) bool {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		for _, item := range v.Seq2() {
			if containsPointer(item) {
				return true
			}
		}
	}
	return v.Kind() == reflect.Pointer
}

// dict is like sprig's, but refuses a key that is a map or a list. Such a key may contain itself, so it cannot be printed.
func dict(pairs ...any) (map[string]any, error) {
	result := make(map[string]any, len(pairs)/2)
	for pair := range slices.Chunk(pairs, 2) {
		switch key := pair[0].(type) {
		case nil, string, bool, int, int64, float64:
			result[fmt.Sprint(key)] = append(pair, "")[1]
		default:
			return nil, fmt.Errorf("a key is of type %T, where text is needed", key)
		}
	}
	return result, nil
}

func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, d := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(d))...)
	}
	return keys
}

func sortedValues(d map[string]any) []any {
	items := []any{}
	for _, key := range sortedKeys(d) {
		items = append(items, d[key])
	}
	return items
}
