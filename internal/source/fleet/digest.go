package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// Digest returns the SHA-256, in hex, of the merged tree under "gpu". Signed evidence contains
// the digest, so it must never change for the same fleet. It is therefore computed from the
// tree as it was written, and not from the Spec, defaults or rendered files, which change
// between releases. gpu.argocd, gpu.flux, gpu.fence and gpu.controller are left out, since they only say how the fleet reaches the cluster.
func (c *Cluster) Digest() string {
	tree := c.Spec.Tree().Without("argocd").Without("flux").Without("fence").Without("controller")
	sum := sha256.Sum256(appendCanonical(nil, withoutEmptyMaps(tree, nil)))
	return hex.EncodeToString(sum[:])
}

// withoutEmptyMaps drops the maps that a null in a stronger layer can leave
// behind. An empty component stays, since it still declares the component. Lists are
// not merged across layers, so they stay as they are.
func withoutEmptyMaps(tree *values.Value, path []string) *values.Value {
	if tree.Kind() != values.Map {
		return tree
	}
	var kept []values.Field
	for _, f := range tree.Fields() {
		f.Value = withoutEmptyMaps(f.Value, append(slices.Clip(path), f.Key))
		if f.Value != nil {
			kept = append(kept, f)
		}
	}
	isComponent := len(path) == 2 && path[0] == "components"
	if len(kept) == 0 && !isComponent {
		return nil
	}
	return values.NewMap(tree.Pos(), kept...)
}

// appendCanonical writes each value as a letter for its kind, a length, a colon
// and its content, with the keys of a map sorted. A number or a boolean keeps its
// spelling, because a fleet reads some as text: the version 1.10 is not 1.1.
func appendCanonical(b []byte, v *values.Value) []byte {
	switch v.Kind() {
	case values.Map:
		fields := slices.SortedFunc(slices.Values(v.Fields()), func(a, b values.Field) int { return strings.Compare(a.Key, b.Key) })
		b = fmt.Appendf(b, "m%d:", len(fields))
		for _, f := range fields {
			b = appendCanonical(appendScalar(b, 's', f.Key), f.Value)
		}
		return b
	case values.List:
		b = fmt.Appendf(b, "l%d:", len(v.Items()))
		for _, item := range v.Items() {
			b = appendCanonical(b, item)
		}
		return b
	case values.String:
		return appendScalar(b, 's', v.Text())
	case values.Number:
		return appendScalar(b, 'n', v.Text())
	case values.Bool:
		return appendScalar(b, 'b', v.Text())
	}
	return appendScalar(b, 'z', "")
}

func appendScalar(b []byte, kind byte, text string) []byte {
	return fmt.Appendf(b, "%c%d:%s", kind, len(text), text)
}
