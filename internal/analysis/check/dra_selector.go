package check

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var selectorRules = []Rule{{
	ID: "deviceclass-selector", Severity: diag.Error,
	Why:   "A selector that fails on one device, such as by reading an attribute that the device lacks, ends the scheduler's search on all nodes, and the pod stays Pending. One with the node label's hyphenated product name matches nothing.",
	Fix:   "test device.driver first and type == 'mig' before profile, and write productName with its spaces",
	check: classSelector,
}, {
	ID: "deviceclass-config", Severity: diag.Error,
	Why:   "The API server does not look into a DeviceClass's opaque parameters. If the DRA driver refuses them, a pod of that class gets a node and never starts.",
	Fix:   "correct the parameters, or turn on the gate that they need under featureGates",
	check: classConfig,
}}

func classSelector(s *Subject, report Reporter) {
	for _, class := range s.Site.DeviceClasses {
		all := strings.Join(class.Selectors, " ")
		templated := strings.Contains(all, "${") || strings.Contains(all, "{{")
		if class.Ours || class.Pos.IsDefault() || !strings.Contains(all, site.DRADriverName) || templated {
			continue
		}
		report := report.At(class.Pos)
		subject := "the selector of DeviceClass " + class.Name
		if problem := compileProblem(class.Selectors); problem != "" {
			report.Fixf("%s", compileFix(problem)).Errorf("%s does not compile: %s", subject, problem)
		} else if product, found := labelSpelling(all); found {
			report.Fixf("write '%s'", product.Name).Warnf("%s has the node label's spelling %s, and the driver reports %s", subject, product.Label(), product.Name)
		} else if failure, useless := s.selectorFailure(class); failure != nil {
			report.Fixf("%s", failure.Fix).Reportf(errorIf(useless), "%s %s, which ends the scheduler's search", subject, failure.Message)
		}
	}
}

func compileProblem(selectors []string) string {
	for _, expression := range selectors {
		if err := allocation.Expressions().GetOrCompile(expression).Error; err != nil {
			first, _, _ := strings.Cut(err.Error(), "\n")
			return first
		}
	}
	return ""
}

func compileFix(problem string) string {
	if strings.Contains(problem, "kubernetes.Quantity") {
		return "compare a capacity with a quantity, as in memory.compareTo(quantity('40Gi')) >= 0"
	}
	return "correct the expression at the line and column that the message gives"
}

// labelSpelling finds a product that the text quotes as the node label spells it.
func labelSpelling(text string) (gpu.Product, bool) {
	for _, model := range gpu.Models() {
		for _, p := range model.Products {
			quoted := strings.Contains(text, "'"+p.Label()+"'") || strings.Contains(text, `"`+p.Label()+`"`)
			if quoted && p.Name != p.Label() {
				return p, true
			}
		}
	}
	return gpu.Product{}, false
}

// selectorFailure returns an error of the class's selectors on a device that the cluster has, or may get,
// or nil. useless is set if the error is certain, and the class can select no GPU or MIG device at all.
func (s *Subject) selectorFailure(class site.DeviceClass) (failure *allocation.Failure, useless bool) {
	devices := s.draDevices()
	for _, t := range []nvidia.DeviceType{nvidia.WholeGPU, nvidia.MIGDevice} {
		if !slices.ContainsFunc(devices, func(d allocation.Selectable) bool { return d.Type == t }) {
			devices = append(devices, allocation.PossibleDevice(s.Site.DRA, t))
		}
	}
	selects := site.No
	for _, d := range devices {
		selection := d.Select(class.Selectors)
		failure = failure.Or(selection.Failure)
		selects = selects.Or(selection.Matches)
	}
	if failure == nil && allocation.PublishesDomains(s.Site, nil) != site.No {
		return allocation.PossibleDevice(s.Site.DRA, nvidia.DomainChannel).Select(class.Selectors).Failure, false
	}
	isPassthrough := strings.Contains(strings.Join(class.Selectors, " "), string(nvidia.VFIODevice))
	return failure, failure != nil && failure.Certain && selects == site.No && !isPassthrough
}

// draDevices returns the DRA devices of one node of each group: those that it publishes if they stay, and else the predicted ones.
func (s *Subject) draDevices() []allocation.Selectable {
	var devices []allocation.Selectable
	for _, n := range s.Nodes {
		if n.Advertiser != site.DRA {
			continue
		}
		if n.Seen == nil || len(n.Seen.ResourceSlices) == 0 || !maps.Equal(n.Expected().DRA, n.Advertised.DRA) {
			for _, d := range n.Devices {
				devices = append(devices, d.Selectable(s.Site.DRA))
			}
			continue
		}
		for _, slice := range n.Seen.ResourceSlices {
			for _, d := range slice.Spec.Devices {
				devices = append(devices, allocation.PublishedDevice(d))
			}
		}
	}
	return devices
}

func classConfig(s *Subject, report Reporter) {
	for _, class := range s.Site.DeviceClasses {
		for _, entry := range class.Config {
			config, _ := allocation.ReadDeviceConfig(s.Site.DRA, entry.DeviceConfiguration)
			if refused := config.Undecodable.Or(config.Unusable); refused.Why != "" {
				report.At(class.Pos).Reportf(errorIf(refused.Certain), "%s", refused.Of("DeviceClass "+class.Name).Why)
			}
		}
	}
}
