package check

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// driverImage returns the image that the operator would run on a node, if that is known.
func driverImage(op *site.Operator, n *allocation.Node) (site.DriverImage, bool) {
	image, _, reaches := operatorDriver(op, n)
	return image, reaches == site.Yes
}

func fromNVIDIA(image site.DriverImage) bool {
	return site.Is(image.Repository, "nvcr.io/nvidia") == site.Yes
}

func driverImageMissing(s *Subject, n *allocation.Node, report Reporter) {
	image, known := driverImage(s.Site.Operator, n)
	id, version, why := nodeOS(s, n)
	if !known || !nvidia.LacksDriverImages(id, version) {
		return
	}
	report = report.Citing(s.Site.Operator.Driver.Enabled.Note(), why, image.Repository.Note())
	if fromNVIDIA(image) {
		report.Errorf("NVIDIA publishes no driver image for %s", strings.TrimSpace(id+" "+version))
	} else if !image.Repository.Known || image.Repository.Value == "" {
		report.Warnf("NVIDIA publishes no driver image for %s, and the repository is not known", strings.TrimSpace(id+" "+version))
	}
}

// publicDriver returns the node's driver, and whether it is one of NVIDIA's images that the node does not already run.
func publicDriver(s *Subject, n *allocation.Node) (nodeDriver, bool) {
	d := driverOf(s, n)
	if d.image == nil || d.version == "" || !fromNVIDIA(*d.image) {
		return d, false
	}
	if s.hadOperatorDriver(n) != site.Yes || !d.worksToday(n) {
		return d, true
	}
	was, _ := driverImage(s.Observed.Site.Operator, s.before(n))
	return d, !fromNVIDIA(was) || was.Precompiled.Value != d.precompiled()
}

func driverReleaseNotBuilt(s *Subject, n *allocation.Node, report Reporter) {
	id, version, why := nodeOS(s, n)
	span := nvidia.DriverImagesFor(id, version)
	d, public := publicDriver(s, n)
	// A node that runs the operator's driver says more than the default of a release that is only assumed.
	guessed := d.versionWhy.Assumed && s.hadOperatorDriver(n) == site.Yes && n.Serving()
	if !public || guessed {
		return
	}
	fix := fmt.Sprintf("choose another %s: for %s %s NVIDIA builds %s", d.key("version"), id, version, span.Builds)
	if a := n.Identity().Architecture; a != nil && a.LastBranch != 0 {
		fix = useLastBranch(s, n, d, a.LastBranch)
	}
	report = report.Citing(d.unpinned, d.versionWhy, why).Fixf("%s", fix)
	switch span.Has(d.version) {
	case site.No:
		report.Reportf(errorIf(d.proven), "NVIDIA publishes no image of driver %s for %s %s", d.version, id, version)
	case site.Unknown:
		report.Warnf("NVIDIA may publish no image of driver %s for %s %s", d.version, id, version)
	case site.Yes:
	}
}

// precompiledImageMissing goes node by node, since identical nodes can run different kernels.
func precompiledImageMissing(s *Subject, report Reporter) {
	op := s.Site.Operator
	isPrecompiled := func(r site.DriverResource) bool { return r.Image.Precompiled.Value }
	if op != nil && (op.Driver.Image.Precompiled.Value || slices.ContainsFunc(op.Driver.Resources, isPrecompiled)) {
		eachMachine(kernelNotPrecompiled)(s, report)
	}
}

func kernelNotPrecompiled(s *Subject, m machine, report Reporter) {
	d, public := publicDriver(s, m.group)
	id, version, why := nodeOS(s, m.group)
	if !public || !d.precompiled() || version == "" || nvidia.LacksDriverImages(id, version) {
		return
	}
	report = report.Citing(d.image.Precompiled.Note(), why).
		Fixf("%s and a full version, or build the images and set %s", d.set("usePrecompiled", "false"), d.key("repository"))
	kernels, found := nvidia.PrecompiledFor(id, version)
	kernel := cmp.Or(m.info().KernelVersion, m.declared.Kernel)
	// A host may declare only the start of a kernel's release.
	complete := m.info().KernelVersion != "" || strings.Count(kernel, "-") > 1
	if !found {
		report.Warnf("NVIDIA builds no precompiled driver for %s %s", id, version)
	} else if complete && !kernels.Has(kernel) {
		report.Warnf("NVIDIA builds no precompiled driver for kernel %s: %s %s has them for %s, in the flavours %s",
			kernel, id, version, strings.Join(kernels.Series, " and "), strings.Join(kernels.Flavours, ", "))
	}
}

