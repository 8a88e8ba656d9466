package allocation

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
)

func (n *Node) driver(s *site.Site) Driver {
	d := Driver{ByOperator: unmentioned(s)}
	if op := s.Operator; op != nil {
		_, forVMs := n.ForVirtualMachines(op)
		d.ByOperator = n.operand(op, op.Driver.Enabled, site.LabelDeployDriver).And(site.TruthOf(!forVMs))
	}
	d.ByHost, d.Why = n.hostDriver(s)
	return d
}

// hostDriver looks for a driver that the operator did not install. A host's image can contain
// one that nothing in the cluster shows, so the answer is rarely No.
func (n *Node) hostDriver(s *site.Site) (site.Truth, diag.Note) {
	if n.Labels[site.LabelDeployDriver] == "pre-installed" {
		return site.Yes, n.LabelNote(site.LabelDeployDriver)
	}
	installer := site.No
	for _, d := range s.Installers {
		installer = installer.Or(n.RunsDaemonSet(d.Placement))
		if installer == site.Yes {
			return site.Yes, diag.Notef(d.Pos, "DaemonSet %s installs a driver", d.Name)
		}
	}
	if n.Seen == nil {
		return site.Unknown, diag.Note{}
	}
	if image, found := distribution.Find(n.Seen, distribution.Match.BringsStack); found {
		return site.Yes, image.Note()
	}
	platform := cloud.Detect(s, n.Labels)
	if platform.Driver == site.Yes || platform.Driver == site.No && installer == site.No {
		return platform.Driver, n.LabelNote(platform.DriverLabel)
	}
	return site.Unknown, diag.Note{}
}

// DriverVersion returns the version that feature discovery reports, or "".
func (n *Node) DriverVersion() string {
	const prefix = "nvidia.com/cuda.driver"
	if full := n.Labels[prefix+"-version.full"]; full != "" {
		return full
	}
	version := n.Labels[prefix+".major"]
	for _, part := range []string{".minor", ".rev"} {
		if text := n.Labels[prefix+part]; version != "" && text != "" {
			version += "." + text
		}
	}
	return version
}
