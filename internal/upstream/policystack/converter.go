package policystack

import (
	"cmp"
	"maps"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/sandbox"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func converterFile(name string) string { return "converters/" + name + ".yaml" }

// A document is one object or one raw list, and the converter that wrote it.
type document struct {
	*converted
	ref   converterRef
	isRaw bool
}

// objectTemplates returns the field of a ConfigurationPolicy that lists its objects.
func (c *component) objectTemplates(e *entry) values.Field {
	if p := c.lintRaw(e); p != nil {
		p.fatal = true
		return values.Field{}
	}
	var wrapped []*values.Value
	for _, ref := range e.converters {
		for _, o := range c.element.literals[ref.Name] {
			wrapped = append(wrapped, o.under(e, ref).wrapped())
		}
	}
	documents := c.documents(e)
	if len(documents) == 0 && c.element.discovers() {
		return rawField("")
	}
	for _, d := range documents {
		if d.isRaw {
			c.checkRaw(e, d, len(documents))
			return rawField(d.text)
		}
		definition, err := d.object()
		if err != nil {
			c.failed(c.element.name, err)
		}
		wrapped = append(wrapped, Object{Definition: definition}.under(e, d.ref).wrapped())
	}
	return field("object-templates", values.NewList(diag.Pos{}, wrapped...))
}

func rawField(list string) values.Field {
	return field("object-templates-raw", text(cmp.Or(list, "[]\n")))
}

// under returns the object with the settings that it takes from its entry and its converter.
func (o Object) under(e *entry, ref converterRef) Object {
	o.ComplianceType = cmp.Or(o.ComplianceType, e.ComplianceType, ref.ComplianceType, "musthave")
	o.MetadataComplianceType = cmp.Or(o.MetadataComplianceType, ref.MetadataComplianceType)
	o.RecordDiff = cmp.Or(o.RecordDiff, ref.RecordDiff)
	o.RecreateOption = cmp.Or(o.RecreateOption, ref.RecreateOption)
	o.ObjectSelector = cmp.Or(o.ObjectSelector, ref.ObjectSelector)
	return o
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

// documents runs an entry's converters. In version 3 each writes one document, and the entry says
// whether that is raw. In version 4 each writes any number, and their shape says so.
func (c *component) documents(e *entry) []document {
	var documents []document
	context := sync.OnceValue(func() map[string]any { return c.contextOf(e) })
	for _, ref := range e.converters {
		if _, isLiteral := c.element.literals[ref.Name]; isLiteral {
			continue
		}
		out := c.convert(ref, context)
		switch {
		case out == nil:
			continue
		case c.element.discovers():
			parts, err := splitOutput(out)
			if err != nil {
				c.failed(c.element.name, err)
			}
			for _, part := range parts {
				documents = append(documents, document{part, ref, part.looksRaw()})
			}
		default:
			documents = append(documents, document{newConverted(out, 0, len(out.String())), ref, e.RawTemplate})
		}
	}
	return documents
}

// checkRaw reports a raw list that ACM could not use. total counts the documents of its entry.
func (c *component) checkRaw(e *entry, d document, total int) {
	switch {
	case total > 1:
		c.fatalf(RenderFailed, d.start(), "%s of element %s writes a raw list beside other documents, and ACM takes only one or the other",
			e.Name, c.element.name).
			fixf("give the list a template of its own")
	case e.DisableTemplating && c.element.discovers():
		c.fatalf(RenderFailed, e.Pos("disableTemplating"), "%s of element %s writes a raw list, which ACM never reads under disableTemplating",
			e.Name, c.element.name).
			fixf("write the objects as documents, or drop disableTemplating")
	default:
		if err := d.checkRaw(); err != nil {
			c.failed(c.element.name, err)
		}
	}
}

// contextOf returns the data that an entry's converters see.
func (c *component) contextOf(e *entry) map[string]any {
	context := c.call.context
	if context == nil {
		context = c.release.context()
	}
	switch {
	case c.element.discovers():
		context = maps.Clone(context)
		context["Config"] = plain(values.Merge(values.NewMap(diag.Pos{}), c.spec.Config, e.config))
	case e.EnableTemplateParameters && nonEmpty(e.TemplateParameters) != nil:
		context = maps.Clone(context)
		context["Parameters"] = plain(e.TemplateParameters)
	}
	return context
}

// convert runs a converter, or reports why it cannot and returns nil.
func (c *component) convert(ref converterRef, context func() map[string]any) *sandbox.Output {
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
	out, err := c.execute(t, context())
	if err != nil {
		c.failed(c.element.name, err)
		return nil
	}
	c.lintClusterID(file)
	return out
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
