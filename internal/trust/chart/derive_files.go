package chart

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/output"
)

// A DerivedChart is a derivation that was written and pinned.
type DerivedChart struct {
	*Derivation
	Pin           Pin
	Out, PinsPath string
}

// DeriveFile writes the derived form of the archive at source to out, and pins
// both. Without a pinsPath the pins are kept beside out.
func DeriveFile(source, out, pinsPath string, origin Origin) (*DerivedChart, error) {
	if err := origin.Validate(); err != nil {
		return nil, err
	}
	d := &DerivedChart{Out: out, PinsPath: cmp.Or(pinsPath, filepath.Join(filepath.Dir(out), PinsName))}
	if samePath(out, source) || samePath(out, d.PinsPath) {
		return nil, fmt.Errorf("--out: %s is the source archive or the pins file", out)
	}
	upstream, err := readArchive(source)
	if err != nil {
		return nil, err
	}
	d.Derivation, err = Derive(upstream.Data)
	if err != nil {
		return nil, &diag.InputError{Pos: diag.Pos{File: source}, Err: err}
	}
	pins, err := ReadPins(d.PinsPath)
	if errors.Is(err, fs.ErrNotExist) {
		pins = &Pins{}
	} else if err != nil {
		return nil, err
	}
	d.Pin = Pin{Name: d.Name, Version: d.Version, DerivedVersion: d.DerivedVersion, Commit: origin.Commit, TagObject: origin.TagObject}
	d.Pin.Source, err = pinned(d.PinsPath, upstream)
	if err != nil {
		return nil, err
	}
	d.Pin.Derived, err = pinned(d.PinsPath, File{Path: out, Data: d.File})
	if err != nil {
		return nil, err
	}
	if !d.mayWrite(pins) {
		return nil, diag.Errorf(diag.Pos{File: out}, "gpufleet did not derive this file, and will not overwrite it; move it, or choose another --out")
	}
	if err := pins.Put(d.Pin); err != nil {
		return nil, err
	}
	d.Pin = *pins.Find(d.Pin.Chart(), d.Version)
	text, err := pins.YAML()
	if err != nil {
		return nil, err
	}
	return d, output.Write(output.File{Path: out, Data: d.File, Mode: 0o666}, output.File{Path: d.PinsPath, Data: text, Mode: 0o666})
}

// mayWrite reports whether Out can be overwritten: it is absent or empty, already has this content, or is pinned as derived.
func (d *DerivedChart) mayWrite(pins *Pins) bool {
	if info, err := os.Stat(d.Out); err != nil || info.Size() == 0 || !info.Mode().IsRegular() {
		return true // The write itself refuses anything but a regular file.
	}
	existing, err := readArchive(d.Out)
	return err == nil && Digest(existing.Data) == d.Pin.Derived.SHA256 ||
		slices.ContainsFunc(pins.Charts, func(p Pin) bool { return p.Derived.Path == d.Pin.Derived.Path })
}

func samePath(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(first, second)
	}
	a, errA = filepath.Abs(a)
	b, errB = filepath.Abs(b)
	return errA == nil && errB == nil && a == b
}

func pinned(pinsPath string, f File) (PinnedFile, error) {
	dir, errDir := filepath.Abs(filepath.Dir(pinsPath))
	path, errPath := filepath.Abs(f.Path)
	path, err := filepath.Rel(dir, path)
	return PinnedFile{Path: filepath.ToSlash(path), SHA256: Digest(f.Data)}, errors.Join(errDir, errPath, err)
}

// ReadPins reads the pins file at path.
func ReadPins(path string) (*Pins, error) {
	data, err := input.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParsePins(path, data)
}

func readArchive(path string) (File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return File{}, diag.Errorf(diag.Pos{File: path}, "is not a regular file; give the archive that helm pull or helm package writes")
	}
	r, err := input.Open(path)
	if err != nil {
		return File{}, err
	}
	defer func() { _ = r.Close() }()
	data, err := io.ReadAll(io.LimitReader(r, MaxArchive+1))
	if len(data) > MaxArchive {
		err = diag.Errorf(diag.Pos{File: path}, "the archive is over the limit of %d MiB", MaxArchive>>20)
	}
	return File{Path: path, Data: data}, err
}
