package fleet

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A SecretRef is a chart value that is written as secret://NAME/KEY. The Secret is in the release's namespace.
type SecretRef struct {
	Path      secret.Path
	Pos       diag.Pos
	Name, Key string
}

// Valid reports whether a Secret can have that name and that key.
func (r SecretRef) Valid() bool {
	return len(validation.IsDNS1123Subdomain(r.Name)) == 0 && len(validation.IsConfigMapKey(r.Key)) == 0
}

// SecretRefs returns the values of the release that refer to a Secret.
func (r *Release) SecretRefs() []SecretRef { return secretRefs(r.Values, nil) }

func secretRefs(v *values.Value, path secret.Path) []SecretRef {
	if rest, isRef := strings.CutPrefix(v.Text(), values.SecretScheme); isRef {
		name, key, _ := strings.Cut(rest, "/")
		return []SecretRef{{Path: slices.Clone(path), Pos: v.Pos(), Name: name, Key: key}}
	}
	var refs []SecretRef
	for _, f := range v.Fields() {
		refs = append(refs, secretRefs(f.Value, append(path, secret.Step{Key: f.Key}))...)
	}
	for i, item := range v.Items() {
		refs = append(refs, secretRefs(item, append(path, secret.Step{Index: i, InList: true}))...)
	}
	return refs
}

// HasCredential reports whether text, such as the URL of a repository, has a credential in it.
func HasCredential(text string) bool {
	_, found := secret.Remove(values.NewString(diag.Pos{}, text))
	return len(found) > 0
}
