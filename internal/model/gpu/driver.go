package gpu

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A DriverVersion is a release of NVIDIA's driver, such as 580.126.20. A branch alone, such as 580, means its newest release.
type DriverVersion string

var driverVersion = regexp.MustCompile(`^([3-9][0-9]{2}(\.[0-9]{1,4}){0,2})(-.*)?$`)

// ParseDriverVersion reads a version, without a suffix such as -grid. It returns "" for anything else, such as a digest.
func ParseDriverVersion(text string) DriverVersion {
	if m := driverVersion.FindStringSubmatch(text); m != nil {
		return DriverVersion(m[1])
	}
	return ""
}

func (v DriverVersion) numbers() []int {
	var numbers []int
	for part := range strings.SplitSeq(string(v), ".") {
		n, _ := strconv.Atoi(part)
		numbers = append(numbers, n)
	}
	return numbers
}

// Branch returns the first number of the version.
func (v DriverVersion) Branch() int { return v.numbers()[0] }

// DriversSince is a set of driver releases. Branches are maintained side by side, so it has the first
// release of each branch, oldest first. Every branch after the last is in the set too.
type DriversSince []DriverVersion

// Has reports whether the release is in the set.
func (s DriversSince) Has(v DriverVersion) bool {
	numbers := v.numbers()
	for _, first := range s {
		if first.Branch() == numbers[0] {
			return len(numbers) == 1 || slices.Compare(numbers, first.numbers()) >= 0
		}
	}
	return numbers[0] > s[len(s)-1].Branch()
}

// A listing is the first driver release that lists a product that is younger than its architecture.
type listing struct {
	names *regexp.Regexp
	first DriverVersion
}

// listings are from the README of NVIDIA's open-gpu-kernel-modules at each tag up to 595.45.04,
// and for the HGX B200 from the operator's manual, "Platform Support". The first match wins.
var listings = []listing{
	{words(`L40S|H100 NVL`), "535"},
	{words(`H200 NVL`), "565"},
	{words(`H200`), "550"},
	{words(`B200`), "570.133.20"},
	{rtxPro6000Server, "575.57.08"},
	{words(`G?B300`), "580.82.07"},
	{words(`GB10`), "580.94.13"},
	{words(`RTX PRO 4500 BLACKWELL SERVER`), "580.142"},
}

var rtxPro6000Server = words(`RTX PRO 6000 BLACKWELL SERVER|RTX PRO SERVER 6000`)

// FirstListedIn returns the first driver release that lists the product, or "" if its architecture's
// first branch does. A GPU may work with a release that does not list it yet.
func FirstListedIn(name string) DriverVersion {
	name = wordsOf(name)
	for _, l := range listings {
		if l.names.MatchString(name) {
			return l.first
		}
	}
	return ""
}

// A MIGDefect is a defect of some driver releases on nodes that use MIG.
type MIGDefect struct {
	// Effect completes "with the driver, ".
	Effect string
	// FixedIn is the first release without the defect.
	FixedIn DriverVersion

	versions []DriverVersion
	// besideWhole is set if the node must also have a whole GPU. names, unless it is nil, matches the affected products.
	besideWhole bool
	names       *regexp.Regexp
}

const pendingBesideWhole = "GPU pods stay Pending on a node that has both MIG devices and whole GPUs"

// migDefects are from the operator's release notes of 25.3.2, its issue 1361, and its manual, "Platform Support".
var migDefects = []MIGDefect{
	{Effect: "the RTX PRO 6000 Server Edition has no MIG", FixedIn: "580.65.06", versions: []DriverVersion{"575.57.08"}, names: rtxPro6000Server},
	{Effect: pendingBesideWhole, FixedIn: "570.172.08", versions: []DriverVersion{"570.124.06", "570.133.20", "570.148.08", "570.158.01"}, besideWhole: true},
	{Effect: pendingBesideWhole, FixedIn: "580.65.06", versions: []DriverVersion{"575.57.08"}, besideWhole: true},
}

// MIGDefectOf returns the release's defect on a node with MIG devices of that product, and with a whole GPU too if hasWhole is set.
func MIGDefectOf(v DriverVersion, name string, hasWhole bool) (MIGDefect, bool) {
	for _, d := range migDefects {
		if slices.Contains(d.versions, v) && (hasWhole || !d.besideWhole) && (d.names == nil || d.names.MatchString(wordsOf(name))) {
			return d, true
		}
	}
	return MIGDefect{}, false
}
