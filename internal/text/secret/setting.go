package secret

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// IsPlainSetting reports whether a value that is kept in a Secret may be shown and copied: it is
// an ordinary word, a number or a version, and its name is not that of a credential.
func IsPlainSetting(name string, v *values.Value) bool {
	_, found := Remove(values.Nest([]string{name}, v))
	return len(found) == 0 && isWord(strings.TrimSpace(v.Text()))
}
