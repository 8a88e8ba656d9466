package policystack

import (
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	builtinName = "gpu"
	// builtinNamespace is PolicyStack's usual policyNamespace.
	builtinNamespace = "pstack"
)

// An Object is a manifest to be wrapped as it is. Neither gpufleet nor ACM takes it for a template.
type Object struct {
	Definition *values.Value
	// ComplianceType, where it is set, beats that of the entry that names the object.
	ComplianceType, MetadataComplianceType string
	RecordDiff, RecreateOption             string
	ObjectSelector                         *values.Value
}

// Builtin returns the element named gpu. defaults is what stands under stack.gpu
// before the fleet's layers, and a name in templateNames stands for all the
// objects under that key.
func Builtin(defaults *values.Value, objects map[string][]Object) *Element {
	if objects == nil {
		objects = map[string][]Object{}
	}
	return &Element{
		name: builtinName, keys: []string{builtinName}, literals: objects,
		chart: chart{name: builtinName, major: libraryMajor, closed: true},
		defaults: mapOf(
			field("policyNamespace", text(builtinNamespace)),
			field("stack", mapOf(field(builtinName, defaults))),
		),
	}
}

func (e *Element) isBuiltin() bool { return e.literals != nil }
