package nvidia

import (
	"slices"
	"strings"
	"sync"
)

// PluginConfigKeys returns the keys of the device plugin's config file.
var PluginConfigKeys = sync.OnceValue(func() KeySet { return keySetOf(strings.Fields(readData("plugin-config.keys"))) })

// A KeySet maps each dotted path in a kind of document to the keys directly below it. The key "*" means that any key is allowed.
type KeySet map[string][]string

func keySetOf(paths []string) KeySet {
	set := KeySet{}
	for _, path := range paths {
		parent := ""
		for key := range strings.SplitSeq(path, ".") {
			if !slices.Contains(set[parent], key) {
				set[parent] = append(set[parent], key)
			}
			parent = strings.TrimPrefix(parent+"."+key, ".")
		}
	}
	return set
}

// Below returns the keys directly below a path.
func (k KeySet) Below(path []string) []string { return k[strings.Join(path, ".")] }

// Named returns the keys directly below a path, without "*".
func (k KeySet) Named(path []string) []string {
	return slices.DeleteFunc(slices.Clone(k.Below(path)), func(key string) bool { return key == "*" })
}

// Has reports whether a dotted path is read.
func (k KeySet) Has(path string) bool {
	parts := keys(path)
	for i, key := range parts {
		below := k.Below(parts[:i])
		if len(below) == 0 || slices.Contains(below, "*") {
			return true
		}
		if !slices.Contains(below, key) {
			return false
		}
	}
	return true
}

func keys(path string) []string { return strings.Split(path, ".") }
