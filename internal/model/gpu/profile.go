package gpu

import (
	"regexp"
	"strconv"
	"strings"
)

// A Profile is a kind of MIG instance. The same name means different things on
// different models.
type Profile struct {
	Name                        string
	ComputeSlices, MemorySlices int
	// Max is how many instances one GPU can hold.
	Max int
	// Starts are the memory slices at which an instance can begin.
	Starts []int
}

var profileSyntax = regexp.MustCompile(`^(\d+c\.)?\d+g\.\d+gb([+-][A-Za-z][A-Za-z0-9.]*(,[A-Za-z][A-Za-z0-9.]*)*)?$`)

// ValidProfileName reports whether s is spelled as mig-parted requires, whether
// or not any GPU has such a profile.
func ValidProfileName(s string) bool { return profileSyntax.MatchString(s) }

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

// resolve returns the profile of that name, and the GPU instance profile that hosts it.
func (m *Model) resolve(name string) (p, host Profile, ok bool) {
	compute, hostName := splitComputeInstance(name)
	for _, host := range m.Profiles {
		switch {
		case host.Name != hostName:
		case compute == 0 || compute == host.ComputeSlices:
			return host, host, true
		case compute < host.ComputeSlices && compute <= largestComputeInstance:
			p = host
			p.Name = name
			p.ComputeSlices = compute
			p.Max = host.Max * (host.ComputeSlices / compute)
			return p, host, true
		}
	}
	return Profile{}, Profile{}, false
}

// largestComputeInstance is the most compute slices that a part of a GPU instance can have.
const largestComputeInstance = 4

// splitComputeInstance turns 1c.3g.40gb into 1 and 3g.40gb. It returns 0 and the
// name itself for any other form.
func splitComputeInstance(name string) (compute int, host string) {
	count, host, found := strings.Cut(name, "c.")
	if n, err := strconv.ParseUint(count, 10, 8); found && err == nil && n > 0 {
		return int(n), host
	}
	return 0, name
}

// hasMediaExtensions reports whether the profile takes the media engines that a GPU has only once.
func hasMediaExtensions(profile string) bool { return strings.Contains(profile, "+me") }
