package adopt

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A File is one file of a fleet. Path is relative to the fleet's directory.
type File struct {
	Path string
	Data []byte
}

// Files returns the cluster's files. No other cluster shares them, so each cluster can
// be imported separately. The file that declares the cluster comes last, because
// without the values file it would be a valid cluster with no pools.
func (a *Adoption) Files(importID string) []File {
	entry := mapOf(values.F("valueFiles", listOf()), optional("context", a.Source.Context),
		optional(fleet.KeyUID, a.Fleet.UID), optional(fleet.KeyImport, importID))
	return []File{{valuesPath(a.Source.Name), a.text}, {path.Join("fleet", a.Source.Name+".yaml"), entry.YAML()}}
}

func valuesPath(cluster string) string { return path.Join("values", "clusters", cluster+".yaml") }

const lineWidth = 100

// A page is the text of a cluster's values file.
type page struct{ bytes.Buffer }

func (d *draft) write(components, quotas *values.Value, outside []Exclusion) []byte {
	var p page
	p.comment("", "Written by gpufleet import, and yours to change.")
	if len(d.pools) > 0 {
		p.comment("", "Give the first render a dump or --live, so that it keeps what the nodes use.")
	}
	for _, step := range d.toSupply {
		p.comment("- ", "To do: "+step)
	}
	for _, e := range outside {
		p.comment("- ", fmt.Sprintf("In no pool: %s. Reason: %s.", diag.List(e.Nodes), e.Why))
	}
	for _, note := range d.notes {
		p.comment("- ", note)
	}
	p.WriteString("gpu:\n")
	p.WriteString("  profile: " + d.profile.selection + "\n")
	p.field(1, "migStrategy", text(d.strategy))
	p.section("profiles", mapOf(values.F(ownProfile, d.profile.declared)))
	p.section("models", d.modelsTree())
	p.section("pools", d.poolsTree())
	p.section("classes", d.classesTree())
	p.section("quotas", quotas)
	if len(d.pools) > 0 {
		p.section("waivers", d.waiversTree())
	}
	// The user's values come last, because a YAML block scalar can absorb the blank line after it.
	if len(components.Fields()) > 0 {
		p.WriteString("\n")
		p.Write(bytes.TrimPrefix(values.Nest([]string{"gpu", "components"}, components).YAML(), []byte("gpu:\n")))
	}
	return p.Bytes()
}

// comment writes untrusted text as a wrapped YAML comment that the text cannot break out of.
func (p *page) comment(bullet, prose string) {
	line := "# " + bullet
	for i, word := range strings.FieldsFunc(secret.Mask(prose), func(r rune) bool { return r == ' ' || !unicode.IsGraphic(r) }) {
		if i > 0 && len(line)+len(word) > lineWidth {
			p.WriteString(strings.TrimSpace(line) + "\n")
			line = "#   "
		}
		line += strings.ToValidUTF8(word, "?") + " "
	}
	p.WriteString(strings.TrimSpace(line) + "\n")
}

func (p *page) section(key string, v *values.Value) {
	if len(v.Fields())+len(v.Items()) > 0 {
		p.WriteString("\n")
		p.block(1, key, v)
	}
}

// field writes a value on one line if it is short and flat, and as a block otherwise.
func (p *page) field(depth int, key string, v *values.Value) {
	line := strings.Repeat("  ", depth) + flow(text(key)) + ": " + flow(v)
	isPool := v.Get("gpus") != nil
	tall := isPool || slices.ContainsFunc(v.Items(), func(item *values.Value) bool { return !item.IsScalar() })
	if v.IsScalar() || len(line) <= lineWidth && !tall {
		p.WriteString(line + "\n")
	} else {
		p.block(depth, key, v)
	}
}

func (p *page) block(depth int, key string, v *values.Value) {
	indent := strings.Repeat("  ", depth)
	p.WriteString(indent + flow(text(key)) + ":\n")
	for _, f := range v.Fields() {
		p.field(depth+1, f.Key, f.Value)
	}
	for _, item := range v.Items() {
		p.WriteString(indent + "  - " + flow(item) + "\n")
	}
}

// flow formats a value in YAML's one-line flow style.
func flow(v *values.Value) string {
	var parts []string
	for _, item := range v.Items() {
		parts = append(parts, flow(item))
	}
	for _, f := range v.Fields() {
		parts = append(parts, flow(text(f.Key))+": "+flow(f.Value))
	}
	switch v.Kind() {
	case values.List:
		return "[" + strings.Join(parts, ", ") + "]"
	case values.Map:
		return "{" + strings.Join(parts, ", ") + "}"
	}
	if written := strings.TrimSuffix(string(v.YAML()), "\n"); !strings.Contains(written, "\n") {
		return written
	}
	quoted, _ := v.MarshalJSON()
	return string(quoted)
}
