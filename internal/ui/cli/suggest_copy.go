package cli

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/output"
)

// A fleetCopy collects the files of a fleet's directory, to be written below out.
type fleetCopy struct {
	repo     *fleet.Repo
	out      string
	files    []output.File
	warnings []string
}

// copyFleet writes a fleet's directory to out, with the revision if there is one. It refuses
// a directory that has anything but files of that very copy. The warnings name what it left out.
func copyFleet(repo *fleet.Repo, revision *fleet.Revision, out string) (warnings []string, err error) {
	if isSameFile(repo.Dir(), out) || repo.Contains(out) {
		return nil, fmt.Errorf("%s is the fleet itself, or a part of it; name a new directory", out)
	}
	c := &fleetCopy{repo: repo, out: out}
	if err := c.add(".", nil); err != nil {
		return nil, err
	}
	if revision != nil {
		changed := output.File{Path: filepath.Join(out, revision.Path), Data: revision.After, Mode: 0o666}
		if i := slices.IndexFunc(c.files, func(f output.File) bool { return f.Path == changed.Path }); i >= 0 {
			c.files[i].Data = changed.Data
		} else {
			c.files = append(c.files, changed)
		}
	}
	if err := c.checkDestination(); err != nil {
		return nil, err
	}
	return c.warnings, output.Change{Folders: []string{filepath.Join(out, "fleet")}, Write: c.files}.Apply()
}

func isSameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// add adds a file or a folder, which is inside the parents. A link is copied as what it leads to, so that changing the copy changes nothing else.
func (c *fleetCopy) add(name string, parents []string) error {
	path := filepath.Join(c.repo.Dir(), name)
	skip := func(why string) error {
		c.warnings = append(c.warnings, fmt.Sprintf("%s was not copied: %s", path, why))
		return nil
	}
	link, _ := os.Readlink(path)
	info, err := os.Stat(path)
	switch {
	case filepath.Base(name) == ".git" || isSameFile(path, c.out):
		return nil
	case err != nil:
		return skip("it cannot be read")
	case link != "" && name != "." && !c.repo.Contains(path):
		return skip("it is a link, and no part of the fleet")
	case slices.ContainsFunc(parents, func(parent string) bool { return isSameFile(parent, path) }):
		return skip("it leads to a folder above it")
	case info.IsDir():
		entries, err := os.ReadDir(path)
		for i := 0; err == nil && i < len(entries); i++ {
			err = c.add(filepath.Join(name, entries[i].Name()), append(slices.Clip(parents), path))
		}
		return err
	case !info.Mode().IsRegular() || info.Size() > input.MaxDocument:
		return skip("it is no plain file, or too large to be a part of the fleet")
	}
	data, err := os.ReadFile(path)
	c.files = append(c.files, output.File{Path: filepath.Join(c.out, name), Data: data, Mode: info.Mode().Perm() | 0o200})
	return err
}

func (c *fleetCopy) checkDestination() error {
	if !exists(c.out) {
		return nil
	}
	wanted := map[string][]byte{}
	for _, f := range c.files {
		wanted[f.Path] = f.Data
	}
	return filepath.WalkDir(c.out, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == input.IncompleteMarker {
			return err
		}
		if data, isOurs := wanted[path]; isOurs && entry.Type().IsRegular() && output.Contains(path, data) {
			return nil
		}
		return fmt.Errorf("%s exists and is no part of this suggestion, so nothing was written; name a new directory", path)
	})
}
