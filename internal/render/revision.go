package render

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var (
	commitName = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
	tagName    = regexp.MustCompile(`^refs/tags/|^v?[0-9]+\.[0-9]+\.[0-9]+([-+].*)?$`)
)

// looksPinned reports whether a revision has the form of a commit or of a release's tag. Only Git can tell another tag from a branch.
func looksPinned(revision string) bool {
	return commitName.MatchString(revision) || tagName.MatchString(revision)
}

// manifestsDigest ignores what does not reach a cluster.
func manifestsDigest(data []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(withPlainHeader(withLineFeeds(data))))
}

// checkPin reports whether the source names a commit or a tag that has other manifests than the folder. Where Git lacks the
// revision, as in a shallow clone, it has the manifests that were first rendered with it, which the folder then remembers.
func (f *Folder) checkPin(ctx context.Context, dir string, source, earlierSource *values.Value) (outdated bool) {
	revision := source.Get("targetRevision").Text()
	name := revision
	if !commitName.MatchString(revision) {
		name = "refs/tags/" + strings.TrimPrefix(revision, "refs/tags/")
	}
	manifests := manifestsDigest(f.File(ManifestsFile))
	// The record does not depend on Git, so that every clone renders the same files.
	if looksPinned(revision) && earlierSource.Get("targetRevision").Text() == revision {
		lead := "# " + ManifestsFile + " at " + revision + ": "
		if first := firstManifests(filepath.Join(dir, f.Cluster), lead); first != "" && first != manifests {
			f.pinned = lead + first
		}
	}
	if _, err := git(ctx, dir, "cat-file", "-e", name+"^{commit}"); err != nil {
		_, err := git(ctx, dir, "cat-file", "-e", "refs/heads/"+revision)
		isBranch := err == nil
		return f.pinned != "" && !isBranch
	}
	// A commit that lacks the file gives no text, which differs too.
	pinned, _ := git(ctx, dir, "cat-file", "blob", name+":"+path.Join(source.Get("path").Text(), ManifestsFile))
	return manifestsDigest(pinned) != manifests
}

// firstManifests returns the digest that a rendered folder records after lead, or else that of its manifests, or "".
func firstManifests(folder, lead string) string {
	recorded, _ := os.ReadFile(filepath.Join(folder, checksumsFile)) // A folder without it remembers nothing.
	for line := range strings.Lines(string(recorded)) {
		if digest, found := strings.CutPrefix(line, lead); found {
			return strings.TrimSpace(digest)
		}
	}
	earlier, err := os.ReadFile(filepath.Join(folder, ManifestsFile))
	if err != nil {
		return ""
	}
	return manifestsDigest(earlier)
}

// CommittedFence returns what the fence depends on in a cluster's folder as Git's HEAD has it, or nil if that cannot be read.
func CommittedFence(ctx context.Context, dir, cluster string) *site.FenceScope {
	text, err := git(ctx, dir, "cat-file", "blob", "HEAD:./"+path.Join(cluster, PoolsFile))
	if err != nil {
		return nil
	}
	pools, _ := values.ParseYAML(diag.Pos{}, text)
	var scope site.FenceScope
	if recorded := pools.Get("fence"); !recorded.IsSet() || recorded.Into(&scope) != nil {
		return nil
	}
	return &scope
}

// git reads the repository that contains dir, and fetches nothing.
func git(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_NO_LAZY_FETCH=1")
	return cmd.Output()
}
