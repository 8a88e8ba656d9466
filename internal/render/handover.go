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

// A handover compares new files with what is already installed, before Helm or a GitOps controller is given them.
type handover struct {
	// controller is empty for Helm.
	controller site.Controller
	narrow     bool
	// observed is the cluster, and earlier is what the earlier render describes. Either may be nil.
	observed, earlier *site.Site
}

// check refuses files that would uninstall a release that running workloads need.
func (h handover) check(out *fleet.Output) error {
	// Helm leaves an undeclared release alone. A controller may uninstall it, and --narrow would advise uninstalling it.
	if len(out.Undeclared) > 0 && (h.controller != "" || h.narrow) {
		return fmt.Errorf("cluster %s: nodes may still use %s, which the fleet no longer declares; keep it under gpu.components until they have moved and --narrow has dropped it",
			out.Cluster, diag.List(out.Undeclared))
	}
	if h.controller == "" {
		return nil
	}
	return h.checkMoves(out)
}

// checkMoves refuses a release whose name or namespace changes. A controller would uninstall it or install it twice.
func (h handover) checkMoves(out *fleet.Output) error {
	for _, r := range out.Releases {
		was := h.observed.InstallOf(r.Chart)
		earlier := h.earlier.InstallOf(r.Chart)
		useEarlier := false
		if was.Controller == "" {
			// One of check's rules reports a plain Helm release that is elsewhere in the cluster.
			useEarlier = was.Release != r.Release || was.Namespace != r.Namespace
		} else if was.Controller != site.Flux {
			// Only Flux keeps Helm's records in the cluster. Under another controller, only the files show the release's name.
			was.Release = ""
			useEarlier = isAt(was, r) && earlier.Namespace == r.Namespace
		}
		where := "the cluster has"
		otherwise := ""
		if useEarlier {
			was = earlier
			where = "the earlier render has"
			otherwise = orRemoveFolder
		}
		if !isAt(was, r) {
			release := cmp.Or(was.Release, r.Release)
			namespace := cmp.Or(was.Namespace, r.Namespace)
			return diag.Errorf(r.Version.Pos, "cluster %s: the fleet installs %s as %s/%s and %s %s/%s, so it would be uninstalled or installed twice; give the component release: %s and namespace: %s%s",
				out.Cluster, r.Chart, r.Namespace, r.Release, where, namespace, release, release, namespace, otherwise)
		}
	}
	return nil
}

const orRemoveFolder = ", or remove that folder if nothing was installed from it"

// isAt reports whether an install has r's release name and namespace. One that is unknown counts as equal.
func isAt(install site.Install, r *fleet.Release) bool {
	return cmp.Or(install.Release, r.Release) == r.Release && cmp.Or(install.Namespace, r.Namespace) == r.Namespace
}

// notes warns of other ways in which the files could uninstall a release that running workloads need.
func (h handover) notes(out *fleet.Output) []string {
	if h.controller == "" {
		return nil // The script checks for itself.
	}
	if h.narrow {
		return h.leftovers(out) // The render before --narrow already gave the other notes.
	}
	var notes []string
	for _, r := range out.Releases {
		live := h.observed.InstallOf(r.Chart)
		if note := h.formerOwner(r.Chart, live); note != "" && h.earlier == nil {
			notes = append(notes, note)
		}
		if h.controller == site.ArgoCD && hasDeleteHook(r.Upstream(), withoutDeleteHook(r)) && !h.hadDeleteHook() {
			notes = append(notes, fmt.Sprintf("%s %s has a post-delete hook, which Argo CD runs even without cascading.\n%s", r.Chart, r.Version.Value, beforeDeletingApplication))
		}
		was := cmp.Or(live.Version.Value, h.earlier.InstallOf(r.Chart).Version.Value)
		if h.controller == site.Flux && r.Chart == site.DRAChart && was != "" && chartName(r.Chart, was) != r.Upstream().ChartName {
			notes = append(notes, fmt.Sprintf("the DRA chart has another name in %s than in %s, so Flux will uninstall the driver and install it anew. Let no pod use a claim meanwhile.",
				r.Version.Value, was))
		}
		if h.controller == site.Flux && r.Derived && r.DerivedVersion == "" && was == r.Version.Value {
			notes = append(notes, fmt.Sprintf("the derived %s has the upstream chart's version, so a Flux that has fetched the upstream archive keeps it.\n"+
				"Run chart derive again, and set gpu.components.%s.derived.version to what it prints.", r.Chart, r.Component))
		}
	}
	return notes
}

// hadDeleteHook reports whether the earlier render had the operator's post-delete hook, and so has warned of it.
func (h handover) hadDeleteHook() bool {
	if h.earlier == nil || h.earlier.Operator == nil || h.earlier.Operator.Release == nil {
		return false
	}
	release, _ := nvidia.For(site.OperatorChart, h.earlier.Operator.Version.Value)
	return hasDeleteHook(release, h.earlier.Operator.Release.Values)
}

// leftovers gives the commands that delete the unused objects which Flux does not prune.
func (h handover) leftovers(out *fleet.Output) []string {
	if h.controller != site.Flux {
		return nil
	}
	lines := []string{"Flux prunes no release and no DeviceClass. Once it has applied these files, delete what nothing uses:"}
	for _, name := range droppedClasses(out.Objects, h.observed) {
		lines = append(lines, shell([]string{"kubectl", "delete", "deviceclass", name}))
	}
	if dra := h.earlier.InstallOf(site.DRAChart); dra.Release != "" && out.Release(site.DRAChart) == nil {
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
		note := fmt.Sprintf("Argo CD owns %s. If these files replace an Application of yours, delete that without cascading, or Argo CD deletes what it installed.", chart)
		if release, _ := nvidia.For(chart, live.Version.Value); release.PrunesLabelsOnDelete {
			note += "\n" + beforeDeletingApplication
		}
		return note
	}
	return ""
}
