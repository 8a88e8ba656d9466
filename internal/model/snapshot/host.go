package snapshot

import (
	"regexp"
	"slices"
	"strings"
)

// Host measurements are stored as the items of one subtype, with one item for each node.
const (
	TypeHost     = "Host"
	SubtypeNodes = "nodes"
	// KeyNode, in an item's context, names the node.
	KeyNode = "node"
)

// The keys of a host's measurements. A measurement that could not be taken is left out.
const (
	// KeyOS is ID-VERSION_ID from os-release, such as debian-13.
	KeyOS = "os"
	// KeyArch is spelled as in a Node object, such as arm64.
	KeyArch   = "arch"
	KeyKernel = "kernel"
	// KeyPageSize is a quantity, such as 64Ki.
	KeyPageSize = "page-size"
	// KeyDriverVersion is the version of the loaded kernel module.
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
	// KeyMPS is true if both MPS programs are installed.
	KeyMPS = "mps"
	// KeyPackageManager is present if the installed packages were read.
	KeyPackageManager = "package-manager"

	// PackagePrefix and HoldPrefix, followed by the name of an installed package, are the keys
	// for its version and for whether the package manager holds it at that version.
	PackagePrefix = "package."
	HoldPrefix    = "hold."
)

// None is the value of a measurement whose subject was looked for and not found.
const None = "none"

// HostKeys returns the keys of a host's measurements, except the keys of its packages.
func HostKeys() []string {
	return []string{
		KeyOS, KeyArch, KeyKernel, KeyPageSize, KeyDriverVersion, KeyModulePath, KeyToolkit,
		KeyCDISpecs, KeyCDIDriver, KeyRuntimes, KeyMPS, KeyPackageManager,
	}
}

// CDIDirs returns the directories in which runtimes look for CDI specs.
func CDIDirs() []string { return []string{"/etc/cdi", "/var/run/cdi"} }

// A matching package that a snapshot does not list counts as not installed. So the pattern
// must never match more names, or older snapshots would be misread.
var recordedPackages = regexp.MustCompile(`nvidia|^cuda-drivers|^libcuda|^containerd|^linux-(image|modules|headers)`)

// RecordsPackage reports whether a host's measurements always list the package if it is installed.
func RecordsPackage(name string) bool { return recordedPackages.MatchString(name) }

// A Host is the measurements of one machine.
type Host struct {
	Node string
	Data Data
}

// Get returns a measurement, or "" if it is unknown.
func (h Host) Get(key string) string { return h.Data[key].Text }

// Measurements returns the host's measurements in the form that a snapshot stores.
func (h Host) Measurements() Measurements {
	item := Item{Context: Data{KeyNode: Text(h.Node)}, Data: h.Data}
	return Measurements{{Type: TypeHost, Subtypes: []Subtype{{Name: SubtypeNodes, Items: []Item{item}}}}}
}

// Hosts returns the measurements of each machine.
func (m Measurements) Hosts() []Host {
	var hosts []Host
	s, _ := m.Subtype(TypeHost, SubtypeNodes)
	for _, item := range s.Items {
		hosts = append(hosts, Host{Node: item.node(), Data: item.Data})
	}
	return hosts
}

// OnlyHosts reports whether m has measurements of hosts, and none of a cluster.
func (m Measurements) OnlyHosts() bool { return len(m) == 1 && m[0].Type == TypeHost }

func (i Item) node() string { return i.Context[KeyNode].Text }

// withNodes returns the items of both lists, sorted by node. An item of later replaces the whole earlier item for the same node.
func withNodes(earlier, later []Item) []Item {
	all := slices.Concat(later, earlier)
	slices.SortStableFunc(all, func(a, b Item) int { return strings.Compare(a.node(), b.node()) })
	return slices.CompactFunc(all, func(a, b Item) bool { return a.node() == b.node() })
}
