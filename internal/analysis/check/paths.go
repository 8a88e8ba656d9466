package check

import (
	"path"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

const (
	operatorDriverRoot = "/run/nvidia/driver"
	k3sSocket          = "/run/k3s/containerd/containerd.sock"
)

var pathRules = []Rule{{
	ID: "containerd-socket", Severity: diag.Error,
	Why:   "RKE2 and K3s keep containerd's socket under /run/k3s, and the toolkit cannot signal a runtime that it cannot find.",
	Fix:   "set CONTAINERD_SOCKET to " + k3sSocket + " in toolkit.env",
	check: eachNode(containerdSocket),
}, {
	ID: "dra-driver-root", Severity: diag.Error,
	Why:   "The DRA kubelet plugin waits for ever unless nvidiaDriverRoot is where the driver is.",
	Fix:   "set nvidiaDriverRoot to " + operatorDriverRoot + " for the operator's driver, to " + cloud.GKEDriverRoot + " on GKE, and to / for one on the host",
	check: eachNode(draDriverRoot),
}, {
	ID: "driver-install-dir", Severity: diag.Warning,
	Why:   "On GKE and Talos the driver is not where the operator's validator looks, and every component waits for the validator.",
	Fix:   "set hostPaths.driverInstallDir to the platform's path",
	check: eachNode(driverInstallDir),
}}

func containerdSocket(s *Subject, n *allocation.Node, report Reporter) {
	op := s.Site.Operator
	// Through NRI the toolkit does not touch containerd's configuration.
	if op == nil || n.Seen == nil || site.On(op.Toolkit.Enabled).And(site.On(op.NRI).Not()) != site.Yes || !op.Toolkit.Socket.Known {
		return
	}
	if op.Operands.Selecting(site.LabelDeployPrefix+"container-toolkit", "true").Selects(n.Label) == site.No {
		return
	}
	info := n.Seen.Status.NodeInfo
	embedded := strings.Contains(info.KubeletVersion, "+rke2") || strings.Contains(info.KubeletVersion, "+k3s")
	containerd := info.ContainerRuntimeVersion == "" || strings.HasPrefix(info.ContainerRuntimeVersion, "containerd")
	// RKE2 and K3s can use the host's containerd, whose version then lacks the k3s suffix.
	ownRuntime := n.Serving() && info.ContainerRuntimeVersion != "" && !strings.Contains(info.ContainerRuntimeVersion, "k3s")
	if embedded && containerd && strings.TrimPrefix(path.Clean(op.Toolkit.Socket.Value), "/var") != k3sSocket {
		report.Citing(op.Toolkit.Socket.Note(), diag.Notef(n.Seen.Pos, "kubeletVersion: %s", info.KubeletVersion)).
			Reportf(errorIf(!ownRuntime), "the toolkit looks for containerd at %s, and this distribution has it at %s", op.Toolkit.Socket.Value, k3sSocket)
	}
}

func draDriverRoot(s *Subject, n *allocation.Node, report Reporter) {
	d := s.Site.DRA
	op := s.Site.Operator
	if d == nil || !d.DriverRoot.Known || n.RunsDaemonSet(d.Placement) == site.No || site.On(d.GPUs).Or(site.On(d.ComputeDomains)) != site.Yes {
		return
	}
	root := path.Clean(d.DriverRoot.Value)
	os, _, why := n.OS()
	provider := cloud.OfGPUNode(n.Labels)
	wrong := func(severity diag.Severity, want string, because diag.Note, where string) {
		report.At(d.Pos).Citing(d.DriverRoot.Note(), because).Fixf("set nvidiaDriverRoot: %s", want).
			Reportf(severity, "the DRA driver looks for the GPU driver under %s, and %s", root, where)
	}
	switch {
	case n.Driver.ByOperator == site.Yes && n.Driver.ByHost != site.Yes:
		if dir := op.Driver.InstallDir; dir.Known && root != path.Clean(dir.Value) {
			wrong(diag.Error, dir.Value, op.Driver.Enabled.Note(), "the operator installs it under "+dir.Value)
		}
	case provider.DriverRoot != "":
		if root == "/" || root == operatorDriverRoot && n.Driver.ByOperator == site.No {
			wrong(diag.Error, provider.DriverRoot, n.LabelNote(provider.GPULabel), provider.Name+" installs it under "+provider.DriverRoot)
		}
	case os == "talos":
		if root == "/" {
			wrong(diag.Error, "/usr/local", why, "on Talos it is under /usr/local")
		}
	case root == operatorDriverRoot && op != nil && site.On(op.Driver.Enabled) == site.No:
		// Values that set this directory explicitly suggest a driver container that the user runs.
		stated := op.Release != nil && !op.Driver.InstallDir.Pos.IsDefault()
		wrong(errorIf(len(s.Site.Installers) == 0 && !stated), "/", op.Driver.Enabled.Note(), "the operator installs none there")
	}
}

func driverInstallDir(s *Subject, n *allocation.Node, report Reporter) {
	op := s.Site.Operator
	if op == nil || site.On(op.Driver.Enabled) != site.No || site.Is(op.Driver.InstallDir, operatorDriverRoot) != site.Yes {
		return
	}
	dir := map[string]string{"talos": "/usr/local", "cos": cloud.GKEDriverRoot}
	if os, _, why := n.OS(); dir[os] != "" {
		report.Citing(op.Driver.InstallDir.Note(), why).Fixf("set hostPaths.driverInstallDir: %s", dir[os]).
			Warnf("the operator looks for the driver at / and %s, and on %s it is under %s", operatorDriverRoot, os, dir[os])
	}
}
