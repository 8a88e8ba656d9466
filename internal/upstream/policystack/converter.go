package policystack

import (
	"cmp"
	"maps"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func converterFile(name string) string { return "converters/" + name + ".yaml" }

// objectTemplates returns the field of a ConfigurationPolicy that lists its objects.
func (c *component) objectTemplates(e *entry) values.Field {
	if e.RawTemplate {
		return field("object-templates-raw", text(c.rawTemplate(e)))
	}
	var wrapped []*values.Value
	for _, ref := range e.converters {
		for _, o := range c.objectsOf(e, ref) {
			o.ComplianceType = cmp.Or(o.ComplianceType, e.ComplianceType, ref.ComplianceType, "musthave")
			o.MetadataComplianceType = cmp.Or(o.MetadataComplianceType, ref.MetadataComplianceType)
			o.RecordDiff = cmp.Or(o.RecordDiff, ref.RecordDiff)
			o.RecreateOption = cmp.Or(o.RecreateOption, ref.RecreateOption)
			o.ObjectSelector = cmp.Or(o.ObjectSelector, ref.ObjectSelector)
			wrapped = append(wrapped, o.wrapped())
		}
	}
	return field("object-templates", values.NewList(diag.Pos{}, wrapped...))
}

func (o Object) wrapped() *values.Value {
	return mapOf(
		field("complianceType", text(o.ComplianceType)),
		field("metadataComplianceType", text(o.MetadataComplianceType)),
		field("recordDiff", text(o.RecordDiff)),
		field("recreateOption", text(o.RecreateOption)),
		field("objectSelector", nonEmpty(o.ObjectSelector)),
		field("objectDefinition", o.Definition),
	)
}

func (c *component) objectsOf(e *entry, ref converterRef) []Object {
	if objects, ok := c.element.literals[ref.Name]; ok {
		return objects
	}
	out := c.convert(e, ref)
	if out == nil {
		return nil
	}
	definition, err := out.object()
	if err != nil {
		c.failed(c.element.name, err)
		return nil
	}
	return []Object{{Definition: definition}}
}

func (c *component) rawTemplate(e *entry) string {
	if p := c.lintRaw(e); p != nil {
		p.fatal = true
		return ""
	}
	out := c.convert(e, e.converters[0])
	if out == nil || out.text == "" {
		return "[]\n"
	}
	if err := out.checkRaw(); err != nil {
		c.failed(c.element.name, err)
	}
	return out.text
}

// convert runs a converter, or reports why it cannot and returns nil.
func (c *component) convert(e *entry, ref converterRef) *converted {
	if p := c.lintConverter(ref); p != nil {
		p.fatal = true
		return nil
	}
	file := converterFile(ref.Name)
	t, err := c.element.converters[file]()
	if err != nil {
		c.failed(c.element.name, err)
		return nil
	}
	context := c.call.context
	if context == nil {
		context = c.release.context()
	}
	if e.EnableTemplateParameters && nonEmpty(e.TemplateParameters) != nil {
		context = maps.Clone(context)
		context["Parameters"] = plain(e.TemplateParameters)
	}
	out, err := c.execute(t, context)
	if err != nil {
		c.failed(c.element.name, err)
		return nil
	}
	c.lintClusterID(file)
	return newConverted(out)
}

// lintClusterID warns if a converter reads selectedId and it is empty. PolicyStack takes that
// one injected value from the hub, but gpufleet needs it in the fleet file.
func (c *component) lintClusterID(file string) {
	before, _, reads := strings.Cut(c.element.files[file], ".selectedId")
	if reads && !c.call.values.Get("selectedId").IsSet() {
		pos := diag.Pos{File: c.element.start(file).File, Line: strings.Count(before, "\n") + 1}
		c.warnf(RenderFailed, pos, "element %s reads selectedId, which is empty", c.element.name).
			fixf("set clusterID in the cluster's fleet file, to the label of that name on its ManagedCluster")
	}
}
