package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Setting is a change.Difference in the words that every format uses.
type Setting struct {
	// Kind has no text from the input.
	Kind, Name string
	// Before and After are empty where the thing is absent.
	Before, After string
	// Remark has no text from the input. Warns is set if it needs attention.
	Remark string
	Warns  bool
}

var settingKinds = map[change.Kind]string{
	change.KindChart: "chart", change.KindValue: "value", change.KindPluginConfig: "plugin config",
	change.KindMIGConfig: "MIG config", change.KindClass: "DeviceClass", change.KindQuota: "quota", change.KindSetting: "setting",
	change.KindController: "controller",
}

func settingOf(d change.Difference) Setting {
	s := Setting{Kind: settingKinds[d.Kind], Name: strings.TrimSpace(d.Name + " " + d.Key), Before: change.Short(d.Before), After: change.Short(d.After)}
	if d.Kind == change.KindValue {
		s.Name = d.Key
		if d.Name == string(site.DRAChart) {
			s.Kind = "DRA value"
		}
	}
	if d.Used != nil {
		s.Remark = fmt.Sprintf("%d in use", *d.Used)
	}
	if d.OverQuota {
		s.Remark += ", which is over the new quota"
		s.Warns = true
	}
	return s
}

// Settings returns what the install changes. defaults are the values that only move with their chart.
func (r PlanReport) Settings() (stated, defaults []Setting) {
	newChart := len(r.Of(change.KindChart)) > 0
	newDriver := r.Restarts != nil && slices.ContainsFunc(r.Restarts.Drivers, changesVersion)
	for _, d := range r.Differences {
		if d.ByDefault && newChart && (d.Key != "driver.version" || !newDriver) {
			defaults = append(defaults, settingOf(d))
		} else {
			stated = append(stated, settingOf(d))
		}
	}
	return stated, defaults
}

// PrunedSettings returns what the last install changes, after the nodes have moved.
func (r PlanReport) PrunedSettings() []Setting {
	var pruned []Setting
	for _, d := range r.Pruned {
		pruned = append(pruned, settingOf(d))
	}
	return pruned
}

// RestartSentences says in sentences what the install does to running pods, the driver first.
func (r PlanReport) RestartSentences() []string {
	in := r.Restarts
	if in == nil {
		return nil
	}
	var sentences []string
	for _, d := range in.Drivers {
		sentences = append(sentences, driverSentences(d)...)
	}
	if len(in.Cordons) > 0 {
		sentences = append(sentences, operatorSentence(in))
	}
	for _, group := range GroupBy(in.Components, func(c change.Rollout) string { return c.Action }) {
		sentences = append(sentences, componentSentence(group))
	}
	for _, h := range in.Hazards {
		// A hazard with a fix is among the findings.
		if h.Fix == "" {
			sentences = append(sentences, strings.ToUpper(h.Message[:1])+h.Message[1:]+".")
		}
	}
	return append(sentences, in.Unknown...)
}

func componentSentence(alike []change.Rollout) string {
	var names, causes []string
	for _, c := range alike {
		names = append(names, c.Component)
		// A new chart restarts a component whatever else changes.
		if slices.Contains(c.Settings, change.ChartVersion) {
			causes = append(causes, change.ChartVersion)
		} else {
			causes = append(causes, c.Settings...)
		}
	}
	slices.Sort(causes)
	lead := map[string]string{"rolls": "Restarted with no drain", "added": "Added", "removed": "Removed"}[alike[0].Action]
	return fmt.Sprintf("%s, for %s: %s.", lead, diag.List(slices.Compact(causes)), strings.Join(names, ", "))
}

