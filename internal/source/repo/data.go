package repo

import (
	"encoding/base64"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Data returns the entries of a ConfigMap or a Secret as text, or nil for no object. One that is encrypted, or is filled in later, is unknown.
func Data(object *values.Value) *values.Value {
	if object == nil {
		return nil
	}
	isSecret := object.Get("kind").Text() == "Secret"
	var entries []values.Field
	for _, f := range object.Get("data").Fields() {
		if isSecret && !f.Value.IsPlaceholder() {
			f.Value = decoded(f.Value)
		}
		entries = append(entries, f)
	}
	return values.NewMap(object.Pos(), append(entries, object.Get("stringData").Fields()...)...)
}

func decoded(v *values.Value) *values.Value {
	text, err := base64.StdEncoding.DecodeString(v.Text())
	if err != nil {
		return helm.Unknown(v.Pos(), "not base64")
	}
	return values.NewString(v.Pos(), string(text))
}
