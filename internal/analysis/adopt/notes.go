package adopt

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// noteTheRest notes what the input lacks, and which parts of it a fleet cannot include.
func (d *draft) noteTheRest() {
	s := d.Settings.Site
	switch {
	case len(d.nodes()) == 0 && len(d.pools) == 0:
		d.notes = slices.Insert(d.notes, 0, "The input has no GPU nodes, so there are no pools, and without pools nothing is rendered. Import again with a dump or --live, or write them.")
	case d.Observed == nil:
		d.notef("The input has no nodes, so the pools follow the templates and the given values. Use --live with plan.")
	case d.today != d.Observed:
		d.notef("The dump lacks some of the operator's objects, so the fleet was tried as if the given values were installed. Use --live with plan.")
	case d.Settings != d.Observed:
		d.noteDifferences()
	}
	if len(d.nodes()) > 0 && d.uid() == "" {
		d.notef("The dump lacks the namespace kube-system, so nothing ties the fleet to its cluster until the first apply. Use --live, or add namespaces to the dump.")
	}
	d.noteOperator()
	d.noteFewGPUs()
	d.noteDRAAlone()
	for _, r := range s.Releases {
		for _, f := range r.Values.Walk() {
			unfilled := f.Value.IsPlaceholder() && f.Value.Text() != secret.Removed && !strings.HasPrefix(f.Value.Text(), values.SecretScheme)
			if unfilled && r.Chart != site.PluginChart && (!d.fillsIn(r.Chart) || !helm.IsUnknown(f.Value)) {
				d.notef("The values of %s have placeholders, which are copied as they are. gpufleet fills none in.", r.Chart)
			}
		}
	}
	for _, p := range s.Plugins {
		if p.Runner == site.ByOwnChart {
			d.notef("A fleet uses the GPU Operator's device plugin, so it does not include %s.", p.Name)
		} else if p.Runner == site.ByOperator && p.ConfigMap.Name.Value != "" && p.ConfigMap.Found != site.Yes {
			d.notef("ConfigMap %s was not given, so the fleet only names it.", p.ConfigMap.Name.Value)
		}
	}
	unreadPluginConfigs := operatorPlugin(s) == nil && len(s.PluginConfigs) > 0
	unreadMIGConfigs := (s.Operator == nil || s.Operator.MIG.File == nil) && len(s.MIGConfigFiles) > 0
	if unreadPluginConfigs || unreadMIGConfigs {
		d.notef("The input has plugin or MIG configs that no operator in it reads, and the fleet leaves them out. A pool says the same with sharing and mig.")
	}
}

func (d *draft) noteOperator() {
	op := d.operator()
	if op == nil {
		if len(d.pools) > 0 && d.profile.external {
			d.notef("The platform advertises the GPUs, and the input shows no GPU Operator. The render installs one beside it, without a driver or a device plugin. " +
				"If none runs today, choose its version; if one does, import again with its values or --live.")
		} else if len(d.pools) > 0 {
			d.notef("The input has none of the operator's settings, so the profile is a guess and the values are the chart's defaults. Import again with its values or --live.")
		}
		return
	}
	switch {
	case op.Release == nil && op.Spec == nil:
		d.notef("The operator's values are read from its DaemonSets, which show only some. Import again with its values or its ClusterPolicy.")
	case op.Release == nil && op.Install.Release == "":
		d.notef("The operator's values are read from a ClusterPolicy with no mark of a Helm release. A fleet installs the operator by its chart, so install.sh refuses unless Helm owns it.")
	case op.Release == nil:
		d.notef("The operator's values are read from its ClusterPolicy, which lacks those of its own Deployment, of node discovery and of extraObjects. Give the output of helm get values too: install.sh stops if the release has more than the fleet.")
	}
	if ref := op.MIG.ConfigMap; ref.Name.Value != "" && ref.Found != site.Yes {
		d.notef("ConfigMap %s was not given, so the fleet only names it.", ref.Name.Value)
	}
	for _, r := range op.Driver.Resources {
		if !r.Default {
			d.notef("NVIDIADriver %s is not part of the fleet, and stays as it is.", r.Name)
		}
	}
}

func (d *draft) noteFewGPUs() {
	for _, n := range d.nodes() {
		instanceType := n.Labels[corev1.LabelInstanceTypeStable]
		if want := cloud.GPUsOf(instanceType); n.Hardware.GPUs > 0 && n.Hardware.GPUs < want && !d.anyPool(func(p *pool) bool { return p.lost[n.Names[0]] && p.counts.Has(want) }) {
			d.notef("The instance type %s has %d GPUs, and these nodes show %d: %s. If a GPU has failed, import again after the repair.",
				instanceType, want, n.Hardware.GPUs, diag.List(n.Names))
		}
	}
}

func (d *draft) noteDRAAlone() {
	if d.dra() != nil && d.operator() == nil && len(d.pools) == 0 && len(d.nodes()) > 0 {
		d.notef("Without pools nothing is rendered, and the DeviceClasses stay out of the fleet. check, show and fit need no fleet: give them the DRA driver's values and the dump. " +
			"For a fleet, install the GPU Operator and import again.")
	}
}

func (d *draft) noteDifferences() {
	var differ []string
	for _, n := range d.nodes() {
		differ = append(differ, slices.DeleteFunc(slices.Clone(n.Names), func(name string) bool { return sameOffer(n, d.Settings.Node(name)) })...)
	}
	given := d.operator()
	op := d.runningOperator()
	if op != nil {
		if given.Driver.Enabled.Value != op.Driver.Enabled.Value || given.Toolkit.Enabled.Value != op.Toolkit.Enabled.Value {
			d.notef("The given values and the cluster differ on who installs the driver or the toolkit, and the profile follows the cluster.")
		}
	}
	if len(differ) > 0 {
		d.notef("The given values would change what these nodes offer, and the pools follow the cluster: %s.", diag.List(differ))
	}
}

func sameOffer(a, b *allocation.Node) bool {
	return b != nil && a.Advertiser == b.Advertiser && maps.Equal(a.Resources(), b.Resources())
}