var ubuntuImage = regexp.MustCompile(`^Ubuntu ([0-9]{2}\.[0-9]{2})`)

// nodeOS returns the OS that a node reports, or else the one that its pool's host declares.
func nodeOS(s *Subject, n *allocation.Node) (id, version string, why diag.Note) {
	id, version, why = n.OS()
	if id == "ubuntu" && version == "" && n.Seen != nil {
		if m := ubuntuImage.FindStringSubmatch(n.Seen.Status.NodeInfo.OSImage); m != nil {
			version = m[1]
		}
	}
	if id != "" {
		return id, version, why
	}
	if host, found := s.host(n); found {
		id, version, _ = strings.Cut(host.OS, "-")
		return id, version, diag.Notef(host.Pos("os"), "os: %s", host.OS)
	}
	return "", "", diag.Note{}
}

func driverMixedOS(s *Subject, report Reporter) {
	op := s.Site.Operator
	if op == nil || site.On(op.Driver.ByResource).Or(site.On(op.Driver.Image.Precompiled)) != site.No {
		return
	}
	systems := map[string]diag.Note{}
	var nodes []string
	for _, n := range s.Nodes {
		id, version, why := n.OS()
		_, apart := distribution.Find(n.Seen, func(m distribution.Match) bool { return m.DriverPerOSVersion })
		if n.Driver.ByOperator == site.Yes && version != "" && !apart {
			if id == "rhel" || id == "rocky" {
				version, _, _ = strings.Cut(version, ".")
			}
			why.Message = n.Names[0] + " runs " + id + " " + version
			systems[id+" "+version] = why
			nodes = append(nodes, n.Names...)
		}
	}
	if len(systems) < 2 {
		return
	}
	names := slices.Sorted(maps.Keys(systems))
	report = report.OnNodes(nodes...).Citing(op.Driver.Enabled.Note())
	for _, name := range names {
		report = report.Citing(systems[name])
	}
	report.Errorf("one driver DaemonSet would serve %s", strings.Join(names, " and "))
}

var (
	osSuffix    = regexp.MustCompile(`^[0-9.]+(-.*)?-(ubuntu|rhel|rhcos|rocky|centos|amzn|sles|debian|flatcar)[0-9.]*$`)
	fullVersion = regexp.MustCompile(`^[0-9]+\.[0-9.]+$`)
)

func driverVersionMalformed(s *Subject, report Reporter) {
	op := s.Site.Operator
	if op == nil || site.On(op.Driver.Enabled) == site.No {
		return
	}
	var images []site.DriverImage
	for _, r := range op.Driver.Resources {
		images = append(images, r.Image)
	}
	if site.On(op.Driver.ByResource) != site.Yes {
		images = append(images, op.Driver.Image)
	}
	for _, image := range images {
		version := image.Version.Value
		proven := errorIf(fromNVIDIA(image) && site.On(op.Driver.Enabled) == site.Yes)
		if osSuffix.MatchString(version) {
			report.Citing(image.Version.Note()).Reportf(proven, "the driver version %s ends in an OS, which the operator will add again", version)
		}
		if site.On(image.Precompiled) == site.Yes && fullVersion.MatchString(version) && fromNVIDIA(image) {
			branch, _, _ := strings.Cut(version, ".")
			image.Version.Assumed = "" // The default of every release is a full version.
			report.Citing(image.Version.Note(), image.Precompiled.Note()).Fixf("set the version to %q", branch).
				Reportf(proven, "NVIDIA has no precompiled driver image tagged %s, only its branch %s", version, branch)
		}
	}
}
