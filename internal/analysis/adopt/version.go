package adopt

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func isExact(version string) bool {
	return nvidia.Exact(version) != nil
}

// pinned returns the install with the first exact version among its own and the others.
func pinned(install site.Install, others ...string) site.Install {
	versions := append([]string{install.Version.Value}, others...)
	install.Version.Value = versions[max(slices.IndexFunc(versions, isExact), 0)]
	return install
}

// releasedWithChart matches the images that NVIDIA tags with their chart's version.
var releasedWithChart = map[site.Chart]*regexp.Regexp{
	site.OperatorChart: regexp.MustCompile(`(?:^|/)gpu-operator(?:-validator)?:(v\d+\.\d+\.\d+)(?:-ubi\d+)?(?:@.*)?$`),
	site.DRAChart:      regexp.MustCompile(`dra-driver[a-z-]*gpu:v(\d+\.\d+\.\d+(?:-rc\.\d+)?)(?:-ubi\d+)?(?:@.*)?$`),
}

// imageVersions returns the chart versions that the cluster's image tags imply.
func imageVersions(chart site.Chart, cluster site.Cluster) []string {
	var containers []corev1.Container
	for _, w := range cluster.Workloads {
		if w.Kind == "Deployment" {
			containers = append(containers, w.Template.Spec.Containers...)
		}
	}
	for _, ds := range cluster.DaemonSets {
		containers = append(containers, ds.Spec.Template.Spec.Containers...)
	}
	var versions []string
	for _, c := range containers {
		if m := releasedWithChart[chart].FindStringSubmatch(c.Image); m != nil {
			versions = append(versions, m[1])
		}
	}
	return versions
}

func (d *draft) operatorInstall() site.Install {
	op := cmp.Or(d.operator(), &site.Operator{})
	seen := cmp.Or(d.today.Site.Operator, op)
	versions := []string{seen.Version.Value}
	for _, ds := range d.today.Site.Cluster.DaemonSets {
		if version, ok := strings.CutPrefix(ds.Labels["helm.sh/chart"], "gpu-operator-"); ok {
			versions = append(versions, version)
		}
	}
	versions = append(versions, imageVersions(site.OperatorChart, d.today.Site.Cluster)...)
	// The validator's image has the chart's version unless somebody set another.
	validator := "gpu-operator:" + seen.Spec.At("validator.version").Text()
	if m := releasedWithChart[site.OperatorChart].FindStringSubmatch(validator); m != nil {
		versions = append(versions, m[1])
	}
	return pinned(d.asInstalled(site.OperatorChart, op.Install, d.observedOperator()), versions...)
}

func (d *draft) observedOperator() site.Install {
	if d.Observed == nil || d.Observed.Site.Operator == nil {
		return site.Install{}
	}
	return d.Observed.Site.Operator.Install
}

// asInstalled returns the given install with the running version. The version in Git may be stale, and would be a downgrade.
func (d *draft) asInstalled(chart site.Chart, given, running site.Install) site.Install {
	was := given.Version.Value
	is := running.Version.Value
	if !isExact(is) {
		return given
	}
	if isExact(was) && strings.TrimPrefix(was, "v") != strings.TrimPrefix(is, "v") {
		d.notef("The input asks for %s %s, and the cluster runs %s. The fleet follows the cluster.", chart, was, is)
	}
	given.Version = running.Version
	return given
}

func (d *draft) draInstall() site.Install {
	versions := []string{cmp.Or(d.today.Site.DRA, d.dra()).Version.Value}
	install := d.dra().Install
	if d.Observed != nil && d.Observed.Site.DRA != nil {
		install = d.asInstalled(site.DRAChart, install, d.Observed.Site.DRA.Install)
	}
	return pinned(install, append(versions, imageVersions(site.DRAChart, d.today.Site.Cluster)...)...)
}
