package check

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// hostFacts are the keys of a declared host that can be compared with the real machine.
var hostFacts = []struct {
	key string
	// observed returns "" if the input does not say.
	observed func(machine) string
	agree    func(declared, observed string) bool
}{
	{"os", machine.os, sameOS},
	{"arch", func(m machine) string { return cmp.Or(m.measured.Get(snapshot.KeyArch), m.info().Architecture) }, sameArch},
	{"kernel", func(m machine) string { return cmp.Or(m.measured.Get(snapshot.KeyKernel), m.info().KernelVersion) }, within},
	{"pageSize", func(m machine) string { return m.measured.Get(snapshot.KeyPageSize) }, sameSize},
	{"driver.version", machine.driverVersion, within},
	{"toolkit", func(m machine) string { return m.measured.Get(snapshot.KeyToolkit) }, sameRelease},
	{"containerd", func(m machine) string { return strings.TrimPrefix(m.info().ContainerRuntimeVersion, "containerd://") }, within},
	{"mps", func(m machine) string { return m.measured.Get(snapshot.KeyMPS) }, hasIfDeclared},
}

func hostDiffers(_ *Subject, m machine, report Reporter) {
	for _, fact := range hostFacts {
		declared := m.declared.Tree().At(fact.key).Text()
		if declared == "" {
			continue
		}
		if observed := fact.observed(m); observed != "" && !fact.agree(declared, observed) {
			report.Citing(m.cite(strings.Split(fact.key, ".")...)).
				Errorf("host %s declares %s %s, and the machines have %s", m.hostName, fact.key, declared, observed)
		}
	}
}

// hostOfNoNode warns of measurements that match no node, since a host's name often differs from its node's.
func hostOfNoNode(s *Subject, report Reporter) {
	for _, h := range s.Hosts {
		if s.Site.HasAll(site.KindNode) && s.Node(h.Node) == nil {
			report.OnNodes(h.Node).Fixf("measure the hosts again, and name the node with --node").Warnf("there are host measurements that are of no GPU node of the cluster")
		}
	}
}

func (m machine) info() corev1.NodeSystemInfo {
	if m.node == nil {
		return corev1.NodeSystemInfo{}
	}
	return m.node.Status.NodeInfo
}

// asGroup returns the machine as a group of one node, to read facts from the node's labels.
func (m machine) asGroup() *allocation.Node {
	group := &site.Group{Seen: m.node}
	if m.node != nil {
		group.Labels = m.node.Labels
	}
	return &allocation.Node{Group: group}
}

func (m machine) os() string {
	id, version, _ := m.asGroup().OS()
	return cmp.Or(m.measured.Get(snapshot.KeyOS), strings.TrimSuffix(id+"-"+version, "-"))
}

// driverVersion returns the version of the host's driver. It returns "" if none is loaded,
// which host-driver-missing reports, or if the operator installs the driver.
func (m machine) driverVersion() string {
	version := cmp.Or(m.measured.Get(snapshot.KeyDriverVersion), m.asGroup().DriverVersion())
	if version == snapshot.None || m.group.Driver.ByOperator == site.Yes {
		return ""
	}
	return version
}

// within reports whether observed is the declared version or a more exact form of it: 550.163.01 is within 550, but not 55.
func within(declared, observed string) bool {
	rest, found := strings.CutPrefix(strings.TrimPrefix(observed, "v"), strings.TrimPrefix(declared, "v"))
	return found && (rest == "" || strings.ContainsAny(rest[:1], ".-+~"))
}

// sameRelease is like within, but the measurement may also be the less exact of the two.
func sameRelease(declared, observed string) bool {
	return within(declared, observed) || within(observed, declared)
}

func hasIfDeclared(declared, observed string) bool { return declared != "true" || observed == "true" }

func sameOS(declared, observed string) bool { return sameRelease(strings.ToLower(declared), observed) }

func sameArch(declared, observed string) bool {
	return cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[declared], declared) == observed
}

func sameSize(declared, observed string) bool {
	want, errWant := resource.ParseQuantity(declared)
	got, errGot := resource.ParseQuantity(observed)
	return errWant != nil || errGot != nil || want.Equal(got)
}
