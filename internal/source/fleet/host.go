package fleet

import (
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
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
	MIGDevices []int      `json:"migDevices" jsonschema:"The indices of the only GPUs that MIG may partition; all unless it is set, and none if it is empty. A host needs no other key"`
}

// DeclaresSoftware reports whether the host says anything of what its machines run. One that has only migDevices does not.
func (h Host) DeclaresSoftware() bool { return len(h.Tree().Without("migDevices").Fields()) > 0 }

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
	if slices.ContainsFunc(h.MIGDevices, func(index int) bool { return index < 0 || index >= site.MaxGPUs }) {
		c.problem(h.Pos("migDevices"), "%smigDevices must be GPU indices from 0 to %d, and is %v", prefix, site.MaxGPUs-1, h.MIGDevices)
	}
	for _, pkg := range slices.Sorted(maps.Keys(h.Driver.Packages)) {
		if version := h.Driver.Packages[pkg]; !packageName.MatchString(pkg) || !hostWord.MatchString(version) {
			c.problem(h.Driver.Pos("packages", pkg), "%sdriver.packages must map a package's name to its exact version, and has %q: %q", prefix, pkg, version)
		}
	}
}

// limitsMIG matches a key that was probably meant to keep MIG off some GPUs, such as migDevices, noMIG or forbidSlicesOn.
var limitsMIG = regexp.MustCompile(`(?i)^(no|forbid|deny|allow|exclude|disable|skip|only)\w*(mig|slices|partition)|` +
	`^(mig|slices?|partition\w*)_?(device|gpu|card|only|allow|forbid|exclude|deny)|^(exclude|forbid|broken|bad)\w*(device|gpu|card)`)

// adviseMIGDevices points to migDevices from each unknown key that means it.
func (c *Cluster) adviseMIGDevices() {
	for i, p := range c.Problems {
		if limitsMIG.MatchString(p.Key) && !slices.Contains(p.Valid, "slices") && !slices.Contains(p.Valid, "migDevices") {
			c.Problems[i].Fix = "to keep MIG off some GPUs, list the others in gpu.hosts.<name>.migDevices, and give the pool host: <name>"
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
