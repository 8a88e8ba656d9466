package policystack

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// informOnly is a template's remediationAction that the Policy's own does not override.
const informOnly = "InformOnly"

// An enum is the values that ACM's CRDs accept for a field.
type enum struct {
	words []string
	// also are other accepted spellings, which messages do not suggest.
	also []string
}

func enumOf(words, also string) enum { return enum{strings.Fields(words), strings.Fields(also)} }

var (
	severities        = enumOf("low medium high critical", "Low Medium High Critical")
	policyActions     = enumOf("inform enforce", "Inform Enforce")
	templateActions   = enumOf("inform enforce", "Inform Enforce informonly "+informOnly)
	compliances       = enumOf("musthave mustonlyhave mustnothave", "MustHave Musthave MustOnlyHave Mustonlyhave MustNotHave Mustnothave")
	metadataModes     = enumOf("musthave mustonlyhave", "MustHave Musthave MustOnlyHave Mustonlyhave")
	operatorModes     = enumOf("musthave mustnothave", "")
	approvals         = enumOf("Automatic None", "")
	prunings          = enumOf("None DeleteIfCreated DeleteAll", "")
	diffs             = enumOf("Log InStatus None", "")
	recreations       = enumOf("None IfRequired Always", "")
	removals          = enumOf("Keep Delete", "")
	groupRemovals     = enumOf("Keep DeleteIfUnused", "")
	states            = enumOf("Compliant NonCompliant Pending", "")
	selectorOperators = enumOf("In NotIn Exists DoesNotExist", "")
)

// isLiteral reports whether v is text that is not empty and has no template for ACM in it.
func isLiteral(v *values.Value) bool { return v.Text() != "" && !strings.Contains(v.Text(), "{{") }

func (r *report) oneOf(tree *values.Value, key string, e enum) {
	if v := tree.Get(key); isLiteral(v) && !slices.Contains(e.words, v.Text()) && !slices.Contains(e.also, v.Text()) {
		r.errorf(ValueInvalid, v.Pos(), "%s must be one of %s, and is %s", key, strings.Join(e.words, ", "), v).suggest("valid value", v.Text(), e.words)
	}
}

func (r *report) duration(tree *values.Value, key string, words ...string) {
	if v := tree.Get(key); isLiteral(v) && !slices.Contains(words, v.Text()) {
		if _, err := time.ParseDuration(v.Text()); err != nil || v.Kind() != values.String {
			r.errorf(ValueInvalid, v.Pos(), "%s must be a duration, and is %s", key, v).fixf("write it in hours, minutes or seconds, such as 720h")
		}
	}
}

var (
	csvName     = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*[.-]v?[0-9][\w.+-]*$`)
	bareVersion = regexp.MustCompile(`^v?[0-9]+(\.|$)|\.[xX]$`)
)

func (r *report) csvNames(v *values.Value) {
	if !isLiteral(v) {
		return
	}
	for name := range strings.SplitSeq(v.Text(), ",") {
		name = strings.TrimSpace(name)
		if !csvName.MatchString(name) || bareVersion.MatchString(name) {
			r.errorf(ValueInvalid, v.Pos(), "%q is not the name of a ClusterServiceVersion", name).fixf("give a whole name, such as oadp-operator.v1.4.2")
		}
	}
}

// lintEnums looks for values that ACM refuses.
func (c *component) lintEnums() {
	if action := c.settings.Global.RemediationAction; action != "" && action != "inform" && c.actual != nil {
		c.errorf(ValueInvalid, c.settings.Pos("global", "remediationAction"), "global.remediationAction can only be inform, and is %s", action).
			fixf("remove it: enforce would also reach the templates that must only inform")
	}
	for _, p := range c.spec.Policies {
		c.oneOf(p.Tree(), "severity", severities)
		c.oneOf(p.Tree(), "remediationAction", policyActions)
		for _, d := range p.Dependencies {
			c.oneOf(d.Tree(), "compliance", states)
		}
	}
	for _, e := range c.spec.entries {
		tree := e.Tree()
		c.oneOf(tree, "severity", severities)
		c.oneOf(tree, "remediationAction", templateActions)
		for _, d := range e.ExtraDependencies {
			c.oneOf(d.Tree(), "compliance", states)
		}
		switch e.kind {
		case kindConfiguration:
			c.lintConfiguration(e)
		case kindOperator:
			c.lintOperator(tree)
		default:
			for _, key := range []string{"minimumDuration", "minimumCADuration", "maximumDuration", "maximumCADuration"} {
				c.duration(tree, key)
			}
		}
	}
}

func (r *report) lintConfiguration(e *entry) {
	r.oneOf(e.Tree(), "complianceType", compliances)
	r.oneOf(e.Tree(), "pruneObjectBehavior", prunings)
	r.duration(e.Tree().Get("evaluationInterval"), "compliant", "never", "watch")
	r.duration(e.Tree().Get("evaluationInterval"), "noncompliant", "never", "watch")
	for _, ref := range e.converters {
		r.oneOf(ref.Tree(), "complianceType", compliances)
		r.oneOf(ref.Tree(), "metadataComplianceType", metadataModes)
		r.oneOf(ref.Tree(), "recordDiff", diffs)
		r.oneOf(ref.Tree(), "recreateOption", recreations)
	}
}

func (r *report) lintOperator(tree *values.Value) {
	r.oneOf(tree, "complianceType", operatorModes)
	r.oneOf(tree, "upgradeApproval", approvals)
	r.oneOf(tree.Get("removalBehavior"), "operatorGroups", groupRemovals)
	for _, key := range []string{"subscriptions", "clusterServiceVersions", "customResourceDefinitions"} {
		r.oneOf(tree.Get("removalBehavior"), key, removals)
	}
	r.csvNames(tree.Get("subscription", "startingCSV"))
	for _, version := range tree.Get("versions").Items() {
		r.csvNames(version)
	}
}
