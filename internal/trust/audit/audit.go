// Package audit compares a cluster's real roles, admission policies and their bindings with what was reviewed: the
// pinned charts as Helm renders them, and the files of chart fence. It reports what it could not compare as well.
package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/chart"
)

// The rules of the findings.
const (
	ruleRoles       = "chart-roles-differ"
	ruleUnsafe      = "chart-reduction-unsafe"
	ruleFence       = "fence-differs"
	ruleNotCompared = "chart-not-compared"
)

const mayListFix = "apply deploy/rbac.yaml, whose role gpufleet-read-rbac grants that"

// Reviewed is what a cluster is compared with. Either field may be nil.
type Reviewed struct {
	Pins   *chart.Pins
	Fences []*Fence
}

// A Report is the result of Compare.
type Report struct{ Roles, Fence Part }

// A Part is the result for the charts' roles, or for the fences.
type Part struct {
	// Expected is set if anything was reviewed, or if the fleet or the cluster shows that something should have been.
	Expected bool
	// Compared and NotCompared describe what was and was not looked at. Differing names the objects that are not as reviewed.
	Compared, NotCompared, Differing []string
	// Unreviewed are the charts that run or should, and for which nothing was reviewed.
	Unreviewed []string
	// Digests are the SHA-256 of the reviewed files that were used, by name.
	Digests map[string]string
	// Findings have an error for each of Differing, and a warning for each of NotCompared.
	Findings diag.Findings

	cluster *Cluster
}

// Compare compares a cluster that was read live with what was reviewed. It runs helm.
func Compare(ctx context.Context, result *analysis.Result, cluster *Cluster, reviewed Reviewed) Report {
	r := Report{Roles: Part{cluster: cluster, Digests: map[string]string{}}, Fence: Part{cluster: cluster, Digests: map[string]string{}}}
	r.Roles.charts(ctx, result, reviewed.Pins)
	r.Fence.fences(result.Fleet, reviewed.Fences)
	return r
}

func (p *Part) add(severity diag.Severity, rule, message, fix string) {
	at := p.cluster.at
	p.Findings = append(p.Findings, diag.Finding{
		Rule: rule, Severity: severity, Message: message, Fix: fix, Pos: at, Related: []diag.Note{{Pos: at}}, Nodes: []string{},
	})
}

// differsf reports an error whose message begins with the object's name.
func (p *Part) differsf(rule string, subject fmt.Stringer, fix, format string, args ...any) {
	if !slices.Contains(p.Differing, subject.String()) {
		p.Differing = append(p.Differing, subject.String())
	}
	p.add(diag.Error, rule, subject.String()+" "+fmt.Sprintf(format, args...), fix)
}

func (p *Part) skip(what, why, fix string) {
	p.NotCompared = append(p.NotCompared, what)
	p.add(diag.Warning, ruleNotCompared, fmt.Sprintf("%s were not compared: %s", what, why), fix)
}

// objects compares each reviewed object with the cluster's, and looks for other bindings of the roles that they bind.
func (p *Part) objects(reviewed set, rule, of, fix string) {
	for _, o := range reviewed.sorted() {
		if found := p.cluster.differences(o); len(found) > 0 {
			p.differsf(rule, o.key(), fix, "is not as in %s: it %s", of, strings.Join(found, "; it "))
		}
	}
	bound := map[key]bool{}
	for _, b := range reviewed.bindings() {
		bound[b.role()] = reviewed[b.role()] != nil
	}
	for _, b := range p.cluster.objects.bindings() {
		if reviewed[b.key()] == nil && bound[b.role()] && len(b.Subjects) > 0 {
			p.differsf(rule, b.key(), "delete it", "is not in %s, and gives its %s to %s", of, b.role(), diag.List(b.subjects()))
		}
	}
}
