package manifest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// chartLabel extracts the version from a label such as helm.sh/chart=gpu-operator-v26.7.0.
var chartLabel = regexp.MustCompile(`-(v?[0-9]+\.[0-9]+\.[0-9]+.*)$`)

// installedOperator reads the operator's install from the objects of the dump.
func (b *builder) installedOperator() site.Install {
	var install site.Install
	for _, ds := range b.daemons(operand, operatorPlugin) {
		install.Namespace = cmp.Or(install.Namespace, ds.Namespace)
	}
	for _, doc := range slices.Concat(b.dump.gpuClusters, b.dump.policies) {
		meta := doc.Get("metadata")
		found := installOf(textMap(meta.Get("labels")), textMap(meta.Get("annotations")), doc.Pos())
		found.Namespace = cmp.Or(doc.At("status.namespace").Text(), found.Namespace)
		install = overlay(install, found)
	}
	return overlay(install, b.installedBy(site.OperatorChart))
}

// installOf reads the labels and annotations that Helm and the GitOps controllers put on the objects they install.
func installOf(labels, annotations map[string]string, pos diag.Pos) site.Install {
	install := site.Install{
		Release:   cmp.Or(annotations[site.AnnotationHelmRelease], labels["app.kubernetes.io/instance"]),
		Namespace: annotations[site.AnnotationHelmNamespace],
	}
	if m := chartLabel.FindStringSubmatch(labels["helm.sh/chart"]); m != nil {
		install.Version = site.Given(strings.ReplaceAll(m[1], "_", "+"), "label helm.sh/chart", pos)
	}
	switch {
	case annotations["argocd.argoproj.io/tracking-id"] != "" || labels["argocd.argoproj.io/instance"] != "":
		install.Controller = site.ArgoCD
	case labels["helm.toolkit.fluxcd.io/name"] != "":
		install.Controller = site.Flux
	case labels[site.LabelManagedBy] == site.ManagedByUs: // gpufleet writes a ClusterPolicy only for ACM.
		install.Controller = site.ACM
	}
	return install
}

// installedBy returns the chart's install according to an Application or HelmRelease in the dump.
func (b *builder) installedBy(chart site.Chart) site.Install {
	for _, r := range b.dump.releases {
		if r.Chart == chart {
			return r.SplitVersion()
		}
	}
	return site.Install{}
}
