package gpu

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An Architecture is a generation of GPUs, with the drivers that support it. All callers get the same ones, so treat them as read-only.
type Architecture struct {
	Name string
	// FirstBranch and LastBranch limit the driver branches that support it. Each is 0 where it limits no branch in use.
	FirstBranch, LastBranch int
	// OnlyOpen and OnlyProprietary are set where only that type of kernel modules supports it.
	OnlyOpen, OnlyProprietary bool

	// family is the value of the label nvidia.com/gpu.family.
	family string
	// compute has compute capabilities as 10 × major + minor, and devices has PCI device ids.
	compute, devices []span
	// names matches the words of a product's name.
	names *regexp.Regexp
}

type span struct{ first, last int }

func within(spans []span, n int) bool {
	return slices.ContainsFunc(spans, func(s span) bool { return s.first <= n && n <= s.last })
}

// The sources of architectures:
//
//   - Families and compute capabilities: internal/lm/resource.go of NVIDIA's device plugin v0.20.0.
//   - Device ids and names: the PCI id database that the GPU Operator v26.7.0 vendors.
//   - First branches: the README of NVIDIA's open-gpu-kernel-modules at each tag. It lists nothing older than Turing.
//   - Last branches: what later drivers log when they ignore a GPU, as quoted in issue 646 of
//     charmed-kubernetes/kubernetes-docs (470) and issue 1880 of NixOS/nixos-hardware (580).
//   - Open modules only: the operator's manual, "Platform Support" (GH200), and the driver's log in
//     issue 2768 of awslabs/amazon-eks-ami (Blackwell).
//
// The first match wins, so Grace Hopper, which only its name and its ids tell from Hopper, comes before it.
var architectures = []*Architecture{
	{
		Name: "Kepler", LastBranch: 470, OnlyProprietary: true,
		family: "kepler", compute: []span{{30, 39}},
		devices: []span{{0x0fc0, 0x103f}, {0x1180, 0x11ff}, {0x1280, 0x130b}},
		names:   words(`K(20|40)[A-Z]{0,2}|K80|K520`),
	},
	{
		Name: "Maxwell", LastBranch: 580, OnlyProprietary: true,
		family: "maxwell", compute: []span{{50, 59}},
		devices: []span{{0x1340, 0x1436}, {0x1617, 0x1667}, {0x174d, 0x17fd}},
		names:   words(`M(4|6|10|40|60)|GTX 9[5-8]0|QUADRO M[2-6]000`),
	},
	{
		Name: "Pascal", LastBranch: 580, OnlyProprietary: true,
		family: "pascal", compute: []span{{60, 69}},
		devices: []span{{0x15c2, 0x15ff}, {0x1b00, 0x1d56}},
		names:   words(`P(4|6|40|100)|GP100|GTX 10[5-8]0|QUADRO P\d{3,4}|TITAN XP`),
	},
	{
		Name: "Volta", LastBranch: 580, OnlyProprietary: true,
		family: "volta", compute: []span{{70, 72}},
		devices: []span{{0x1d81, 0x1df6}},
		names:   words(`G?V100[A-Z]{0,2}|TITAN V`),
	},
	{
		Name:   "Turing",
		family: "turing", compute: []span{{75, 75}},
		devices: []span{{0x1e02, 0x1ff9}, {0x2182, 0x21d1}},
		names:   words(`T4G?|RTX 20[678]0|GTX 16\d0|QUADRO RTX|TITAN RTX`),
	},
	{
		Name:   "Ampere",
		family: "ampere", compute: []span{{80, 87}},
		devices: []span{{0x2080, 0x20ff}, {0x2200, 0x223f}, {0x2414, 0x25fb}},
		names:   words(`A(2|10G?|16|30|40|100|800)|RTX A\d{3,4}|RTX 30[5-9]0`),
	},
	{
		Name: "Ada Lovelace", FirstBranch: 525,
		family: "ada-lovelace", compute: []span{{89, 89}},
		devices: []span{{0x2681, 0x28f8}},
		names:   words(`L(2|4|20|40S?)|RTX 40[5-9]0|ADA`),
	},
	graceHopper,
	{
		Name: "Hopper", FirstBranch: 520,
		family: "hopper", compute: []span{{90, 90}},
		devices: []span{{0x2302, 0x23f0}},
		names:   words(`H(20|100|200|800)`),
	},
	{
		Name: "Blackwell", FirstBranch: 570, OnlyOpen: true,
		family: "blackwell", compute: []span{{100, 109}, {120, 129}},
		devices: []span{{0x2900, 0x29f1}, {0x2b85, 0x3340}},
		names:   words(`G?B[123]00|GB10|RTX PRO|RTX 50[5-9]0|BLACKWELL`),
	},
}

var graceHopper = &Architecture{
	Name: "Grace Hopper", FirstBranch: 535, OnlyOpen: true,
	devices: []span{{0x2342, 0x2342}, {0x2348, 0x2348}},
	names:   words(`GH200`),
}

// words returns a pattern that matches whole words of what wordsOf returns.
func words(pattern string) *regexp.Regexp { return regexp.MustCompile(`\b(` + pattern + `)\b`) }

var separators = strings.NewReplacer("-", " ", "_", " ")

// wordsOf gives one spelling to a GPU's name in NVML, in a label and in a cloud's catalogue.
func wordsOf(name string) string { return separators.Replace(strings.ToUpper(name)) }

func architectureWhere(match func(*Architecture) bool) *Architecture {
	if i := slices.IndexFunc(architectures, match); i >= 0 {
		return architectures[i]
	}
	return nil
}

// ArchitectureOfFamily returns the architecture for a value of the label nvidia.com/gpu.family, or nil.
func ArchitectureOfFamily(family string) *Architecture {
	return architectureWhere(func(a *Architecture) bool { return family != "" && a.family == family })
}

var computeCapability = regexp.MustCompile(`^([0-9]{1,2})\.([0-9])$`)

// ArchitectureOfCompute returns the architecture for a compute capability such as 7.5, or nil.
func ArchitectureOfCompute(capability string) *Architecture {
	m := computeCapability.FindStringSubmatch(capability)
	if m == nil {
		return nil
	}
	n, _ := strconv.Atoi(m[1] + m[2])
	return architectureWhere(func(a *Architecture) bool { return within(a.compute, n) })
}

// ArchitectureOfDevice returns the architecture for one of NVIDIA's PCI device ids in hexadecimal, or nil.
func ArchitectureOfDevice(id string) *Architecture {
	n, err := strconv.ParseUint(id, 16, 16)
	if err != nil {
		return nil
	}
	return architectureWhere(func(a *Architecture) bool { return within(a.devices, int(n)) })
}

// ArchitectureOfName returns the architecture for a product's name, as NVML, a label or a cloud writes it, or nil.
func ArchitectureOfName(name string) *Architecture {
	name = wordsOf(name)
	return architectureWhere(func(a *Architecture) bool { return a.names.MatchString(name) })
}

// Named returns the architecture of a GPU with a's compute capability and that name. It differs from a only for a GH200.
func (a *Architecture) Named(name string) *Architecture {
	if a != nil && a.family == "hopper" && graceHopper.names.MatchString(wordsOf(name)) {
		return graceHopper
	}
	return a
}

// Supports reports whether a driver branch supports the architecture.
func (a *Architecture) Supports(branch int) bool {
	return branch >= a.FirstBranch && (a.LastBranch == 0 || branch <= a.LastBranch)
}
