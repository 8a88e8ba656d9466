package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

var elementRules = []Rule{
	elementRule(policystack.NameTooLong, diag.Error,
		"ACM keeps the name of a template, and <namespace>.<policy>-<element>-<cluster>, in a label of at most 63 characters. The warning counts disabled entries too, and a cluster name of 30.",
		"shorten the entry's name, the element's or policyNamespace"),
	elementRule(policystack.NameRepeated, diag.Error,
		"Of two objects with one name, only one reaches the cluster.",
		"rename one of them"),
	elementRule(policystack.TemplateNameShared, diag.Error,
		"The templates of all Policies share one namespace on a cluster, and ACM refuses the second of a name. Entries that a layer can turn on count too.",
		"rename the policy or the entry in one of the elements"),
	elementRule(policystack.PolicyRefDangles, diag.Error,
		"An entry is rendered only inside the policy that it refers to. Without one it is dropped, and nothing says so.",
		"set policyRef to the name of one of the element's policies"),
	elementRule(policystack.DependencyUnmet, diag.Error,
		"ACM accepts a dependency on anything, and the policy then stays Pending for ever. One on something that is merely off on this cluster is a warning.",
		"name something that is rendered, or turn off what waits for it"),
	elementRule(policystack.ConverterMissing, diag.Error,
		"Each of templateNames, or of a template's file, is a file converters/<name>.yaml in the element. In version 4 every template needs one, and every policy a template.",
		"add the file, or fix the name"),
	elementRule(policystack.ConverterUnused, diag.Warning,
		"A converter that no entry names, and that version 4 does not discover, is never rendered.",
		"name it under templateNames, or delete it"),
	elementRule(policystack.ValueInvalid, diag.Error,
		"The hub accepts a Policy whatever its templates say. A value that ACM does not know fails later, on each cluster.",
		"use one of the values that ACM takes"),
	elementRule(policystack.KeyUnread, diag.Error,
		"The library does not read this key, or not in this form. An unknown key is a warning unless the element has the library's schema checked, with the alias stack.",
		"remove the key"),
	elementRule(policystack.OperatorMalformed, diag.Error,
		"Layers merge into the element's map of operators, so a typo in a name makes a new, incomplete operator.",
		"use the name of one of the element's operators, or declare a whole one"),
	elementRule(policystack.PruningUnsafe, diag.Error,
		"ACM prunes only what it enforces. It deletes a template whose dependency is unmet, and that prunes the template's objects.",
		"remove pruneObjectBehavior or the dependency"),
	elementRule(policystack.VersionInLayer, diag.Error,
		"These keys upgrade a cluster. In a layer they would upgrade all that read it at once.",
		"move it to the cluster's file under fleet/"),
	elementRule(policystack.LayerKeyUnknown, diag.Error,
		"A layer may set any key, and one that no element reads changes nothing. Of config only the first level is checked.",
		"remove the key, or give it a default in the element's values.yaml"),
	elementRule(policystack.SetMemberUnknown, diag.Error,
		"A PolicySet takes any name for a member, and places only those that exist.",
		"list only the element's own policies"),
	elementRule(policystack.FleetFileMalformed, diag.Error,
		"A cluster's file under fleet/ picks its layers, and tells a hub whether to build it.",
		"give a value of the kind that the message names"),
	elementRule(policystack.LibrariesDiffer, diag.Warning,
		"Versions 1 to 3 of the policy library name and place objects differently. gpufleet renders them all as version 3 does.",
		"give every element the same version"),
	elementRule(policystack.StackKeyDiffers, diag.Error,
		"An element reads only the key under stack that is its chart's name in camel case. With another it renders nothing.",
		"rename the key or the chart"),
	elementRule(policystack.ElementNameClashes, diag.Error,
		"A release is named <element>-<cluster>, so element a on cluster b-c and element a-b on cluster c would be one.",
		"rename the element"),
	elementRule(policystack.RenderFailed, diag.Error,
		"The element gives no objects that a cluster would take: a template fails, a value has the wrong type, or the chart is not one that gpufleet renders.",
		"fix the template, or the values that it reads"),
}

func elementRule(lint policystack.Lint, worst diag.Severity, why, fix string) Rule {
	return Rule{ID: string(lint), Severity: worst, Why: why, Fix: fix, check: func(s *Subject, report Reporter) {
		for _, p := range s.Elements {
			if p.Lint != lint {
				continue
			}
			cited := report.At(p.Pos)
			if p.Fix != "" {
				cited = cited.Fixf("%s", p.Fix)
			}
			cited.Reportf(p.Severity, "%s", p.Message)
		}
	}}
}

// IsAboutElements reports whether a finding is about a fleet's ACM elements, which its clusters share.
func IsAboutElements(f diag.Finding) bool {
	return slices.ContainsFunc(elementRules, func(r Rule) bool { return r.ID == f.Rule })
}
