package policystack

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const compliant = "Compliant"

// A dependency is an object that must reach a state before something is applied.
type dependency struct {
	kind                                    kind
	apiVersion, name, namespace, compliance string
	pos                                     diag.Pos
	// declared is nil for a dependency that comes from orderPolicies, orderManifests or waitForOperator.
	declared *dependencySpec
	// isExternal is set where something other than this cluster's elements may provide the object.
	isExternal bool
}

func onTemplate(k kind, name string, pos diag.Pos) dependency {
	return dependency{kind: k, apiVersion: apiVersions[k], name: name, compliance: compliant, pos: pos}
}

func (o *outline) onPolicy(name string, pos diag.Pos) dependency {
	d := onTemplate(kindPolicy, name, pos)
	d.namespace = o.settings.PolicyNamespace
	return d
}

func (s *spec) operator(name string) *entry {
	if i := slices.IndexFunc(s.entries, func(e *entry) bool { return e.kind == kindOperator && e.Name == name }); i >= 0 {
		return s.entries[i]
	}
	return nil
}

func (o *outline) operatorWaits(e *entry) []dependency {
	var waits []dependency
	for _, name := range e.WaitForOperator {
		var problem string
		operator := o.spec.operator(name)
		pos := e.Pos("waitForOperator")
		switch {
		case operator == nil:
			problem = "is not declared"
		case !o.has(name, operator.Enabled):
			problem = "is not enabled"
		case o.element.discovers() && !o.has(installPolicy, o.declares(installPolicy).Enabled):
			problem = "is in the policy install, and that is not enabled"
		case operator.removes() && o.isActual:
			problem = "is being removed"
		default:
			waits = append(waits, onTemplate(kindConfiguration, o.templateName(operator.PolicyRef, name)+string(roleStatus), pos))
			continue
		}
		if o.isActual || !o.spec.isSwitchable {
			o.renderErrorf(DependencyUnmet, pos, "%s of element %s waits for the operator %s, which %s", e.Name, o.element.name, name, problem)
		}
	}
	return waits
}

// resolve gives each dependency the name that the library gives its object. owner is the policy that declares them.
func (o *outline) resolve(declared []dependencySpec, defaultKind kind, owner string) []dependency {
	var resolved []dependency
	for i := range declared {
		s := &declared[i]
		k := cmp.Or(s.Kind, defaultKind)
		switch {
		case s.Name == "":
			o.renderErrorf(DependencyUnmet, s.Pos(), "a dependency in element %s has no name", o.element.name).fixf("give it one")
		case s.Element != "" && k != kindPolicy:
			o.renderErrorf(DependencyUnmet, s.Pos("element"), "the dependency on %s %s names an element, which only one on a Policy can", k, s.Name).
				fixf("depend on the Policy that contains it")
		case k != kindPolicy && !k.isTemplate() && s.APIVersion == "":
			o.renderErrorf(DependencyUnmet, s.Pos("kind"), "the dependency on %s %s needs an apiVersion", k, s.Name).
				fixf("give one, or use Policy, ConfigurationPolicy, OperatorPolicy or CertificatePolicy")
		default:
			resolved = append(resolved, o.resolveOne(s, k, owner))
		}
	}
	return resolved
}

func (o *outline) resolveOne(s *dependencySpec, k kind, owner string) dependency {
	d := onTemplate(k, s.Name, s.Pos("name"))
	if k == kindPolicy {
		d = o.onPolicy(s.Name, s.Pos("name"))
	}
	d.name = o.objectName(s, k, owner)
	d.isExternal = s.Raw
	if !k.isTemplate() { // A template is always in its cluster's namespace.
		d.namespace = cmp.Or(s.Namespace, d.namespace)
		d.isExternal = s.Raw || k != kindPolicy || s.Release != "" || d.namespace != o.settings.PolicyNamespace
	}
	d.apiVersion = cmp.Or(s.APIVersion, d.apiVersion)
	d.compliance = cmp.Or(s.Compliance, compliant)
	d.declared = s
	return d
}

// objectName returns the name of the object that a declared dependency refers to.
func (o *outline) objectName(s *dependencySpec, k kind, owner string) string {
	switch {
	case s.Raw:
		return s.Name
	case k != kindPolicy:
		return o.targetName(cmp.Or(s.PolicyRef, owner), s.Name)
	case s.Release != "":
		return s.Name + "-" + s.Release
	case s.Element != "":
		return s.Name + "-" + s.Element + "-" + o.suffixFor(s.Pos("element"))
	}
	return o.releaseScoped(s.Name)
}

// targetName is like templateName, but also accepts the name of an operator's -ns or -status template.
func (o *outline) targetName(policy, name string) string {
	for _, r := range []role{roleNamespace, roleStatus} {
		if operator, ok := strings.CutSuffix(name, string(r)); ok && o.spec.operator(operator) != nil {
			return o.templateName(policy, operator) + string(r)
		}
	}
	return o.templateName(policy, name)
}

func dependencyList(waits []dependency) *values.Value {
	items := make([]*values.Value, len(waits))
	for i, d := range waits {
		items[i] = mapOf(
			field("apiVersion", text(d.apiVersion)), field("kind", text(string(d.kind))),
			field("name", text(d.name)), field("namespace", text(d.namespace)), field("compliance", text(d.compliance)),
		)
	}
	return listOf(items...)
}
