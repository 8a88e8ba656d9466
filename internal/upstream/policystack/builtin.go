package policystack

import (
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	builtinName = "gpu"
	// builtinNamespace is PolicyStack's usual policyNamespace.
	builtinNamespace = "pstack"
)

// An Object is a manifest to be wrapped in a policy unchanged. Neither gpufleet nor ACM treats it as a template.
type Object struct {
	Definition *values.Value
	// ComplianceType, if set, overrides that of the entry that names the object.
	ComplianceType, MetadataComplianceType string
	RecordDiff, RecreateOption             string
	ObjectSelector                         *values.Value
}

// Builtin returns the element named gpu. defaults are its values under stack.gpu, before the
// fleet's layers. Each name in an entry's templateNames is a key of objects.
func Builtin(defaults *values.Value, objects map[string][]Object) *Element {
	if objects == nil {
		objects = map[string][]Object{}
	}
	return &Element{
		name: builtinName, keys: []string{builtinName}, literals: objects,
		chart: chart{name: builtinName, major: declaringMajor, hasSchema: true},
		defaults: mapOf(
			field("policyNamespace", text(builtinNamespace)),
			field("stack", mapOf(field(builtinName, defaults))),
		),
	}
}

func (e *Element) isBuiltin() bool { return e.literals != nil }
