package policystack

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// installPolicy is the policy that contains every operator in version 4.
const installPolicy = "install"

// The keys that version 4 reads, from its values.schema.json.
var (
	specKeys4 = strings.Fields("enabled config default policies operatorPolicies policySets suffixTemplateNames disablePlacements usePolicySetsPlacements")
	// listKeys4 has default, since every policy and entry is resolved against it.
	listKeys4   = strings.Fields("default policies operatorPolicies policySets")
	defaultKeys = strings.Fields("remediationAction severity categories controls standards")
	policyKeys  = strings.Fields(`enabled description categories controls standards severity remediationAction disabled dependencies
		orderManifests hubTemplateOptions templates`)
	// objectKeys are the keys of a template that apply to each of its objects.
	objectKeys   = strings.Fields("metadataComplianceType recordDiff recreateOption objectSelector")
	templateKeys = append(strings.Fields(`enabled description severity remediationAction complianceType extraDependencies waitForOperator
		ignorePending customMessage evaluationInterval namespaceSelector disableTemplating pruneObjectBehavior file config`), objectKeys...)
	operatorKeys = strings.Fields(`enabled description severity complianceType extraDependencies waitForOperator ignorePending
		namespace displayName versions operatorGroup subscription upgradeApproval removalBehavior clusterMonitoring`)
)

// replacedIn4 says what version 4 has in place of each key of version 3 that it dropped.
var replacedIn4 = map[string]string{
	"configPolicies":           "make each entry a file converters/<policy>/<name>.yaml, with its settings under policies.<policy>.templates.<name>",
	"certificatePolicies":      "keep them in an element of version 3",
	"toggles":                  "set enabled on the policy, template or operator itself",
	"orderPolicies":            "give each policy dependencies",
	"policyRef":                "remove it: a template is in the policy that it is under, and an operator is in install",
	"rawTemplate":              "remove it: a converter that writes a list is raw",
	"templateNames":            "list the converters under file",
	"templateParameters":       "put them under config, and read them as .Config",
	"enableTemplateParameters": "remove it: every converter has .Config",
}

var (
	exactActions = enumOf("inform enforce", "")
	onlyInforms  = enumOf(informOnly, "")
)

// discovers reports whether the element's library finds its policies among the converters, as version 4 does.
func (e *Element) discovers() bool { return e.chart.major >= discoveringMajor }

// discoveredAs returns the policy and the template that version 4 takes a file for, if it is one.
func discoveredAs(file string) (policy, template string, found bool) {
	name, isYAML := strings.CutSuffix(file, ".yaml")
	parts := strings.Split(name, "/")
	if !isYAML || len(parts) != 3 || strings.Contains(name, "/_") {
		return "", "", false
	}
	return parts[1], parts[2], true
}

// discover lists the templates that the converters make, by policy.
func (e *Element) discover() {
	e.discovered = map[string][]string{}
	for _, file := range slices.Sorted(maps.Keys(e.converters)) {
		if policy, template, found := discoveredAs(file); found {
			e.discovered[policy] = append(e.discovered[policy], template)
			continue
		}
		// Helm would follow a link to a folder, and find policies in it.
		mayBePolicy := strings.Count(file, "/") <= 1 && !strings.Contains(file, "/_")
		if _, err := e.files.Get(file); err != nil && mayBePolicy {
			e.fatalf(ConverterMissing, e.start(file), "element %s: %v", e.name, err).fixf("put the files themselves there")
		}
	}
}

// fallbacks are what a policy of version 4 takes from default, and what its entries take from it.
type fallbacks struct {
	RemediationAction string `json:"remediationAction"`
	Severity          string `json:"severity"`
}

// readFallbacks returns the action and the severity that a map sets, and those of outer where it sets none.
func (r *specReader) readFallbacks(tree *values.Value, path string, actions enum, outer fallbacks) fallbacks {
	var own fallbacks
	r.decode(pick(tree, "remediationAction", "severity"), path, &own)
	r.oneOf(tree, "remediationAction", actions)
	r.oneOf(tree, "severity", severities)
	return fallbacks{cmp.Or(own.RemediationAction, outer.RemediationAction), cmp.Or(own.Severity, outer.Severity)}
}

