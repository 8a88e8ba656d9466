package repo

import (
	"encoding/base64"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/secret"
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

// MayBeCredential reports whether a value that is kept in a Secret is more than a plain setting or a config.
func MayBeCredential(name string, v *values.Value) bool {
	return !secret.IsPlainSetting(name, v) && !helm.IsPluginConfigText(v) && !strings.Contains(v.Text(), "mig-configs:")
}

// ValuesIn returns the layer in an entry of a ConfigMap or a Secret of that kind. Of a Secret it keeps no text that may be a credential.
func ValuesIn(kind string, text *values.Value) (helm.Layer, error) {
	layer, err := helm.FromText(text)
	if kind == "Secret" {
		layer.Tree = withoutCredentials("", layer.Tree)
	}
	return layer, err
}

// identifiers are the keys that say what a variable, a toleration or a selector is about.
var identifiers = []string{"name", "key", "operator", "effect"}

func withoutCredentials(key string, v *values.Value) *values.Value {
	switch v.Kind() {
	case values.List:
		return v.Rewrite(func(item *values.Value) *values.Value { return withoutCredentials(key, item) })
	case values.Map:
		fields := slices.Clone(v.Fields())
		for i, f := range fields {
			fields[i].Value = withoutCredentials(f.Key, f.Value)
		}
		return values.NewMap(v.Pos(), fields...)
	case values.String:
		if !v.IsPlaceholder() && !slices.Contains(identifiers, key) && MayBeCredential(key, v) {
			return values.NewString(v.Pos(), secret.Removed)
		}
	}
	return v
}
