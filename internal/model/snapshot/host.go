package snapshot

import (
	"regexp"
	"slices"
	"strings"
)

// Host readings are the items of one subtype, an item for each node.
const (
	TypeHost     = "Host"
	SubtypeNodes = "nodes"
	// KeyNode, in an item's context, names the node.
	KeyNode = "node"
)

// The readings of a host. One that could not be taken is left out.
const (
	// KeyOS is ID-VERSION_ID of os-release, such as debian-13.
	KeyOS = "os"
	// KeyArch is spelled as in a Node object, such as arm64.
	KeyArch   = "arch"
	KeyKernel = "kernel"
	// KeyPageSize is a quantity, such as 64Ki.
	KeyPageSize = "page-size"
	// KeyDriverVersion is that of the module that is loaded.
	KeyDriverVersion = "driver-version"
	// KeyModulePath is the file that the running kernel would load the module from.
	KeyModulePath = "module-path"
	KeyToolkit    = "toolkit-version"
	// KeyCDISpecs lists the files in CDIDirs that describe nvidia.com/gpu.
	KeyCDISpecs = "cdi-specs"
	// KeyCDIDriver lists the driver versions whose libraries those files name.
	KeyCDIDriver = "cdi-driver-version"
	// KeyRuntimes lists containerd's runtimes whose name begins with nvidia.
	KeyRuntimes = "containerd-runtimes"
	// KeyMPS is true where both MPS programs are installed.
	KeyMPS = "mps"
	// KeyPackageManager is there if packages were read.
	KeyPackageManager = "package-manager"

	// PackagePrefix and HoldPrefix, with the name of an installed package, give
	// its version and whether it is held.
	PackagePrefix = "package."
	HoldPrefix    = "hold."
)

// None is the reading of something that was looked for and is not there.
const None = "none"

// HostKeys returns the readings of a host, apart from those of its packages.
func HostKeys() []string {
	return []string{
		KeyOS, KeyArch, KeyKernel, KeyPageSize, KeyDriverVersion, KeyModulePath, KeyToolkit,
		KeyCDISpecs, KeyCDIDriver, KeyRuntimes, KeyMPS, KeyPackageManager,
	}
}

// CDIDirs returns the directories in which runtimes look for CDI specs.
func CDIDirs() []string { return []string{"/etc/cdi", "/var/run/cdi"} }

// A snapshot that lacks a package of these names proves it absent, so the pattern can never widen.
var recordedPackages = regexp.MustCompile(`nvidia|^cuda-drivers|^libcuda|^containerd|^linux-(image|modules|headers)`)

// RecordsPackage reports whether a host's readings list the package wherever it is installed.
func RecordsPackage(name string) bool { return recordedPackages.MatchString(name) }

// A Host is the readings of one machine.
type Host struct {
	Node string
	Data Data
}

// Get returns a reading, or "" where it is unknown.
func (h Host) Get(key string) string { return h.Data[key].Text }

// Measurements returns the host's readings as a snapshot holds them.
func (h Host) Measurements() Measurements {
	item := Item{Context: Data{KeyNode: Text(h.Node)}, Data: h.Data}
	return Measurements{{Type: TypeHost, Subtypes: []Subtype{{Name: SubtypeNodes, Items: []Item{item}}}}}
}

// Hosts returns the readings of each machine.
func (m Measurements) Hosts() []Host {
	var hosts []Host
	s, _ := m.Subtype(TypeHost, SubtypeNodes)
	for _, item := range s.Items {
		hosts = append(hosts, Host{Node: item.node(), Data: item.Data})
	}
	return hosts
}

// OnlyHosts reports whether the readings are of machines, and none of a cluster.
func (m Measurements) OnlyHosts() bool { return len(m) == 1 && m[0].Type == TypeHost }

func (i Item) node() string { return i.Context[KeyNode].Text }

// withNodes returns the items of both, sorted by node. One of later replaces the whole of its namesake.
func withNodes(earlier, later []Item) []Item {
	all := slices.Concat(later, earlier)
	slices.SortStableFunc(all, func(a, b Item) int { return strings.Compare(a.node(), b.node()) })
	return slices.CompactFunc(all, func(a, b Item) bool { return a.node() == b.node() })
}