// readDiscovered reads the lists of version 4 into the policies and entries that version 3 declares.
func (r *specReader) readDiscovered(tree *values.Value) {
	r.spec.isSwitchable = true
	path := r.path + ".default"
	given := r.known(tree.Get("default"), path, defaultKeys)
	defaults := r.readFallbacks(given, path, exactActions, fallbacks{"inform", "low"})
	r.decode(omit(given, "remediationAction", "severity"), path, &r.spec.Default)

	policies := r.byName(tree.Get("policies"), r.path+".policies")
	operators := r.byName(tree.Get("operatorPolicies"), r.path+".operatorPolicies")
	names := slices.AppendSeq(policies.Keys(), maps.Keys(r.element.discovered))
	if len(operators.Fields()) > 0 {
		names = append(names, installPolicy)
	}
	for _, name := range sortedSet(names) {
		if name == installPolicy {
			r.readPolicy(name, policies.Field(name), operators, defaults)
		} else {
			r.readPolicy(name, policies.Field(name), nil, defaults)
		}
	}

	r.decode(pick(tree, "policySets"), r.path, r.spec)
	for i := range r.spec.PolicySets {
		r.spec.PolicySets[i].Enabled = isNotOff(r.spec.PolicySets[i].Tree())
	}
}

func (r *specReader) readPolicy(name string, given values.Field, operators *values.Value, defaults fallbacks) {
	path := r.path + ".policies." + name
	files := r.element.discovered[name]
	pos := given.Pos.Or(operators.Pos())
	if len(files) > 0 {
		pos = given.Pos.Or(r.element.start(converterFile(name + "/" + files[0])))
	}
	tree := r.known(given.Value, path, policyKeys)
	own := r.readFallbacks(tree, path, exactActions, defaults)
	templates := r.byName(tree.Get("templates"), path+".templates")
	names := sortedSet(slices.Concat(templates.Keys(), files))
	if len(names)+len(operators.Fields()) == 0 {
		r.blockf(ConverterMissing, pos, "policy %s of element %s has no templates", name, r.element.name).
			fixTypo(name, slices.Sorted(maps.Keys(r.element.discovered)), "add a file to converters/"+name)
	}
	first := r.readOrder(tree, path, names)
	isOrdered := len(first) > 0

	var p policySpec
	r.decode(named(omit(tree, "remediationAction", "severity", "orderManifests", "templates"), name, pos), path, &p)
	p.Enabled = isNotOff(tree)
	p.RemediationAction = own.RemediationAction
	p.Severity = own.Severity
	p.OrderManifests = &isOrdered
	r.spec.Policies = append(r.spec.Policies, p)

	rest := slices.DeleteFunc(names, func(name string) bool { return slices.Contains(first, name) })
	for _, template := range append(first, rest...) {
		e := r.readTemplate(name, template, templates.Field(template), own)
		if isOrdered && len(operators.Fields()) > 0 && e.Enabled && len(e.WaitForOperator) > 0 {
			r.blockf(DependencyUnmet, e.Pos("waitForOperator"), "%s of element %s waits for an operator, and orderManifests makes the operators of %s wait for it",
				e.Name, r.element.name, name).
				fixf("move the ordered templates to another policy")
		}
	}
	for _, operator := range sortedSet(operators.Keys()) {
		r.readOperator(operators.Field(operator), own)
	}
}

// readOrder returns the templates that a policy's orderManifests puts first.
func (r *specReader) readOrder(policy *values.Value, path string, templates []string) []string {
	var given struct {
		OrderManifests []string `json:"orderManifests"`
	}
	r.decode(pick(policy, "orderManifests"), path, &given)
	var order []string
	for i, name := range given.OrderManifests {
		pos := policy.Get("orderManifests").Items()[i].Pos()
		switch {
		case !slices.Contains(templates, name):
			r.blockf(DependencyUnmet, pos, "%s.orderManifests lists %s, which is not a template of that policy", path, name).suggest("template", name, templates)
		case slices.Contains(order, name):
			r.blockf(DependencyUnmet, pos, "%s.orderManifests lists %s twice", path, name).fixf("remove one")
		default:
			order = append(order, name)
		}
	}
	return order
}

