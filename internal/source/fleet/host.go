package fleet

import (
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Host declares the software that the machines of a pool run.
type Host struct {
	values.Source
	OS         string     `json:"os" jsonschema:"The operating system, such as debian-13"`
	Arch       string     `json:"arch" jsonschema:"The architecture, such as amd64"`
	Kernel     string     `json:"kernel" jsonschema:"The kernel release"`
	PageSize   string     `json:"pageSize" jsonschema:"The kernel's page size, such as 64Ki"`
	Driver     HostDriver `json:"driver" jsonschema:"The driver that the host's own provisioning installs"`
	Toolkit    string     `json:"toolkit" jsonschema:"The version of the container toolkit"`
	Containerd string     `json:"containerd" jsonschema:"The version of containerd"`
	CDISpec    string     `json:"cdiSpec" jsonschema:"The path of the CDI specification"`
	MPS        bool       `json:"mps" jsonschema:"The MPS binaries are on the host"`
	MIGDevices []int      `json:"migDevices" jsonschema:"The only GPUs that can be partitioned; all unless it is set"`
}

// HostDriver is a driver that the host's own provisioning installs.
type HostDriver struct {
	values.Source
	Version  string            `json:"version" jsonschema:"The driver's version"`
	From     string            `json:"source" jsonschema:"Where it comes from"`
	Packages map[string]string `json:"packages" jsonschema:"The exact version of each package"`
}

// Where a host's driver comes from.
const (
	FromAPT = "apt-package"
	// FromImage is a package that is preinstalled in the machine's image, and may not be in any package archive.
	FromImage = "preinstalled-package"
	FromBuild = "local-build"
)

// A host's settings end up in Ansible templates, apt's config and command lines,
// so these patterns exclude every character that is special there.
var (
	hostWord    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+~:-]*$`)
	hostPath    = regexp.MustCompile(`^(/[A-Za-z0-9_][A-Za-z0-9._+-]*)+$`)
	packageName = regexp.MustCompile(`^[a-z0-9][a-z0-9.+-]+$`)
)

func (c *Cluster) validateHost(name string, h Host) {
	prefix := "gpu.hosts." + name + "."
	oneOf(c, h.Driver.Pos("source"), prefix+"driver.source", h.Driver.From, FromAPT, FromImage, FromBuild)
	for _, path := range []string{"os", "arch", "kernel", "driver.version", "toolkit", "containerd"} {
		if text := h.Tree().At(path).Text(); text != "" && !hostWord.MatchString(text) {
			c.problem(h.Pos(keys(path)...), "%s%s must be one word of letters, digits and ._+~:-, and is %q", prefix, path, text)
		}
	}
	size, err := resource.ParseQuantity(h.PageSize)
	if h.PageSize != "" && (err != nil || size.Sign() <= 0 || size.Value()%4096 != 0) {
		c.problem(h.Pos("pageSize"), "%spageSize must be a size such as 4Ki or 64Ki, and is %q", prefix, h.PageSize)
	}
	if h.CDISpec != "" && !hostPath.MatchString(h.CDISpec) {
		c.problem(h.Pos("cdiSpec"), "%scdiSpec must be a plain absolute path such as /var/run/cdi/nvidia.yaml, and is %q", prefix, h.CDISpec)
	}
	for _, pkg := range slices.Sorted(maps.Keys(h.Driver.Packages)) {
		if version := h.Driver.Packages[pkg]; !packageName.MatchString(pkg) || !hostWord.MatchString(version) {
			c.problem(h.Driver.Pos("packages", pkg), "%sdriver.packages must map a package's name to its exact version, and has %q: %q", prefix, pkg, version)
		}
	}
}

// OwnsDriver reports whether a pool's driver is installed by the hosts' own
// provisioning, rather than by the operator or a platform.
func (c *Cluster) OwnsDriver(p *Pool) bool {
	enabled := c.Profile.overrides(allocpolicy.ComponentGPUOperator).At("driver.enabled")
	if operator := c.Operator(); enabled == nil && operator != nil {
		enabled = operator.Values.At("driver.enabled")
	}
	return enabled.Text() == "false" && (c.Spec.Hosts[p.Host].Driver.From != "" || c.Profile.Selection == defaultProfile+"=host-driver")
}
