package render

import (
	"cmp"
	"fmt"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// installOf is empty where there is no Site, or it lacks the chart.
func installOf(chart site.Chart, s *site.Site) site.Install {
	switch {
	case s == nil:
	case chart == site.OperatorChart && s.Operator != nil:
		return s.Operator.Install
	case chart == site.DRAChart && s.DRA != nil:
		return s.DRA.Install
	}
	return site.Install{}
}

// A handover is what the tool that installs will find when it is given new files.
type handover struct {
	// controller is empty for Helm.
	controller site.Controller
	narrow     bool
	// observed is the cluster, and earlier the files that it was given before. Either may be nil.
	observed, earlier *site.Site
}

// check refuses files that would take a release from running work.
func (h handover) check(out *fleet.Output) error {
	// Helm leaves alone a release that is not named. A controller may uninstall it, and --narrow would say that it can go.
	if len(out.Undeclared) > 0 && (h.controller != "" || h.narrow) {
		return fmt.Errorf("cluster %s: nodes may still use %s, which the fleet no longer declares; keep it under gpu.components until they have moved and --narrow has dropped it",
			out.Cluster, diag.List(out.Undeclared))
	}
	if h.controller == "" {
		return nil
	}
	return h.checkPlaces(out)
}

// checkPlaces refuses a release that changes its place, which no controller
// does without removing it or installing it twice.
func (h handover) checkPlaces(out *fleet.Output) error {
	for _, r := range out.Releases {
		was := installOf(r.Chart, h.observed)
		holder := "the cluster has"
		otherwise := ""
		switch {
		case was.Controller == site.Flux:
		case was.Controller != "":
			// Only Flux keeps Helm's records in the cluster, so another's name is certain only in its files.
			was.Release = ""
			if earlier := installOf(r.Chart, h.earlier); isAt(was, r) && earlier.Namespace == r.Namespace {
				was = earlier
				holder = "the earlier render has"
				otherwise = orStartAnew
			}
		case was.Release == r.Release && was.Namespace == r.Namespace:
		default: // a release of Helm's own that is elsewhere has a rule
			was = installOf(r.Chart, h.earlier)
			holder = "the earlier render has"
			otherwise = orStartAnew
		}
		if !isAt(was, r) {
			release := cmp.Or(was.Release, r.Release)
			namespace := cmp.Or(was.Namespace, r.Namespace)
			return diag.Errorf(r.Version.Pos, "cluster %s: the fleet installs %s as %s/%s and %s %s/%s, so it would be uninstalled or installed twice; give the component release: %s and namespace: %s%s",
				out.Cluster, r.Chart, r.Namespace, r.Release, holder, namespace, release, release, namespace, otherwise)
		}
	}
	return nil
}

const orStartAnew = ", or remove that folder if nothing was installed from it"

// isAt is true unless what is known of an install sets it apart from r.
func isAt(install site.Install, r *fleet.Release) bool {
	return cmp.Or(install.Release, r.Release) == r.Release && cmp.Or(install.Namespace, r.Namespace) == r.Namespace
}

// notes say what else would take a release from running work.
func (h handover) notes(out *fleet.Output) []string {
	if h.controller == "" {
		return nil // The script checks for itself.
	}
	if h.narrow {
		return h.leftovers(out) // It follows a render that gave the other notes.
	}
	var notes []string
	for _, r := range out.Releases {
		live := installOf(r.Chart, h.observed)
		if note := h.formerOwner(r.Chart, live); note != "" && h.earlier == nil {
			notes = append(notes, note)
		}
		was := cmp.Or(live.Version.Value, installOf(r.Chart, h.earlier).Version.Value)
		if h.controller == site.Flux && r.Chart == site.DRAChart && was != "" && chartName(r.Chart, was) != r.Upstream().ChartName {
			notes = append(notes, fmt.Sprintf("the DRA chart has another name in %s than in %s, so Flux will uninstall the driver and install it anew. Let no pod use a claim meanwhile.", r.Version.Value, was))
		}
	}
	return notes
}

// leftovers says how to delete what nothing uses any more, and Flux does not prune.
func (h handover) leftovers(out *fleet.Output) []string {
	if h.controller != site.Flux {
		return nil
	}
	lines := []string{"Flux prunes no release and no DeviceClass. Once it has applied these files, delete what nothing uses:"}
	for _, name := range droppedClasses(out.Objects, h.observed) {
		lines = append(lines, shell([]string{"kubectl", "delete", "deviceclass", name}))
	}
	if dra := installOf(site.DRAChart, h.earlier); dra.Release != "" && out.Release(site.DRAChart) == nil {
		lines = append(lines, shell([]string{"kubectl", "delete", "helmrelease,helmrepository", dra.Release, "--namespace", dra.Namespace}))
	}
	if len(lines) == 1 {
		return nil
	}
	return []string{strings.Join(lines, "\n")}
}

func chartName(chart site.Chart, version string) string {
	release, _ := nvidia.For(chart, version)
	return release.ChartName
}

func (h handover) formerOwner(chart site.Chart, live site.Install) string {
	byOLM := h.controller == site.ACM && chart == site.OperatorChart
	switch {
	case byOLM && live.Controller != site.ACM && live.Version.Value != "":
		return "the cluster's operator is from a chart, and these Policies have OLM install a second one. They are for a cluster that has none, or has it from OLM."
	case !byOLM && live.Controller == site.ACM:
		return "ACM installs the cluster's operator through OLM, and these files would install a second one. Render for acm."
	case live.Controller == site.Flux:
		return fmt.Sprintf("Flux owns %s. If these files replace a HelmRelease of yours, suspend that before it is deleted or pruned, or Flux uninstalls the release.", chart)
	case live.Controller == site.ArgoCD:
		return fmt.Sprintf("Argo CD owns %s. If these files replace an Application of yours, delete that without cascading, or Argo CD deletes what it installed.", chart)
	}
	return ""
}
