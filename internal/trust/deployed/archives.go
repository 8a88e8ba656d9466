package deployed

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/trust/chart"
)

// Archives say where the charts are on disk.
type Archives struct {
	// Pins is the path of a pins file. If it is empty, the usual name is tried.
	Pins string
	// Files are archives that are used before the pinned ones.
	Files []string
}

// Find returns the archive that a release installs, and its SHA-256. It refuses one whose digest is not the fleet's or the pinned one.
func (a Archives) Find(c *fleet.Cluster, r *fleet.Release) (path, digest string, err error) {
	pinned, err := a.pinned(r)
	if err != nil {
		return "", "", err
	}
	stated := c.ArchiveDigest(r)
	if r.Derived && stated == "" && pinned == nil {
		return "", "", diag.Errorf(r.RepositoryPos, "nothing says which archive is the derived %s: give it derived.sha256, or name the pins with --pins", r.Component)
	}
	path, digest, err = a.given(r)
	if err != nil {
		return "", "", err
	}
	if path == "" && pinned == nil {
		return "", "", diag.Errorf(r.Version.Pos, "the archive of %s %s is needed: name its pins with --pins, or give it with --chart", r.Name, r.ChartVersion())
	}
	if path == "" {
		path = pinned.Path
		_, digest, err = open(path)
		if err != nil {
			return "", "", err
		}
	}
	switch {
	case stated != "" && digest != stated:
		return "", "", fmt.Errorf("%s has the SHA-256 %s, and the fleet installs %s as %s", path, digest, stated, r.Component)
	case pinned != nil && digest != pinned.SHA256:
		return "", "", fmt.Errorf("%s has the SHA-256 %s, and %s is pinned; run gpufleet chart verify", path, digest, pinned.SHA256)
	}
	return path, digest, nil
}

// pinned returns the pinned archive of a release with its path on disk, or nil.
func (a Archives) pinned(r *fleet.Release) (*chart.PinnedFile, error) {
	pins, err := chart.ReadPins(cmp.Or(a.Pins, chart.PinsName))
	if a.Pins == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	pin := pins.Find(r.Chart, r.Version.Value)
	if pin == nil {
		return nil, nil
	}
	file := pin.Source
	if r.Derived {
		file = pin.Derived
	}
	file.Path = pins.Path(file)
	return &file, nil
}

// given returns the first of Files that has the release's chart and version, or "".
func (a Archives) given(r *fleet.Release) (path, digest string, err error) {
	for _, file := range a.Files {
		archive, digest, err := open(file)
		if err != nil {
			return "", "", err
		}
		if archive.Name == r.Name && strings.TrimPrefix(archive.Version, "v") == strings.TrimPrefix(r.ChartVersion(), "v") {
			return file, digest, nil
		}
	}
	return "", "", nil
}

func open(path string) (archive *chart.Archive, digest string, err error) {
	file, err := input.Open(path)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, chart.MaxArchive))
	if err != nil {
		return nil, "", err
	}
	archive, err = chart.Open(data)
	if err != nil {
		return nil, "", &diag.InputError{Pos: diag.Pos{File: path}, Err: err}
	}
	return archive, chart.Digest(data), nil
}
