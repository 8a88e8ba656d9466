package fleet

import (
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// file lists the keys that a layer or a cluster's file under fleet/ can contain.
type file struct {
	GPU             Spec          `json:"gpu" jsonschema:"Who owns each GPU"`
	Stack           *values.Value `json:"stack" jsonschema:"The settings of the ACM elements, by their keys"`
	PolicyNamespace string        `json:"policyNamespace" jsonschema:"The namespace of the ACM Policies on the hub"`
	Global          *values.Value `json:"global" jsonschema:"Settings of all ACM elements: remediationAction and catalogSources"`
	Placement       *values.Value `json:"placement" jsonschema:"What is added to the spec of each ACM Placement"`
	ValueFiles      []string      `json:"valueFiles" jsonschema:"In a cluster's file under fleet/: its layers below values/, the weakest first"`
	Context         string        `json:"context" jsonschema:"In a cluster's file under fleet/: its kubeconfig context"`
	KubeSystemUID   string        `json:"kubeSystemUID" jsonschema:"In a cluster's file under fleet/: the UID of its namespace kube-system, so that any other cluster refuses it"`
	Hub             string        `json:"hub" jsonschema:"In a cluster's file under fleet/: the ACM hub that manages it"`
}

// Schema returns a JSON Schema for the files of a fleet. A file is one layer of
// several, so nothing is required, and any value may be null.
func Schema() (*jsonschema.Schema, error) {
	// The enum lets an editor complete an id. Any other id may be under gpu.models of another layer.
	model := func() []*jsonschema.Schema {
		return []*jsonschema.Schema{{Enum: words(gpu.IDs()...)}, {Type: "string", Pattern: "^[a-z0-9-]+$"}}
	}
	indices := &jsonschema.Schema{Type: "array", Items: &jsonschema.Schema{Type: "integer", Minimum: new(0.0)}}
	count := func() *jsonschema.Schema {
		return &jsonschema.Schema{Type: "integer", Minimum: new(1.0), Maximum: new(float64(site.MaxGPUs))}
	}
	counts := &jsonschema.Schema{Type: "array", Items: count(), MinItems: new(1)}
	modelList := &jsonschema.Schema{Type: "array", Items: &jsonschema.Schema{AnyOf: model()}}
	schema, err := jsonschema.For[file](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[values.Value]():   {Type: "object"},
		reflect.TypeFor[Devices]():        {AnyOf: []*jsonschema.Schema{{Enum: words("all")}, indices}},
		reflect.TypeFor[site.GPUCounts](): {AnyOf: []*jsonschema.Schema{count(), counts, {Type: "null"}}},
		reflect.TypeFor[Names]():          {AnyOf: append(model(), modelList)},
	}})
	if err != nil {
		return nil, err
	}
	loosen(schema)
	spec := schema.Properties["gpu"]
	for path, enum := range map[string][]any{
		"migStrategy":                    words(site.StrategyMixed, site.StrategySingle),
		"flux.driftDetection":            words(DriftWarn, DriftCorrect, DriftIgnore),
		"pools.*.advertiser":             words(site.DevicePlugin, site.DRA, site.External),
		"pools.*.rollout":                words(site.InPlace, site.Replace),
		"pools.*.sharing.strategy":       words(site.MPS, site.TimeSlicing),
		"pools.*.taints.*.effect":        words(corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute),
		"classes.*.sharing":              words(site.MPS, site.TimeSlicing),
		"hosts.*.driver.source":          words(FromAPT, FromImage, FromBuild),
		"profiles.*.values.*.advertiser": words(allocpolicy.AdvertiserExternal),
	} {
		schemaAt(spec, path).Enum = enum
	}
	schemaAt(spec, "pools.*.model").AnyOf = model()
	format := schemaAt(spec, "format")
	format.Minimum = new(1.0)
	format.Maximum = new(float64(Format))
	schema.Schema = "http://json-schema.org/draft-07/schema#" // The newest draft that every editor reads.
	schema.Title = "A file of a gpufleet fleet"
	schema.AdditionalProperties = nil // Other tools keep their keys beside gpufleet's.
	return schema, nil
}

// words returns an enum that also accepts null.
func words[T ~string](list ...T) []any {
	enum := make([]any, len(list), len(list)+1)
	for i, word := range list {
		enum[i] = string(word)
	}
	return append(enum, nil)
}

// loosen makes a schema accept the same input as the decoder: null anywhere, and any scalar as a string.
func loosen(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Type != "" {
		s.Types = []string{s.Type}
		s.Type = ""
	}
	s.Types = slices.DeleteFunc(slices.Clone(s.Types), func(name string) bool { return name == "null" })
	if slices.Contains(s.Types, "string") {
		s.Types = append(s.Types, "number", "boolean")
	}
	s.Required = nil
	if len(s.Types) > 0 {
		s.Types = append(s.Types, "null")
	}
	for _, property := range s.Properties {
		loosen(property)
	}
	loosen(s.AdditionalProperties)
	loosen(s.Items)
}

// schemaAt follows a dotted path, in which * is any entry of a map or a list.
func schemaAt(s *jsonschema.Schema, path string) *jsonschema.Schema {
	for key := range strings.SplitSeq(path, ".") {
		switch {
		case key != "*":
			s = s.Properties[key]
		case s.Items != nil:
			s = s.Items
		default:
			s = s.AdditionalProperties
		}
	}
	return s
}
