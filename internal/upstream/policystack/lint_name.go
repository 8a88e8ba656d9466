package policystack

import (
	"fmt"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

const (
	// maxName is the longest label value. ACM stores these names in labels.
	maxName = 63
	// clusterNameRoom is the length of cluster name that every element should leave room for.
	clusterNameRoom = 30
)

// lintLengths reports names that are too long on this cluster. If there are none, it warns of a name
// that would be too long on another cluster, or with another entry enabled.
func (c *component) lintLengths() {
	before := len(c.problems)
	if c.actual != nil {
		measure := func(pos diag.Pos, name string) {
			if len(name) > maxName {
				c.errorf(NameTooLong, pos, "the name %s has %d characters, and ACM takes %d", name, len(name), maxName)
			}
		}
		for _, p := range c.actual.policies {
			measure(p.Pos("name"), c.replicated(p.Name))
			for _, t := range p.templates {
				// Of an operator's three templates, only the one with the longest name is measured.
				if t.role != roleNamespace && (t.entry.kind != kindOperator || t.role == roleStatus) {
					measure(t.entry.place(), t.name)
				}
			}
		}
		for _, set := range c.actual.sets {
			measure(set.Pos("name"), c.replicated(set.Name))
		}
	}
	if len(c.problems) == before {
		c.lintRoom()
	}
}

// replicated returns the name of a Policy's copy in a cluster's namespace.
func (c *component) replicated(name string) string {
	return c.settings.PolicyNamespace + "." + c.releaseScoped(name)
}

func (c *component) lintRoom() {
	room := clusterNameRoom
	tightest := ""
	at := diag.Pos{}
	consider := func(pos diag.Pos, name string, fixed int) {
		if maxName-fixed < room {
			room = maxName - fixed
			tightest = name
			at = pos
		}
	}
	for _, p := range c.spec.Policies {
		consider(p.Pos("name"), p.Name, len(c.replicated(p.Name))-len(c.cluster.Name))
	}
	for _, set := range c.spec.PolicySets {
		consider(set.Pos("name"), set.Name, len(c.replicated(set.Name))-len(c.cluster.Name))
	}
	for _, e := range c.spec.entries {
		length := len(e.PolicyRef) + 1 + len(e.Name)
		if e.kind == kindOperator {
			length += len(roleStatus)
		}
		if c.spec.SuffixTemplateNames {
			consider(e.place(), e.Name, length+1)
		} else if length > maxName {
			c.warnf(NameTooLong, e.place(), "once it is enabled, %s of element %s gets a name of %d characters, and ACM takes %d",
				e.Name, c.element.name, length, maxName)
		}
	}
	if tightest != "" {
		c.warnf(NameTooLong, at, "%s of element %s leaves room for a cluster name of at most %s",
			tightest, c.element.name, diag.Count(max(room, 0), "character"))
	}
}

// lintRepeats looks for objects that would overwrite each other.
func lintRepeats(components []*component, report *report) {
	type owner struct {
		*component
		pos diag.Pos
	}
	// The templates of lifecycle are created on the hub, and all others on the cluster.
	type templateKey struct {
		onHub bool
		name  string
	}
	objects := map[[2]string]owner{}
	templates := map[templateKey]owner{}
	for _, c := range components {
		claim := func(k kind, name string, pos diag.Pos) bool {
			key := [2]string{string(k), c.replicated(name)}
			first, taken := objects[key]
			taken = taken && first.mayCoexist(c)
			if taken {
				report.errorf(NameRepeated, pos, "%s %s of element %s has the same name as the one at %s", k, name, c.element.name, first.pos)
			}
			objects[key] = owner{c, pos}
			return !taken
		}
		for _, set := range c.possible.sets {
			claim(kindSet, set.Name, set.Pos("name"))
		}
		for _, p := range c.possible.policies {
			if !claim(kindPolicy, p.Name, p.Pos("name")) {
				continue
			}
			var reported *entry
			for _, t := range p.templates {
				key := templateKey{c.element.isLifecycle, t.name}
				if first, taken := templates[key]; taken && first.mayCoexist(c) && t.entry != reported {
					reported = t.entry
					c.repeatedTemplate(t, first.component, first.pos)
				}
				templates[key] = owner{c, t.entry.place()}
			}
		}
	}
}

// mayCoexist reports whether both components can be rendered together. Two of the same chart cannot, unless both are on.
func (c *component) mayCoexist(other *component) bool {
	return c == other || c.release != other.release || c.actual != nil && other.actual != nil
}

func (c *component) repeatedTemplate(t *template, other *component, pos diag.Pos) {
	name := fmt.Sprintf("%s-%s%s", t.entry.PolicyRef, t.entry.Name, t.role)
	if other.release == c.release {
		c.errorf(NameRepeated, t.entry.place(), "template %s of element %s has the same name as the one at %s", name, c.element.name, pos)
		return
	}
	c.errorf(TemplateNameShared, t.entry.place(), "elements %s and %s both have a template named %s; the first is at %s",
		other.element.name, c.element.name, name, pos.Or(c.fallback))
}
