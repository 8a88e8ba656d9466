package render

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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
			note := fmt.Sprintf("Application %s replaces %s. Delete the old one without cascading, or both own the same objects.", applicationName(app), applicationName(was))
			if source.Get("helm") != nil {
				note += "\n" + beforeDeletingApplication
			}
			notes = append(notes, note)
		}
		if source.Get("directory") != nil && pinIsOutdated(ctx, dir, folder, source, was.At("spec.source")) {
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

var commitName = regexp.MustCompile(`^[0-9a-f]{7,64}$`)

// pinIsOutdated reports whether the source names a commit or a tag that has other manifests than the folder. A shallow
// clone lacks the commit, and it is then outdated if the manifests change while the commit stays the same.
func pinIsOutdated(ctx context.Context, dir string, folder *Folder, source, earlierSource *values.Value) bool {
	revision := source.Get("targetRevision").Text()
	isCommit := commitName.MatchString(revision)
	name := revision
	if !isCommit {
		name = "refs/tags/" + strings.TrimPrefix(revision, "refs/tags/")
	}
	manifests := checksumLine(ManifestsFile, folder.File(ManifestsFile))
	if _, err := git(ctx, dir, "cat-file", "-e", name+"^{commit}"); err == nil {
		// A commit that lacks the file gives no text, which differs too.
		pinned, _ := git(ctx, dir, "cat-file", "blob", name+":"+path.Join(source.Get("path").Text(), ManifestsFile))
		return checksumLine(ManifestsFile, pinned) != manifests
	}
	earlier, err := os.ReadFile(filepath.Join(dir, folder.Cluster, ManifestsFile))
	samePin := isCommit && earlierSource.Get("targetRevision").Text() == revision
	return samePin && err == nil && checksumLine(ManifestsFile, earlier) != manifests
}

// git reads the repository that contains dir, and fetches nothing.
func git(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_NO_LAZY_FETCH=1")
	return cmd.Output()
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
