// Package secret finds credentials in trees and in text, so that import leaves them out,
// render refuses to run while they are missing, and no output shows them.
package secret

import (
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Removed replaces a value that gpufleet left out. Package values treats it as a placeholder.
const Removed = "<removed by gpufleet>"

// Masked replaces a credential in output. It needs no escaping in any format.
const Masked = "REDACTED"

// reference is the prefix of a value that names a key of a Kubernetes Secret.
const reference = values.SecretScheme

// A Step is a key of a map, or an index of a list.
type Step struct {
	Key string
	// Index is valid only if InList is set.
	Index  int
	InList bool
}

// A Path leads from the root of a tree to a value.
type Path []Step

var escapeKey = strings.NewReplacer(`\`, `\\`, ".", `\.`, ",", `\,`, "=", `\=`, "[", `\[`)

// String returns the path as Helm's --set takes it.
func (p Path) String() string {
	var text strings.Builder
	for i, step := range p {
		if step.InList {
			text.WriteString("[" + strconv.Itoa(step.Index) + "]")
			continue
		}
		if i > 0 {
			text.WriteByte('.')
		}
		text.WriteString(escapeKey.Replace(step.Key))
	}
	return text.String()
}

// Found is a scalar that contains a credential, or from which one was removed.
type Found struct {
	Path Path
	Pos  diag.Pos
	// Name is the variable's name for an entry of env, and otherwise the nearest key.
	Name string
	// text is the scalar, and credentials are the parts of it that must not be shown.
	text        string
	credentials []string
}

// Text returns the whole value that contains the credential. It is a method so that no encoder writes it by accident.
func (f Found) Text() string { return f.text }

// Remove returns tree with Removed in place of each scalar that has a credential in it.
func Remove(tree *values.Value) (clean *values.Value, found []Found) {
	w := walker{find: credentialsOf}
	clean = w.walk(tree, place{})
	return clean, w.found
}

// Missing returns the scalars that are Removed, or contain it.
func Missing(tree *values.Value) []Found {
	w := walker{find: func(v *values.Value, _ place) []string {
		if strings.Contains(v.Text(), Removed) {
			return []string{Removed}
		}
		return nil
	}}
	w.walk(tree, place{})
	return w.found
}
