package chart

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	// PinsFormat is the newest format of a pins file that this release reads, and the one that it writes.
	// Format 1 had no derivedVersion, commit or tagObject.
	PinsFormat = 2
	// PinsName is what a pins file is called unless the user names it.
	PinsName = "chart-pins.yaml"
)

// Pins record which archives were reviewed.
type Pins struct {
	Format int   `json:"format"`
	Charts []Pin `json:"charts"`
	// dir is the directory of the pins file.
	dir string
}

// A Pin is one version of one chart.
type Pin struct {
	At      values.Source `json:"-"`
	Name    string        `json:"name"`
	Version string        `json:"version"`
	// DerivedVersion is empty for an archive of an earlier gpufleet, which kept upstream's version.
	DerivedVersion string `json:"derivedVersion,omitempty"`
	// Commit and TagObject are what the reviewer says that the source was packaged from. They may be empty.
	Commit    string     `json:"commit,omitempty"`
	TagObject string     `json:"tagObject,omitempty"`
	Source    PinnedFile `json:"source"`
	Derived   PinnedFile `json:"derived"`
}

// ChartVersion returns the version under which a repository serves the derived archive.
func (p Pin) ChartVersion() string { return cmp.Or(p.DerivedVersion, p.Version) }

// An Origin is the upstream commit that a chart is said to be packaged from, and the annotated tag that points to it.
type Origin struct{ Commit, TagObject string }

var gitObject = regexp.MustCompile(`^[0-9a-f]{40}$`)

// Validate fails unless o is empty or names a whole commit.
func (o Origin) Validate() error {
	switch {
	case o == Origin{}:
		return nil
	case !gitObject.MatchString(o.Commit):
		return fmt.Errorf("the commit must be 40 hexadecimal digits in lower case, and is %q", o.Commit)
	case o.TagObject != "" && !gitObject.MatchString(o.TagObject):
		return fmt.Errorf("the tag object must be 40 hexadecimal digits in lower case, and is %q", o.TagObject)
	}
	return nil
}

// A PinnedFile is an archive.
type PinnedFile struct {
	// Path is relative to the directory of the pins file, with slashes.
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

func (p Pin) String() string { return p.Name + " " + p.Version }

// Chart returns which of NVIDIA's charts p pins.
func (p Pin) Chart() site.Chart { return reductions[p.Name].chart }

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

// ParsePins reads a pins file.
func ParsePins(path string, data []byte) (*Pins, error) {
	tree, err := values.ParseYAML(diag.Pos{File: path, Line: 1, Column: 1}, data)
	if err == nil {
		err = tree.CheckPasted()
	}
	if err != nil {
		return nil, err
	}
	switch format, _ := tree.Get("format").Int(); {
	case format > PinsFormat:
		return nil, diag.Errorf(tree.Locate("format"), "format %d needs a newer gpufleet; this one reads format %d", format, PinsFormat)
	case format < 1:
		return nil, diag.Errorf(diag.Pos{File: path}, "this is not a pins file: it states no format")
	}
	pins := Pins{dir: filepath.Dir(path)}
	if problems := values.Decode(tree, "", &pins); len(problems) > 0 {
		return nil, diag.Errorf(problems[0].Pos, "%s", problems[0].Message)
	}
	for i, p := range pins.Charts {
		switch {
		case reductions[p.Name] == nil:
			return nil, diag.Errorf(p.At.Pos("name"), "%q is not a chart that can be derived", p.Name)
		case p.Version == "" || p.Source.Path == "" || p.Derived.Path == "":
			return nil, diag.Errorf(p.At.Pos(), "a pin needs a version and the paths of both archives")
		case !sha256Hex.MatchString(p.Source.SHA256) || !sha256Hex.MatchString(p.Derived.SHA256):
			return nil, diag.Errorf(p.At.Pos(), "each sha256 of %s must be 64 hexadecimal digits", p)
		case pins.Find(p.Chart(), p.Version) != &pins.Charts[i]:
			return nil, diag.Errorf(p.At.Pos(), "%s is pinned twice", p)
		case p.DerivedVersion != "" && (p.DerivedVersion == p.Version || site.UpstreamVersion(p.DerivedVersion) != p.Version):
			return nil, diag.Errorf(p.At.Pos("derivedVersion"), "%q is not a version that is derived from %s", p.DerivedVersion, p)
		}
		if err := (Origin{p.Commit, p.TagObject}).Validate(); err != nil {
			return nil, &diag.InputError{Pos: p.At.Pos("commit"), Err: err}
		}
	}
	return &pins, nil
}

// YAML returns the pins as the content of a pins file.
func (ps *Pins) YAML() ([]byte, error) {
	tree, err := values.From(diag.Pos{}, ps)
	if err != nil {
		return nil, err
	}
	return append([]byte("# Written by gpufleet chart derive. gpufleet chart verify compares the archives with it.\n"), tree.YAML()...), nil
}

// Path returns where a pinned archive is.
func (ps *Pins) Path(f PinnedFile) string { return filepath.Join(ps.dir, filepath.FromSlash(f.Path)) }

// Of returns the pins of a chart.
func (ps *Pins) Of(chart site.Chart) []Pin {
	return slices.DeleteFunc(slices.Clone(ps.Charts), func(p Pin) bool { return p.Chart() != chart })
}

// Find returns the pin of a version, or nil. Like Helm, it ignores a leading "v".
func (ps *Pins) Find(chart site.Chart, version string) *Pin {
	for i, p := range ps.Charts {
		if p.Chart() == chart && strings.TrimPrefix(p.Version, "v") == strings.TrimPrefix(version, "v") {
			return &ps.Charts[i]
		}
	}
	return nil
}

// Put records a pin, replacing any of the same version, whose commit it keeps. It refuses to change a pinned version's
// source or commit, or to put the derived archive at a path that another pin uses.
func (ps *Pins) Put(pin Pin) error {
	var earlier Pin
	if p := ps.Find(pin.Chart(), pin.Version); p != nil {
		earlier = *p
		if p.Source.SHA256 != pin.Source.SHA256 {
			return &UnexpectedError{Reason: p.At.Pos("source", "sha256").String() + " pins another archive as " + p.String() +
				"; if this one is right, remove that pin first"}
		}
		pin.Commit = cmp.Or(pin.Commit, p.Commit)
		pin.TagObject = cmp.Or(pin.TagObject, p.TagObject)
		if pin.Commit != cmp.Or(p.Commit, pin.Commit) || pin.TagObject != cmp.Or(p.TagObject, pin.TagObject) {
			return &UnexpectedError{Reason: p.At.Pos("commit").String() + " records another commit or tag object for " + p.String() +
				"; if this one is right, remove that pin first"}
		}
	}
	for _, p := range ps.Charts {
		if p != earlier && (p.Derived.Path == pin.Derived.Path || p.Source.Path == pin.Derived.Path) {
			return diag.Errorf(p.At.Pos(), "%s is pinned as an archive of %s; choose another --out, or remove that pin and its archive first",
				pin.Derived.Path, p)
		}
	}
	ps.Format = PinsFormat
	ps.Charts = append(slices.DeleteFunc(ps.Charts, func(p Pin) bool { return p == earlier }), pin)
	slices.SortFunc(ps.Charts, func(a, b Pin) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version)) })
	return nil
}
