package render

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis"
	diffs "gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// reviewApplications notes what Argo CD would make of the Applications that their own text does not show.
func reviewApplications(ctx context.Context, dir string, folders []*Folder) {
	clustersOf := map[string][]string{}
	for _, folder := range folders {
		for _, name := range namesOnHub(folder.applications) {
			clustersOf[name] = append(clustersOf[name], folder.Cluster)
		}
	}
	for _, folder := range folders {
		for _, name := range namesOnHub(folder.applications) {
			if len(clustersOf[name]) > 1 {
				folder.Notes = append(folder.Notes, fmt.Sprintf("each has an Application %s, and in one Argo CD they would replace one another. "+
					"Set gpu.argocd.names for each cluster apart.", name))
			}
		}
		if dir != "" {
			folder.Notes = append(folder.Notes, compareApplications(ctx, dir, folder)...)
		}
	}
}

func applicationName(app *values.Value) string {
	return app.At("metadata.namespace").Text() + "/" + app.At("metadata.name").Text()
}

// namesOnHub names the Applications whose Argo CD may serve other clusters too.
func namesOnHub(apps []*values.Value) []string {
	var names []string
	for _, app := range apps {
		to := app.At("spec.destination")
		if to.Get("name").Text() != "in-cluster" && !strings.HasPrefix(to.Get("server").Text(), inClusterServer) {
			names = append(names, applicationName(app))
		}
	}
	return names
}

// compareApplications compares a folder with the earlier render in dir, and with the revision that it is synced from.
func compareApplications(ctx context.Context, dir string, folder *Folder) []string {
	// An unreadable folder has stopped the render already, unless --narrow replaces it.
	text, _ := os.ReadFile(filepath.Join(dir, folder.Cluster, ApplicationsFile))
	earlier, _ := documentsOf(text)
	var notes []string
	for _, app := range folder.applications {
		source := app.At("spec.source")
		var was *values.Value
		if i := slices.IndexFunc(earlier, func(other *values.Value) bool { return installsSame(app, other) }); i >= 0 {
			was = earlier[i]
		}
		if was != nil && applicationName(was) != applicationName(app) {
			notes = append(notes, replacesNote(applicationName(app), applicationName(was), source.Get("helm") != nil))
		}
		if source.Get("directory") != nil && folder.checkPin(ctx, dir, source, was.At("spec.source")) {
			notes = append(notes, fmt.Sprintf("gpu.argocd.revision is %s, which does not have this %s, so Argo CD would still sync the old DeviceClasses and quotas.\n"+
				"Commit these files, set the revision to that commit, and render again.", source.Get("targetRevision").Text(), ManifestsFile))
		}
	}
	return notes
}

// installsSame reports whether two Applications install the same release, or both the manifests.
func installsSame(a, b *values.Value) bool {
	const release = "spec.source.helm.releaseName"
	return a.At(release).Text() == b.At(release).Text()
}

// replacesNote says what to do about an Application that has another name than it had.
func replacesNote(name, was string, hasChart bool) string {
	note := fmt.Sprintf("Application %s replaces %s. Delete the old one without cascading, or both own the same objects.", name, was)
	if hasChart {
		note += "\n" + beforeDeletingApplication
	}
	return note
}

// ApplicationNotes returns the notes that a render for Argo CD would give, for a comparison with an earlier fleet.
func ApplicationNotes(r *analysis.Result, diff diffs.Diff) []string {
	if r.Earlier == nil || len(r.Widened.Releases) == 0 {
		return nil
	}
	var notes []string
	compare := func(hasChart bool, nameIn func(*fleet.Cluster) string) {
		qualified := func(c *fleet.Cluster) string {
			return cmp.Or(c.Spec.ArgoCD.Namespace, fleet.DefaultArgoNamespace) + "/" + nameIn(c)
		}
		if qualified(r.Fleet) != qualified(r.Earlier) {
			notes = append(notes, strings.Split(replacesNote(qualified(r.Fleet), qualified(r.Earlier), hasChart), "\n")...)
		}
	}
	for _, release := range r.Widened.Releases {
		compare(release.Chart == site.OperatorChart, func(c *fleet.Cluster) string { return c.ApplicationName(release) })
	}
	compare(false, (*fleet.Cluster).ManifestsApplicationName)
	revision := r.Fleet.Spec.ArgoCD.Revision
	if looksPinned(revision) && revision == r.Earlier.Spec.ArgoCD.Revision && len(diff.Of(diffs.KindClass, diffs.KindQuota, diffs.KindController)) > 0 {
		notes = append(notes, fmt.Sprintf("gpu.argocd.revision stays %s, so Argo CD would still sync the old DeviceClasses and quotas. "+
			"Commit the render, set the revision to that commit, and render again.", revision))
	}
	return notes
}

// documentsOf parses a rendered file.
func documentsOf(text []byte) ([]*values.Value, error) {
	var trees []*values.Value
	for doc, err := range input.Documents("", bytes.NewReader(text)) {
		if err != nil {
			return nil, err
		}
		tree, err := values.Parse(doc)
		if err != nil {
			return nil, err
		}
		trees = append(trees, tree)
	}
	return trees, nil
}
