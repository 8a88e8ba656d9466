package render

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Earlier returns the files that an earlier render left in a cluster's folder, of those that describe its GPUs.
// It refuses one that was edited since.
func (t *Target) Earlier(dir, cluster string) ([]FileSpec, error) {
	names, _, err := list(dir, cluster, t)
	if err != nil {
		return nil, err
	}
	var files []FileSpec
	for _, name := range names {
		if t.readsBack(name) {
			files = append(files, t.File(name))
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	return files, checkUnedited(filepath.Join(dir, cluster), files)
}

func (t *Target) readsBack(name string) bool {
	return filepath.Ext(name) == ".yaml" && slices.ContainsFunc(t.Files, func(f FileSpec) bool { return f.Name == name })
}

// EarlierTarget returns the target that installs from a cluster's folder, or nil.
func EarlierTarget(dir, cluster string) *Target {
	for _, target := range Targets {
		if names, _, _ := list(dir, cluster, target); target.Installs && len(names) > 0 {
			return target
		}
	}
	return nil
}

// list divides the names in a cluster's folder into those written for the target and all others. It refuses a folder
// that another tool installs from: a release would have two owners, and Flux uninstalls what leaves its folder.
func list(dir, cluster string, target *Target) (ours, others []string, err error) {
	folder := filepath.Join(dir, cluster)
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil, nil // If the path is unusable, writing to it will report that.
	}
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		info, statErr := os.Stat(path)
		regular := statErr == nil && info.Mode().IsRegular()
		if regular && info.Size() == 0 {
			continue // Nothing is lost by overwriting it.
		}
		var found *Target
		if ext := filepath.Ext(path); regular && (ext == ".yaml" || ext == ".sh") {
			found, err = targetOf(path)
			if err != nil {
				return nil, nil, err
			}
		}
		switch {
		case found == target:
			ours = append(ours, entry.Name())
		case found == nil || !found.Installs || !target.Installs:
			others = append(others, entry.Name())
		default:
			return nil, nil, diag.Errorf(diag.Pos{File: folder},
				"this folder was rendered for %s; render for %s to another --out, and give the cluster so that what it uses is kept",
				found.Name, target.Name)
		}
	}
	return ours, others, nil
}

// targetOf returns the target that a file was written for, or nil if gpufleet did not write it.
// A copy under another name belongs to the user.
func targetOf(path string) (*Target, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	head, err := io.ReadAll(io.LimitReader(f, 256))
	text := strings.ReplaceAll(string(head), "\r", "") // Git may have changed the line endings.
	first, rest, _ := strings.Cut(strings.TrimPrefix(text, shebang), "\n")
	if err != nil || !strings.HasPrefix(first, mark) {
		return nil, err
	}
	second, _, _ := strings.Cut(rest, "\n")
	named, isNamed := strings.CutPrefix(second, targetMark)
	for _, t := range Targets {
		matches := isNamed && t.Name == named || !isNamed && t.unnamed
		if matches && t.File(filepath.Base(path)).Name != "" {
			return t, nil
		}
	}
	return nil, nil
}
