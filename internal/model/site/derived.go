package site

import (
	"cmp"
	"fmt"
	"regexp"
)

// A derived chart has a version of its own, because Flux keeps a cached archive of the same name and version whatever
// its repository. The suffix is a pre-release and not build metadata: Helm and Flux ignore metadata when they search an
// index, and would take upstream's chart in place of one that is missing.
var derivedSuffix = regexp.MustCompile(`-derived-[0-9a-f]{8}$`)

// DerivedVersion returns the version of a chart that is derived from upstream's, given a digest of its content in hexadecimal.
func DerivedVersion(upstream, digest string) string {
	return fmt.Sprintf("%s-derived-%.8s", upstream, digest)
}

// UpstreamVersion returns the version that a derived chart was made from. It returns any other version as it is.
func UpstreamVersion(version string) string { return derivedSuffix.ReplaceAllString(version, "") }

// ChartVersion returns the version to ask the chart's repository for.
func (i Install) ChartVersion() string { return cmp.Or(i.DerivedVersion, i.Version.Value) }

// SplitVersion returns the install with upstream's version in Version, if that holds a derived chart's.
func (i Install) SplitVersion() Install {
	if upstream := UpstreamVersion(i.Version.Value); upstream != i.Version.Value {
		i.DerivedVersion = i.Version.Value
		i.Version.Value = upstream
	}
	return i
}