func (r *specReader) readTemplate(policy, name string, given values.Field, outer fallbacks) *entry {
	path := r.path + ".policies." + policy + ".templates." + name
	ownFile := policy + "/" + name
	pos := given.Pos.Or(r.element.start(converterFile(ownFile)))
	tree := r.known(given.Value, path, templateKeys)
	common := omit(omit(tree, objectKeys...), "remediationAction", "severity", "file", "config")
	e := r.readEntry(kindConfiguration, policy, named(common, name, pos), path, r.readFallbacks(tree, path, onlyInforms, outer))
	e.config = r.byName(tree.Get("config"), path+".config")

	var listed struct {
		File names `json:"file"`
	}
	r.decode(pick(tree, "file"), path, &listed)
	files := listed.File
	switch discovered := r.element.discovered[policy]; {
	case len(files) > 0:
		pos = tree.Locate("file")
	case slices.Contains(discovered, name):
		files = names{ownFile}
	default:
		r.blockf(ConverterMissing, pos, "template %s of policy %s has no file in element %s", name, policy, r.element.name).
			fixTypo(name, discovered, "add "+converterFile(ownFile)+", or name another under file")
	}
	e.converters = make([]converterRef, len(files))
	for i, file := range files {
		r.decode(named(pick(tree, objectKeys...), file, pos), path, &e.converters[i])
	}
	return e
}

func (r *specReader) readOperator(given values.Field, outer fallbacks) {
	if !given.Value.IsSet() {
		return
	}
	path := r.path + ".operatorPolicies." + given.Key
	tree := r.known(given.Value, path, operatorKeys)
	common := omit(tree, "severity", "clusterMonitoring")
	e := r.readEntry(kindOperator, installPolicy, named(common, given.Key, given.Pos), path, r.readFallbacks(tree, path, exactActions, outer))
	var own struct {
		ClusterMonitoring bool `json:"clusterMonitoring"`
	}
	r.decode(pick(tree, "clusterMonitoring"), path, &own)
	e.clusterMonitoring = own.ClusterMonitoring
	e.Subscription.Source = cmp.Or(e.Subscription.Source, "redhat-operators")
	e.Subscription.SourceNamespace = cmp.Or(e.Subscription.SourceNamespace, "openshift-marketplace")
	if e.Subscription.Name == "" {
		r.blockf(OperatorMalformed, given.Pos, "operator %s of element %s has no subscription.name", given.Key, r.element.name).
			fixTypo(given.Key, r.element.defaults.At(r.path).Get("operatorPolicies").Keys(), "set it to the name of the operator's package")
	}
}

// readEntry adds a template or an operator, from the keys that it shares with an entry of version 3.
func (r *specReader) readEntry(k kind, policy string, tree *values.Value, path string, resolved fallbacks) *entry {
	e := &entry{kind: k, PolicyRef: policy, RemediationAction: resolved.RemediationAction, Severity: resolved.Severity}
	r.decode(tree, path, e)
	e.Enabled = isNotOff(tree)
	if !tree.Get("ignorePending").IsSet() {
		e.IgnorePending = len(e.WaitForOperator) > 0
	}
	r.spec.entries = append(r.spec.entries, e)
	return e
}

// blockf reports an error that stops the library from rendering the element, if the element is enabled.
func (r *specReader) blockf(lint Lint, pos diag.Pos, format string, args ...any) *Problem {
	p := r.errorf(lint, pos, format, args...)
	r.spec.blockers = append(r.spec.blockers, p)
	return p
}

// byName returns tree if it is a map. Anything else that is set is reported.
func (r *specReader) byName(tree *values.Value, path string) *values.Value {
	if tree.Kind() == values.Map {
		return tree
	}
	if tree.IsSet() {
		r.fatalf(RenderFailed, tree.Pos(), "%s must be a map in version %d of the library, and is %s", path, r.element.chart.major, tree.Kind()).
			fixf("put each value under its name")
	}
	return nil
}

// known returns a map with only its valid keys, and reports the others.
func (r *specReader) known(tree *values.Value, path string, valid []string) *values.Value {
	tree = r.byName(tree, path)
	for _, f := range omit(tree, valid...).Fields() {
		r.unread(values.Problem{Pos: f.Pos, Path: path, Key: f.Key, Valid: valid})
	}
	return pick(tree, valid...)
}

// named returns a map with the key name, which is at pos.
func named(tree *values.Value, name string, pos diag.Pos) *values.Value {
	return values.NewMap(pos, tree.Fields()...).With([]string{"name"}, values.NewString(pos, name))
}

func isNotOff(tree *values.Value) bool {
	enabled, isBool := tree.Get("enabled").Bool()
	return enabled || !isBool
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
