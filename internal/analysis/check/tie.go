package check

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var wrongCluster = Rule{
	ID: "wrong-cluster", Severity: diag.Error, Mandatory: true,
	Why: "One cluster's fleet would drain and repartition the nodes of another. " + fleet.KeyUID + " in fleet/<cluster>.yaml ties it to " +
		"the cluster whose Namespace kube-system has that UID. Without it, the name that apply recorded on that Namespace must match.",
	Fix:   "choose the right --context, --cluster or dump; to move the fleet to a rebuilt cluster, set " + fleet.KeyUID + " to the new UID",
	check: inFleet(checkTie),
}

// OnlyWrongCluster returns only the errors of wrong-cluster, if there are any.
// The other findings would advise changing the fleet to suit a cluster that is not its own.
func OnlyWrongCluster(findings diag.Findings) diag.Findings {
	var own diag.Findings
	for _, f := range findings {
		if f.Rule == wrongCluster.ID && f.Severity == diag.Error {
			own = append(own, f)
		}
	}
	if len(own) == 0 {
		return findings
	}
	return own
}

func checkTie(s *Subject, c *fleet.Cluster, report Reporter) {
	if c.File == "" {
		return
	}
	for _, layer := range c.Layers {
		if layer.Get(fleet.KeyUID) != nil {
			report.At(layer.Locate(fleet.KeyUID)).Fixf("move it to %s", c.File).
				Errorf("%s is not read in a layer, so it ties nothing", fleet.KeyUID)
		}
	}
	var seen site.Cluster
	if s.Observed != nil {
		seen = s.Observed.Site.Cluster
	}
	atUID := report.At(c.Entry.Locate(fleet.KeyUID))
	switch {
	case c.Entry.Get(fleet.KeyUID) == nil:
		checkUntied(c, seen, report.At(diag.Pos{File: c.File, Line: 1, Column: 1}))
	case c.UID == "":
		// An unset shell variable leaves an empty value, in a file that then looks tied to a cluster.
		atUID.Fixf("give the output of kubectl get namespace kube-system -o jsonpath={.metadata.uid}, or remove the key and let apply write it").
			Errorf("%s has no UID", fleet.KeyUID)
	case seen.UID != "" && seen.UID != c.UID:
		atUID.Fixf("choose the right --context, --cluster or dump; if %s was rebuilt as this cluster, move the fleet to it by setting %s: %s", c.Name, fleet.KeyUID, seen.UID).
			Errorf("%s is tied to another cluster, whose kube-system has the UID %q; this one's has %q%s", c.Name, c.UID, seen.UID, otherName(c, seen))
	default:
		checkCopies(c, atUID)
	}
}

// otherName says what else the observed cluster is known as, if anything.
func otherName(c *fleet.Cluster, seen site.Cluster) string {
	if others := c.OthersTiedTo(seen.UID); len(others) > 0 {
		return ", to which the fleet ties " + diag.List(others)
	}
	if seen.AdoptedAs != "" && seen.AdoptedAs != c.Name {
		return fmt.Sprintf(", and it was adopted as %q", seen.AdoptedAs)
	}
	return ""
}

func checkUntied(c *fleet.Cluster, seen site.Cluster, report Reporter) {
	if others := c.OthersTiedTo(seen.UID); len(others) > 0 {
		report.Fixf("choose the right --context, --cluster or dump; if %s is this cluster now, move the key %s to its file", c.Name, fleet.KeyUID).
			Errorf("this cluster is not %s: the fleet ties %s to its kube-system, %s", c.Name, diag.List(others), seen.UID)
		return
	}
	if seen.AdoptedAs != "" && seen.AdoptedAs != c.Name {
		report.Fixf("choose the right --context, --cluster or dump; if the cluster was renamed or rebuilt as %s, move the fleet to it by adding %s: %s", c.Name, fleet.KeyUID, seen.UID).
			Errorf("this cluster was adopted as %q, and is not %s (annotation %s of the Namespace kube-system)", seen.AdoptedAs, c.Name, site.AnnotationCluster)
	}
}

// checkCopies finds a cluster's file that was copied with its UID. It only warns,
// as the UID is also how a user says that a cluster has a new name.
func checkCopies(c *fleet.Cluster, report Reporter) {
	others := c.OthersTiedTo(c.UID)
	if len(others) == 0 {
		return
	}
	names := slices.Sorted(slices.Values(append(others, c.Name)))
	report.Fixf("remove %s from each file that was copied; apply writes the right one", fleet.KeyUID).
		Warnf("%s are tied to the same cluster, by the UID %q", diag.List(names), c.UID)
}
