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

// Earlier returns the names of the files that an earlier render for a target
// left in a cluster's folder, sorted.
func Earlier(dir, cluster string, target Target) ([]string, error) {
	ours, _, err := list(dir, cluster, target)
	return ours, err
}

// EarlierTarget returns the target that installs from a cluster's folder, or "".
func EarlierTarget(dir, cluster string) Target {
	for _, target := range []Target{TargetHelm, TargetArgoCD, TargetFlux, TargetACM} {
		if names, _ := Earlier(dir, cluster, target); len(names) > 0 {
			return target
		}
	}
	return ""
}

// list divides the names in a cluster's folder into the target's own and all
// others. It refuses a folder that another tool installs from: a release would
// have two owners, and Flux uninstalls what leaves its folder.
func list(dir, cluster string, target Target) (ours, others []string, err error) {
	folder := filepath.Join(dir, cluster)
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil, nil // writing there will say what is wrong
	} else if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		info, statErr := os.Stat(path)
		regular := statErr == nil && info.Mode().IsRegular()
		if regular && info.Size() == 0 {
			continue // Nothing is lost by overwriting it.
		}
		var found Target
		if ext := filepath.Ext(path); regular && (ext == ".yaml" || ext == ".sh") {
			if found, err = targetOf(path); err != nil {
				return nil, nil, err
			}
		}
		switch {
		case found == target:
			ours = append(ours, entry.Name())
		case found == "" || found == TargetAnsible || target == TargetAnsible:
			others = append(others, entry.Name())
		default:
			return nil, nil, diag.Errorf(diag.Pos{File: folder}, "this folder was rendered for %s; render for %s to another --out, and give the cluster so that what it uses is kept", found, target)
		}
	}
	return ours, others, nil
}

// filesOf names the files of each target that has a fixed set. A copy under another name is the user's.
var filesOf = map[Target][]string{
	TargetHelm:    {OperatorFile, DRAFile, InstallFile, PreflightFile, ManifestsFile, PoolsFile, OfferingFile},
	TargetArgoCD:  {NamespacesFile, ApplicationsFile, ManifestsFile, PoolsFile, OfferingFile},
	TargetFlux:    {KustomizationFile, NamespacesFile, ReleasesFile, ManifestsFile, PoolsFile, OfferingFile},
	TargetAnsible: {InventoryFile, PlaybookFile},
}

// targetOf returns the target that a file was written for, or "" if gpufleet did not write it.
func targetOf(path string) (Target, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	head, err := io.ReadAll(io.LimitReader(f, 256))
	// Git may have changed the ends of the lines.
	first, rest, _ := strings.Cut(strings.TrimPrefix(strings.ReplaceAll(string(head), "\r", ""), shebang), "\n")
	if err != nil || !strings.HasPrefix(first, mark) {
		return "", err
	}
	target, name := TargetHelm, filepath.Base(path)
	second, _, _ := strings.Cut(rest, "\n")
	if named, found := strings.CutPrefix(second, targetMark); found {
		target = Target(named)
	} else if slices.Contains(filesOf[TargetAnsible], name) {
		target = TargetAnsible
	}
	if files, fixed := filesOf[target]; fixed && !slices.Contains(files, name) {
		return "", nil
	}
	return target, nil
}