func driverSentences(d *change.DriverRestart) []string {
	var names []string
	for _, n := range d.Nodes {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	where := cmp.Or(diag.List(names), "the nodes of pool "+diag.List(d.Pools))
	cause := diag.List(d.Settings)
	var sentences []string
	sayf := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	switch {
	case d.Effect == change.DriverAdded:
		sayf("The operator installs its driver %s on %s, at once.", d.After, where)
	case d.Effect == change.DriverRemoved:
		sayf("The operator takes its driver away from %s, at once and with no drain.", where)
	case changesVersion(d):
		sayf("The driver goes from %s to %s on %s.", d.Before, d.After, where)
		if d.Unpinned {
			sayf("It moves with the chart, as the fleet pins none. To keep it, set driver.version to %s.", d.Before)
		}
	case d.Effect == change.DriverLoaded:
		sayf("The driver is reloaded on %s, for %s.", where, cause)
	case d.Effect.Outdates():
		sayf("The driver's pod is replaced on %s, for %s.", where, cause)
	}
	if d.Effect.Outdates() && !d.Automatic {
		sayf("As autoUpgrade is off, each of those pods stays as it is until it is deleted.")
	}
	if len(d.Undecided) > 0 && d.Effect != change.DriverLoaded {
		sayf("The input cannot show a change to %s, which would restart the driver.", diag.List(d.Undecided))
	}
	return sentences
}

func operatorSentence(in *plan.Restarts) string {
	evicts := "evicts no pod"
	if len(in.Evicts) > 0 {
		evicts = "evicts " + diag.List(in.Evicts)
	}
	text := fmt.Sprintf("At the install the operator, and not apply, cordons %s, and %s.", diag.List(in.Cordons), evicts)
	switch len(in.Hold) {
	case 0:
		return text
	case len(in.Cordons):
		return text + " Holding the drivers first prevents that."
	}
	return text + " Holding the drivers first prevents that on " + diag.List(in.Hold) + "."
}

// NotCompared returns a sentence for each thing that could not be compared.
func (r PlanReport) NotCompared() []string {
	var sentences []string
	for _, gap := range r.Gaps {
		sentences = append(sentences, "Not compared: "+gap.Message+".")
	}
	return sentences
}

// PoolChange is ChangeOf, also for an entry of a comparison with an earlier fleet whose nodes are replaced.
func PoolChange(n plan.NodePlan) Change {
	c := ChangeOf(n)
	if n.Replaced {
		c.Action = "replace"
		needs := TemplateNeeds(plan.Replacement{Labels: n.After.Labels, Taints: n.After.Taints})
		c.Remarks = []string{"its node template needs " + strings.Join(needs, ", ")}
	}
	return c
}

func (t *planText) pools() {
	if t.Against == nil || len(t.Against.Pools) == 0 {
		return
	}
	t.heading("Pools")
	abridged(t.page, t.Against.Pools, planRows, "  ", func(n plan.NodePlan) {
		c := PoolChange(n)
		t.line("  %-9s %s %s", c.Action, n.Name, nodeDestination(n))
		for _, detail := range append(nodeDetails(n)[:1], c.Remarks...) {
			t.line("  %-9s   %s", "", detail)
		}
	})
}

func (t *planText) install() {
	stated, defaults := t.Settings()
	t.settings("Install", stated)
	if len(defaults) > 0 {
		t.line("  and %s of the new release: see -o json", diag.Count(len(defaults), "default"))
	}
	if restarts := t.RestartSentences(); len(restarts) > 0 {
		t.heading("What the install restarts")
		abridged(t.page, restarts, 2*planRows, "  ", func(sentence string) { t.line("  %s", sentence) })
	}
}

// settings limits each kind by itself, so that many of one cannot crowd out another.
func (t *planText) settings(title string, settings []Setting) {
	if len(settings) == 0 {
		return
	}
	t.heading(title)
	for _, group := range GroupBy(settings, func(s Setting) string { return s.Kind }) {
		warned := slices.DeleteFunc(slices.Clone(group), func(s Setting) bool { return !s.Warns })
		group = slices.Concat(warned, slices.DeleteFunc(group, func(s Setting) bool { return s.Warns }))
		abridged(t.page, group, 2*planRows, strings.Repeat(" ", 16), func(s Setting) {
			t.line("  %-13s %s: %s", s.Kind, s.Name, s.text())
		})
	}
}

func (s Setting) text() string {
	isConfig := strings.HasSuffix(s.Kind, "config")
	text := s.Before + " → " + s.After
	switch {
	case s.Before == "" && isConfig:
		text = "added"
	case s.After == "" && isConfig:
		text = "removed"
	case s.Before == "":
		text = "(none) → " + s.After
	case s.After == "":
		text += "(none)"
	}
	if s.Remark != "" {
		text += " (" + s.Remark + ")"
	}
	return text
}
