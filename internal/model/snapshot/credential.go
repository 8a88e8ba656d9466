package snapshot

import (
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// RemoveCredentials replaces each value that contains a credential with secret.Removed, in measurements
// that another tool took. It keeps all other values, since a constraint may refer to any of them.
func (m Measurements) RemoveCredentials() {
	for _, measurement := range m {
		for _, subtype := range measurement.Subtypes {
			subtype.Data.removeCredentials()
			subtype.Context.removeCredentials()
			for _, item := range subtype.Items {
				item.Data.removeCredentials()
				item.Context.removeCredentials()
			}
		}
	}
}

func (d Data) removeCredentials() {
	for key, value := range d {
		_, found := secret.Remove(values.Nest([]string{key}, values.NewString(diag.Pos{}, value.Text)))
		if len(found) > 0 {
			d[key] = Text(secret.Removed)
		}
	}
}
