package check

import (
	"path"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
)

const operatorDriverRoot = "/run/nvidia/driver"

var pathRules = []Rule{{
	ID: "dra-driver-root", Severity: diag.Error,
	Why:   "The DRA kubelet plugin waits for ever unless nvidiaDriverRoot is where the driver is.",
	Fix:   "set nvidiaDriverRoot to " + operatorDriverRoot + " for the operator's driver, to " + cloud.GKEDriverRoot + " on GKE, and to / for one on the host",
	check: eachNode(draDriverRoot),
}, {
	ID: "driver-install-dir", Severity: diag.Warning,
	Why:   "On GKE and Talos the driver is not where the operator's validator looks, and every component waits for the validator. On GKE the toolkit cannot be installed in its usual place either.",
	Fix:   "set hostPaths.driverInstallDir to the platform's path",
	check: allOf(eachDistribution(driverInstallDir), eachDistribution(toolkitInstallDir)),
}, {
	ID: "dra-kubelet-root", Severity: diag.Warning,
	Why:   "The DRA kubelet plugin registers through a socket in the kubelet's directory. In any other it runs and publishes its devices, and no pod ever gets one.",
	Fix:   "point the DRA driver at the kubelet's directory",
	check: eachDistribution(draKubeletRoot),
}}

// eachDistribution returns a check that runs for each distribution of each group of nodes.
func eachDistribution(check func(s *Subject, n *allocation.Node, m distribution.Match, report Reporter)) func(*Subject, Reporter) {
	return eachNode(func(s *Subject, n *allocation.Node, report Reporter) {
		for _, m := range distribution.Of(n.Seen) {
			check(s, n, m, report)
		}
	})
}

func draDriverRoot(s *Subject, n *allocation.Node, report Reporter) {
	d := s.Site.DRA
	op := s.Site.Operator
	if d == nil || !d.DriverRoot.Known || n.RunsDaemonSet(d.Placement) == site.No || site.On(d.GPUs).Or(site.On(d.ComputeDomains)) != site.Yes {
		return
	}
	root := path.Clean(d.DriverRoot.Value)
	image, hasOwnRoot := distribution.Find(n.Seen, func(m distribution.Match) bool { return m.DriverRoot != "" })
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
	case hasOwnRoot:
		if root == "/" {
			wrong(diag.Error, image.DriverRoot, image.Note(), "on "+image.Name+" it is under "+image.DriverRoot)
		}
	case root == operatorDriverRoot && op != nil && site.On(op.Driver.Enabled) == site.No:
		// Values that set this directory explicitly suggest a driver container that the user runs.
		stated := op.Release != nil && !op.Driver.InstallDir.Pos.IsDefault()
		wrong(errorIf(len(s.Site.Installers) == 0 && !stated), "/", op.Driver.Enabled.Note(), "the operator installs none there")
	case root == operatorDriverRoot && op == nil && len(s.Site.Installers) == 0 && n.Seen != nil:
		if today, works := s.workingDriverRoot(n); works && path.Clean(today.Value) != root {
			wrong(errorIf(n.Driver.ByOperator == site.No), today.Value, today.Note(), "today it finds it under "+today.Value)
		} else if len(n.Advertised.DRA) == 0 && n.Driver.ByOperator == site.No {
			wrong(diag.Warning, "/", diag.Note{}, "the cluster has no operator to install it there")
		}
	}
}

// workingDriverRoot returns the nvidiaDriverRoot under which the node publishes its GPUs today, if that is known.
func (s *Subject) workingDriverRoot(n *allocation.Node) (root site.Fact[string], works bool) {
	if s.Observed == nil || s.Observed.Site.DRA == nil || len(n.Advertised.DRA) == 0 {
		return root, false
	}
	root = s.Observed.Site.DRA.DriverRoot
	return root, root.Known
}

func driverInstallDir(s *Subject, n *allocation.Node, m distribution.Match, report Reporter) {
	op := s.Site.Operator
	if op == nil || m.DriverRoot == "" || site.On(op.Driver.Enabled) != site.No || site.Is(op.Driver.InstallDir, operatorDriverRoot) != site.Yes {
		return
	}
	if s.servesUnderSameRuntime(n) && site.Is(s.Observed.Site.Operator.Driver.InstallDir, operatorDriverRoot) == site.Yes {
		return // The validator evidently finds the driver.
	}
	report.Citing(op.Driver.InstallDir.Note(), m.Note()).Fixf("set hostPaths.driverInstallDir: %s", m.DriverRoot).
		Warnf("the operator looks for the driver at / and %s, and on %s it is under %s", operatorDriverRoot, m.Name, m.DriverRoot)
}

func toolkitInstallDir(s *Subject, n *allocation.Node, m distribution.Match, report Reporter) {
	op := s.Site.Operator
	if m.ToolkitDir == "" || n.RunsToolkit(op) != site.Yes || site.On(op.Driver.Enabled) != site.No {
		return
	}
	if dir := op.Toolkit.InstallDir; dir.Known && (dir.Value == "" || strings.HasPrefix(dir.Value, "/usr/")) {
		report.Citing(dir.Note(), m.Note()).Fixf("set toolkit.installDir: %s", m.ToolkitDir).
			Warnf("the toolkit installs itself under /usr, which is read-only on %s", m.Name)
	}
}

func draKubeletRoot(s *Subject, n *allocation.Node, m distribution.Match, report Reporter) {
	d := s.Site.DRA
	if d == nil || m.KubeletRoot == "" || n.RunsDaemonSet(d.Placement) == site.No || site.On(d.GPUs).Or(site.On(d.ComputeDomains)) != site.Yes {
		return
	}
	var settings []string
	for _, dir := range d.KubeletDirs {
		if below, isStock := strings.CutPrefix(path.Clean(dir.Value), distribution.StockKubeletRoot); isStock && dir.Known {
			report = report.Citing(dir.Note())
			settings = append(settings, dir.Path+": "+m.KubeletRoot+below)
		}
	}
	if len(settings) > 0 {
		report.At(d.Pos).Citing(m.Note()).Fixf("set %s, unless the kubelet was given the stock directory", strings.Join(settings, " and ")).
			Warnf("the DRA driver registers under %s, and %s runs the kubelet in %s", distribution.StockKubeletRoot, m.Name, m.KubeletRoot)
	}
}
