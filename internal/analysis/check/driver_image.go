package check

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// driverImage returns the image that the operator would run on a node, if that is known.
func driverImage(op *site.Operator, n *allocation.Node) (site.DriverImage, bool) {
	if op == nil || n.Driver.ByOperator != site.Yes {
		return site.DriverImage{}, false
	}
	if site.On(op.Driver.ByResource) == site.No {
		return op.Driver.Image, true
	}
	if resources := driverResources(op, n); len(resources) == 1 {
		return resources[0].Image, true
	}
	return site.DriverImage{}, false
}

func fromNVIDIA(image site.DriverImage) bool {
	return site.Is(image.Repository, "nvcr.io/nvidia") == site.Yes
}

func driverImageMissing(s *Subject, n *allocation.Node, report Reporter) {
	image, known := driverImage(s.Site.Operator, n)
	id, version, why := nodeOS(s, n)
	missing := slices.Contains([]string{"debian", "bottlerocket", "talos", "cos"}, id) || id == "amzn" && version == "2"
	if !known || !missing {
		return
	}
	report = report.Citing(s.Site.Operator.Driver.Enabled.Note(), why, image.Repository.Note())
	if fromNVIDIA(image) {
		report.Errorf("NVIDIA publishes no driver image for %s", strings.TrimSpace(id+" "+version))
	} else if !image.Repository.Known || image.Repository.Value == "" {
		report.Warnf("NVIDIA publishes no driver image for %s, and the repository is not known", strings.TrimSpace(id+" "+version))
	}
}

// nodeOS returns the OS that a node reports, or else the one that its pool's host declares.
func nodeOS(s *Subject, n *allocation.Node) (id, version string, why diag.Note) {
	id, version, why = n.OS()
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
		// OpenShift runs a separate DaemonSet for each RHCOS version.
		if n.Driver.ByOperator == site.Yes && version != "" && id != "rhcos" {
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
