package policystack

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An outline is the names of a component's objects and what each waits for,
// which is all that most lints need. No converter runs to make one.
type outline struct {
	*component
	// isActual is set if the outline contains only what is on. Otherwise it contains all that a layer could turn on.
	isActual bool
	policies []*policy
	sets     []*setSpec
}

type policy struct {
	*policySpec
	name      string
	waits     []dependency
	templates []*template
}

// A template is one of a Policy's policy-templates.
type template struct {
	entry *entry
	kind  kind
	name  string
	// role distinguishes an entry's own template from the two that accompany an OperatorPolicy.
	role  role
	waits []dependency
}

// A role is a template's purpose within its entry. Its value is the suffix of the template's name.
type role string

const (
	roleOwn       role = ""
	roleNamespace role = "-ns"
	roleStatus    role = "-status"
)

func newOutline(c *component, isActual bool) *outline {
	o := &outline{component: c, isActual: isActual}
	byPolicy := map[string][]*entry{}
	for _, e := range c.spec.entries {
		if o.has(e.Name, e.Enabled) {
			byPolicy[e.PolicyRef] = append(byPolicy[e.PolicyRef], e)
		}
	}
	for i := range c.spec.Policies {
		if p := &c.spec.Policies[i]; o.has(p.Name, p.Enabled) && len(byPolicy[p.Name]) > 0 {
			o.addPolicy(p, byPolicy[p.Name])
		}
	}
	for i := range c.spec.PolicySets {
		if set := &c.spec.PolicySets[i]; o.has(set.Name, set.Enabled) && len(set.Policies) > 0 {
			o.sets = append(o.sets, set)
		}
	}
	return o
}

func (o *outline) has(name string, enabled bool) bool {
	if o.isActual {
		return o.spec.isOn(name, enabled)
	}
	return o.spec.mayBeOn(name, enabled)
}

// renderErrorf reports an error that would stop the library from rendering. It is fatal only in an actual outline.
func (o *outline) renderErrorf(lint Lint, pos diag.Pos, format string, args ...any) *Problem {
	p := o.errorf(lint, pos, format, args...)
	p.fatal = o.isActual
	return p
}

func (o *outline) addPolicy(declared *policySpec, entries []*entry) {
	p := &policy{policySpec: declared, name: o.releaseScoped(declared.Name)}
	if o.spec.OrderPolicies && len(o.policies) > 0 {
		p.waits = []dependency{o.onPolicy(o.policies[len(o.policies)-1].name, o.spec.Pos("orderPolicies"))}
	}
	p.waits = append(p.waits, o.resolve(p.Dependencies, kindPolicy, p.Name)...)

	var chain []*template
	for _, e := range entries {
		listed, ordered := o.templatesOf(e)
		p.templates = append(p.templates, listed...)
		chain = append(chain, ordered...)
	}
	if p.OrderManifests == nil && o.spec.OrderManifests || p.OrderManifests != nil && *p.OrderManifests {
		for i, t := range chain[1:] {
			t.waits = slices.Insert(t.waits, 0, onTemplate(chain[i].kind, chain[i].name, t.entry.place()))
		}
	}
	o.policies = append(o.policies, p)
}

// templatesOf returns an entry's templates as a Policy lists them, and as orderManifests chains them.
func (o *outline) templatesOf(e *entry) (listed, ordered []*template) {
	own := &template{entry: e, kind: e.kind, name: o.templateName(e.PolicyRef, e.Name)}
	own.waits = append(o.operatorWaits(e), o.resolve(e.ExtraDependencies, kindConfiguration, e.PolicyRef)...)
	if e.kind != kindOperator {
		return []*template{own}, []*template{own}
	}
	companion := func(r role) *template {
		return &template{entry: e, kind: kindConfiguration, name: own.name + string(r), role: r}
	}
	namespace := companion(roleNamespace)
	status := companion(roleStatus)
	if e.removes() { // The namespace stays, since other operators may share it.
		return []*template{status, own}, []*template{own, status}
	}
	return []*template{namespace, status, own}, []*template{namespace, own, status}
}

// place returns where the entry is named.
func (e *entry) place() diag.Pos { return e.Pos("name") }

func (e *entry) removes() bool { return strings.EqualFold(e.ComplianceType, "mustnothave") }

func (o *outline) templateName(policy, entry string) string {
	if !o.spec.SuffixTemplateNames {
		return policy + "-" + entry
	}
	return policy + "-" + entry + "-" + o.suffixFor(o.spec.Pos("suffixTemplateNames"))
}

// suffixFor returns the cluster's name as a suffix. If the library could not derive it, the error is reported at pos.
func (o *outline) suffixFor(pos diag.Pos) string {
	suffix := o.clusterSuffix()
	if suffix == "" {
		o.renderErrorf(RenderFailed, pos, "the cluster's name cannot be derived from the release's, because the chart in %s is named %s",
			o.element.name, o.element.chart.name).
			fixf("give the chart the name of its directory, in lower case and with hyphens")
		return o.cluster.Name
	}
	return suffix
}
