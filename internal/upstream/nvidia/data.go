package nvidia

import (
	"embed"
	"slices"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// In data, NAME.yaml has the defaults of a chart, and NAME.keys lists its key paths, one per line. A
// path that ends in ".*" accepts any keys. The tests compare both files with NVIDIA's own.
//
//go:embed data
var data embed.FS

func readData(name string) string {
	content, err := data.ReadFile("data/" + name)
	if err != nil {
		panic(err) // The file is part of the program.
	}
	return string(content)
}

// chartData is the data that several releases of one chart can share. It is parsed on first use.
type chartData struct {
	// Defaults returns the chart's values for the settings that gpufleet reads.
	Defaults func() *values.Value
	// Keys returns all the keys that the chart reads.
	Keys func() KeySet
}

func dataOf(name string) chartData {
	return chartData{Defaults: defaultsOf(name), Keys: keysOf(name)}
}

func defaultsOf(name string) func() *values.Value {
	return sync.OnceValue(func() *values.Value { return values.MustParse(readData(name + ".yaml")) })
}

// PluginConfigKeys returns the keys of the device plugin's config file.
var PluginConfigKeys = keysOf("plugin-config")

// A KeySet maps each dotted path in a kind of document to the keys directly below it. The key "*" means that any key is allowed.
type KeySet map[string][]string

func keysOf(name string) func() KeySet {
	return sync.OnceValue(func() KeySet {
		set := KeySet{}
		for path := range strings.FieldsSeq(readData(name + ".keys")) {
			parent := ""
			for key := range strings.SplitSeq(path, ".") {
				if !slices.Contains(set[parent], key) {
					set[parent] = append(set[parent], key)
				}
				parent = strings.TrimPrefix(parent+"."+key, ".")
			}
		}
		return set
	})
}

// Below returns the keys directly below a path.
func (k KeySet) Below(path []string) []string { return k[strings.Join(path, ".")] }

// Named returns the keys directly below a path, without "*".
func (k KeySet) Named(path []string) []string {
	return slices.DeleteFunc(slices.Clone(k.Below(path)), func(key string) bool { return key == "*" })
}
