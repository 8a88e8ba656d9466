package render

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

const toolkitBase = "nvidia-container-toolkit-base"

// toolkitPackages are installed at one version, as NVIDIA's install guide does. apt would otherwise
// take the newest of those that it is not given, and the others depend on an equal version.
var toolkitPackages = []string{"nvidia-container-toolkit", toolkitBase, "libnvidia-container-tools", "libnvidia-container1"}

// firstSplitToolkit is the first release that is made of toolkitPackages, from its packaging/debian/control.
var firstSplitToolkit = semver.MustParse("1.11.0")

var (
	// toolkitVersion matches a release of the toolkit: its series, its patch number, a candidate, and a Debian revision.
	toolkitVersion = regexp.MustCompile(`^v?([0-9]+\.[0-9]+)(?:(\.[0-9]+)(?:[-~](rc\.[0-9]+))?(-[0-9]+)?)?$`)
	// withoutAPT matches the systems, by their ID in os-release, that have another package manager or none.
	withoutAPT = regexp.MustCompile(`(?i)^(rhel|rhcos|centos|rocky|almalinux|fedora|amzn|ol|sles|opensuse|azurelinux|mariner|arch|alpine|talos|bottlerocket|cos|flatcar)($|[^a-z])`)
	// wholeKernel matches a kernel release that ends in its flavor, as all of Debian's and Ubuntu's do.
	wholeKernel = regexp.MustCompile(`^[0-9]+\.[0-9][a-z0-9.+-]*-[a-z][a-z0-9.+-]*$`)
)

// addPackages adds what a host needs beside the packages that it lists. It returns notes on what only the machine can tell.
func (v *hostVars) addPackages(name string, h fleet.Host) ([]string, error) {
	if len(h.Driver.Packages) == 0 {
		return nil, diag.Errorf(h.Driver.Pos("source"), "host %s installs its driver from packages, and lists none under driver.packages", name)
	}
	if withoutAPT.MatchString(h.OS) {
		return nil, diag.Errorf(h.Pos("os"), "host %s has the driver source %s, and %s has no apt; install the driver by other means, and declare %s or %s",
			name, fleet.FromAPT, h.OS, fleet.FromImage, fleet.FromBuild)
	}
	var notes []string
	if wholeKernel.MatchString(h.Kernel) {
		v.Headers = "linux-headers-" + h.Kernel
	} else {
		notes = append(notes, fmt.Sprintf("host %s declares no whole kernel release, so each machine gets linux-headers-$(uname -r). "+
			"Set its kernel to what uname -r prints, or run the playbook again after each new kernel.", name))
	}
	version, err := toolkitPin(name, h)
	if version == "" {
		return notes, err
	}
	for _, pkg := range toolkitPackages {
		if h.Driver.Packages[pkg] == "" {
			v.ToolkitPackages[pkg] = version
		}
	}
	if strings.HasSuffix(version, ".*") {
		notes = append(notes, fmt.Sprintf("host %s declares only the toolkit's series, so a machine without it gets the newest nvidia-container-toolkit %s. "+
			"Set its toolkit to a whole version to make them all alike.", name, version))
	}
	return notes, nil
}

// toolkitPin returns apt's version of the toolkit's packages that a host does not list, or "" if it needs none.
// A final * stands for the part that the host leaves open.
func toolkitPin(name string, h fleet.Host) (string, error) {
	listed := maps.Clone(h.Driver.Packages)
	maps.DeleteFunc(listed, func(pkg, _ string) bool { return !slices.Contains(toolkitPackages, pkg) })
	if len(listed) > 0 {
		return listedToolkitPin(name, h, listed)
	}
	if h.Toolkit == "" {
		return "", nil
	}
	parts := toolkitVersion.FindStringSubmatch(h.Toolkit)
	if parts == nil || !isSplit(h.Toolkit) {
		return "", diag.Errorf(h.Pos("toolkit"), "host %s declares the toolkit %s, whose packages cannot be told: give a release from %s on, "+
			"or list nvidia-container-toolkit and its version under driver.packages", name, h.Toolkit, firstSplitToolkit)
	}
	switch version := debianToolkit(h.Toolkit); {
	case parts[2] == "":
		return version + ".*", nil
	case parts[4] == "":
		return version + "-*", nil
	default:
		return version, nil
	}
}

// listedToolkitPin is toolkitPin for a host that lists some of the toolkit's packages.
func listedToolkitPin(name string, h fleet.Host, listed map[string]string) (string, error) {
	declared := regexp.MustCompile(`^([0-9]+:)?` + regexp.QuoteMeta(debianToolkit(h.Toolkit)) + `($|[.+~-])`)
	names := slices.DeleteFunc(slices.Clone(toolkitPackages), func(pkg string) bool { return listed[pkg] == "" })
	version := listed[names[0]]
	if h.Toolkit != "" && !declared.MatchString(version) {
		return "", diag.Errorf(h.Driver.Pos("packages", names[0]), "host %s declares the toolkit %s, and lists %s at %s", name, h.Toolkit, names[0], version)
	}
	// The base alone is a whole toolkit under CDI. Another packager's toolkit may have other parts than NVIDIA's.
	if slices.Equal(names, []string{toolkitBase}) || !isSplit(version) {
		return "", nil
	}
	return version, nil
}

// isSplit reports whether version is one of NVIDIA's own that is made of toolkitPackages.
func isSplit(version string) bool {
	parts := toolkitVersion.FindStringSubmatch(version)
	if parts == nil {
		return false
	}
	series, err := semver.NewVersion(parts[1])
	return err == nil && !series.LessThan(firstSplitToolkit)
}

// debianToolkit returns a version of the toolkit as its packages spell it.
func debianToolkit(version string) string {
	return strings.Replace(strings.TrimPrefix(version, "v"), "-rc.", "~rc.", 1)
}
