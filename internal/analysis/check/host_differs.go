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

// hostFacts are the keys of a host that a machine can contradict.
var hostFacts = []struct {
	key string
	// observed is "" where the input does not say.
	observed func(machine) string
	agree    func(declared, observed string) bool
}{
	{"os", machine.os, sameOS},
	{"arch", func(m machine) string { return cmp.Or(m.read.Get(snapshot.KeyArch), m.info().Architecture) }, sameArch},
	{"kernel", func(m machine) string { return cmp.Or(m.read.Get(snapshot.KeyKernel), m.info().KernelVersion) }, within},
	{"pageSize", func(m machine) string { return m.read.Get(snapshot.KeyPageSize) }, sameSize},
	{"driver.version", machine.driverVersion, within},
	{"toolkit", func(m machine) string { return m.read.Get(snapshot.KeyToolkit) }, sameRelease},
	{"containerd", func(m machine) string { return strings.TrimPrefix(m.info().ContainerRuntimeVersion, "containerd://") }, within},
	{"mps", func(m machine) string { return m.read.Get(snapshot.KeyMPS) }, func(declared, observed string) bool { return declared != "true" || observed == "true" }},
}

func hostDiffers(_ *Subject, m machine, report Reporter) {
	for _, fact := range hostFacts {
		if declared := m.declared.Tree().At(fact.key).Text(); declared != "" {
			if observed := fact.observed(m); observed != "" && !fact.agree(declared, observed) {
				report.Citing(m.cite(strings.Split(fact.key, ".")...)).Errorf("host %s declares %s %s, and the machines have %s", m.hostName, fact.key, declared, observed)
			}
		}
	}
}

// hostOfNoNode keeps readings from being passed over in silence, as a host's name often is not its node's.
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

// alone returns the machine as a group of its own, for what that can tell from the node's labels.
func (m machine) alone() *allocation.Node {
	group := &site.Group{Seen: m.node}
	if m.node != nil {
		group.Labels = m.node.Labels
	}
	return &allocation.Node{Group: group}
}

func (m machine) os() string {
	id, version, _ := m.alone().OS()
	return cmp.Or(m.read.Get(snapshot.KeyOS), strings.TrimSuffix(id+"-"+version, "-"))
}

// driverVersion leaves a driver that is not loaded to host-driver-missing, and
// one that the operator installs to the operator's values.
func (m machine) driverVersion() string {
	version := cmp.Or(m.read.Get(snapshot.KeyDriverVersion), m.alone().DriverVersion())
	if version == snapshot.None || m.group.Driver.ByOperator == site.Yes {
		return ""
	}
	return version
}

// within reports whether a version is the declared one, or goes on from it: 550.163.01 is within 550, and not within 55.
func within(declared, observed string) bool {
	rest, found := strings.CutPrefix(strings.TrimPrefix(observed, "v"), strings.TrimPrefix(declared, "v"))
	return found && (rest == "" || strings.ContainsAny(rest[:1], ".-+~"))
}

// sameRelease is for a reading that may be the less exact of the two.
func sameRelease(declared, observed string) bool {
	return within(declared, observed) || within(observed, declared)
}

func sameOS(declared, observed string) bool { return sameRelease(strings.ToLower(declared), observed) }

func sameArch(declared, observed string) bool {
	return cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[declared], declared) == observed
}

func sameSize(declared, observed string) bool {
	want, errWant := resource.ParseQuantity(declared)
	got, errGot := resource.ParseQuantity(observed)
	return errWant != nil || errGot != nil || want.Equal(got)
}
