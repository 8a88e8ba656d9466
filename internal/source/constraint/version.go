package constraint

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A version is looser than semver: 24.04 is valid, and a suffix such as
// -eks-3025e55 marks a vendor's build and not a prerelease.
type version struct {
	// precision is how many numbers were written. The remaining numbers are zero.
	numbers   [3]uint64
	precision int
	// build is the N of a suffix -gke.N, and -1 without one.
	build          int64
	malformedBuild bool
}

var versionSyntax = regexp.MustCompile(`^v?(\d+(?:\.\d+){0,2})([-+].*)?$`)

func parseVersion(s string) (version, error) {
	m := versionSyntax.FindStringSubmatch(s)
	if m == nil {
		return version{}, fmt.Errorf("%q is not a version", s)
	}
	v := version{build: -1}
	for part := range strings.SplitSeq(m[1], ".") {
		n, err := strconv.ParseUint(part, 10, 64)
		if err != nil {
			return version{}, fmt.Errorf("%q is too large for a version", s)
		}
		v.numbers[v.precision] = n
		v.precision++
	}
	if build, ok := strings.CutPrefix(m[2], "-gke."); ok {
		n, err := strconv.ParseUint(build, 10, 63)
		v.malformedBuild = err != nil
		if err == nil {
			v.build = int64(n)
		}
	}
	return v, nil
}

// compare orders two versions by only as many numbers as the shorter one has, so 1.34.9 equals 1.34.
func (v version) compare(w version) int {
	n := min(v.precision, w.precision)
	order := slices.Compare(v.numbers[:n], w.numbers[:n])
	if order == 0 && n == len(v.numbers) {
		return cmp.Compare(v.build, w.build)
	}
	return order
}
