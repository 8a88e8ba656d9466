package gpu

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Profile is a kind of MIG instance. The same name means different things on
// different models.
type Profile struct {
	Name                        string
	ComputeSlices, MemorySlices int
	// Max is the most instances that fit on one GPU.
	Max int
	// Starts are the memory slices at which an instance can begin.
	Starts []int
}

var profileSyntax = regexp.MustCompile(`^(?:\d+c\.)?\d+g\.\d+gb(?:[+-](.*))?$`)

var attributeSyntax = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9.]*[A-Za-z0-9])?$`)

// ValidProfileName reports whether s is spelled as mig-parted requires, whether
// or not any GPU has such a profile.
func ValidProfileName(s string) bool {
	match := profileSyntax.FindStringSubmatch(s)
	if match == nil || !strings.ContainsAny(s, "+-") {
		return match != nil
	}
	attributes := strings.Split(match[1], ",")
	for i, a := range attributes {
		if !attributeSyntax.MatchString(a) || slices.Contains(attributes[:i], a) {
			return false
		}
	}
	return true
}

// ProfileNames returns the names of the model's GPU instance profiles.
func (m *Model) ProfileNames() []string {
	var names []string
	for _, p := range m.Profiles {
		names = append(names, p.Name)
	}
	return names
}

// Profile returns the profile of that name. A compute instance such as
// 1c.3g.40gb has its own compute slices and maximum, and the memory slices and
// starts of the GPU instance that it lives in.
func (m *Model) Profile(name string) (Profile, bool) {
	p, _, ok := m.resolve(name)
	return p, ok
}

// resolve returns the profile of that name, and the profile of the GPU instance that contains it.
func (m *Model) resolve(name string) (p, parent Profile, ok bool) {
	compute, parentName := splitComputeInstance(name)
	for _, parent := range m.Profiles {
		if parent.Name != parentName {
			continue
		}
		switch {
		case compute == 0 || compute == parent.ComputeSlices:
			return parent, parent, true
		case compute < parent.ComputeSlices && compute <= largestComputeInstance:
			p = parent
			p.Name = name
			p.ComputeSlices = compute
			p.Max = parent.Max * (parent.ComputeSlices / compute)
			return p, parent, true
		}
	}
	return Profile{}, Profile{}, false
}

// largestComputeInstance is the most compute slices that a compute instance can have without filling its GPU instance.
const largestComputeInstance = 4

// splitComputeInstance turns 1c.3g.40gb into 1 and 3g.40gb. It returns 0 and the
// name itself for any other form.
func splitComputeInstance(name string) (compute int, parent string) {
	count, parent, found := strings.Cut(name, "c.")
	if n, err := strconv.ParseUint(count, 10, 8); found && err == nil && n > 0 {
		return int(n), parent
	}
	return 0, name
}

// hasMediaExtensions reports whether the profile uses the media engines, of which a GPU has only one set.
func hasMediaExtensions(profile string) bool { return strings.Contains(profile, "+me") }
