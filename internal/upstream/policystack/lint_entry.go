package policystack

import (
	"cmp"
	"slices"
	"strings"
)

// lintEntries reports references to policies and converters that do not exist, and misuse of rawTemplate.
func (c *component) lintEntries() {
	s := c.spec
	declared := make([]string, len(s.Policies))
	for i, p := range s.Policies {
		declared[i] = p.Name
	}
	for _, e := range s.entries {
		if !s.mayBeOn(e.Name, e.Enabled) {
			continue
		}
		c.lintPolicyRef(e, declared)
		c.lintRaw(e)
		if e.RawTemplate && e.DisableTemplating {
			c.warnf(KeyUnread, e.Pos("disableTemplating"), "with disableTemplating ACM never reads the raw template of %s, and reports it compliant", e.Name).
				fixf("drop rawTemplate or disableTemplating")
		}
		for _, ref := range e.converters {
			c.lintConverter(ref)
		}
	}
	for _, set := range s.PolicySets {
		for i, member := range set.Policies {
			if !slices.Contains(declared, member) && s.mayBeOn(set.Name, set.Enabled) {
				pos := set.Tree().Get("policies").Items()[i].Pos()
				c.errorf(SetMemberUnknown, pos, "policy set %s of element %s lists %s, which is not one of its policies", set.Name, c.element.name, member).
					suggest("policy", member, declared)
			}
		}
	}
}

func (c *component) lintPolicyRef(e *entry, declared []string) {
	mayBeOn := func(p policySpec) bool { return p.Name == e.PolicyRef && c.spec.mayBeOn(p.Name, p.Enabled) }
	pos := e.Pos("policyRef")
	switch {
	case e.PolicyRef == "":
		c.errorf(PolicyRefDangles, pos, "%s of element %s has no policyRef", e.Name, c.element.name)
	case !slices.Contains(declared, e.PolicyRef):
		c.errorf(PolicyRefDangles, pos, "%s of element %s refers to the policy %s, which is not declared", e.Name, c.element.name, e.PolicyRef).
			suggest("policy", e.PolicyRef, declared)
	case c.spec.isOn(e.Name, e.Enabled) && !slices.ContainsFunc(c.spec.Policies, mayBeOn):
		c.errorf(PolicyRefDangles, pos, "%s of element %s refers to the policy %s, which is not enabled", e.Name, c.element.name, e.PolicyRef).
			fixf("enable the policy, or turn it off with a toggle")
	}
}

func (c *component) lintRaw(e *entry) *Problem {
	if !e.RawTemplate || e.kind != kindConfiguration || len(e.converters) == 1 && !c.element.isBuiltin() {
		return nil
	}
	p := c.errorf(KeyUnread, e.Pos("rawTemplate"), "rawTemplate needs exactly one converter file, and %s of element %s has none or several",
		e.Name, c.element.name)
	p.fixf("give each converter an entry of its own")
	return p
}

func (c *component) lintConverter(ref converterRef) *Problem {
	e := c.element
	file := converterFile(ref.Name)
	if text, found := e.files[file]; found && text == "" && e.discovers() {
		p := c.errorf(ConverterMissing, ref.Pos("name"), "the file %s of element %s is empty", file, e.name)
		p.fixf("write a manifest in it, or delete it")
		return p
	}
	if _, ok := e.literals[ref.Name]; ok || e.converters[file] != nil {
		return nil
	}
	if e.isBuiltin() {
		p := c.errorf(ConverterMissing, ref.Pos("name"), "the built-in element has no objects named %s", ref.Name)
		p.fixf("put a converter of your own in an element under stack/")
		return p
	}
	if _, err := e.files.Get(file); err != nil {
		return c.errorf(ConverterMissing, ref.Pos("name"), "element %s: %v", e.name, err)
	}
	return c.errorf(ConverterMissing, ref.Pos("name"), "element %s has no file %s", e.name, file)
}

// lintPruning looks for pruning that never happens, or that happens when it was not meant to.
func (c *component) lintPruning() {
	for _, p := range c.possible.policies {
		for _, t := range p.templates {
			e := t.entry
			if e.kind != kindConfiguration || e.PruneObjectBehavior != "DeleteAll" && e.PruneObjectBehavior != "DeleteIfCreated" {
				continue
			}
			enforced := strings.EqualFold(cmp.Or(p.RemediationAction, e.RemediationAction), "enforce") && !strings.EqualFold(e.RemediationAction, informOnly)
			pos := e.Pos("pruneObjectBehavior")
			switch {
			case !enforced:
				c.errorf(PruningUnsafe, pos, "%s of element %s is not enforced, so it never prunes", e.Name, c.element.name).
					fixf("enforce it, or remove pruneObjectBehavior")
			case len(p.waits)+len(t.waits) > 0:
				c.errorf(PruningUnsafe, pos, "%s of element %s prunes and has a dependency, so its objects are deleted whenever that is unmet",
					e.Name, c.element.name)
			case e.PruneObjectBehavior == "DeleteAll":
				c.warnf(PruningUnsafe, pos, "%s of element %s also prunes objects that it did not create", e.Name, c.element.name).fixf("use DeleteIfCreated")
			}
		}
	}
}
