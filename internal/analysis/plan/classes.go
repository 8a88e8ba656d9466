package plan

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// chartClass is the DeviceClass that the DRA driver's chart installs.
const chartClass = site.DRADriverName

// A wantedClass is a DeviceClass as the fleet defines it. It is part of the saved plan format.
type wantedClass struct {
	Name      string   `json:"name"`
	Selectors []string `json:"selectors"`
	Resource  string   `json:"resource"`
}

func wantedClasses(s *site.Site) []wantedClass {
	var classes []wantedClass
	for _, c := range s.DeviceClasses {
		if slices.ContainsFunc(s.Fleet.Classes, func(ours site.Class) bool { return ours.Name == c.Name }) {
			classes = append(classes, wantedClass{c.Name, c.Selectors, c.Resource.Value})
		}
	}
	return classes
}

// checkClasses refuses unless the DeviceClasses of the outcome's devices are installed as the fleet defines them.
func (p *planner) checkClasses(o *outcome, nodes []string) {
	installed := map[string]site.DeviceClass{}
	for _, c := range p.observed.Site.DeviceClasses {
		installed[c.Name] = c
	}
	if installed[chartClass].Resource.Value == gpu.Resource {
		p.refuse(CheckInstalled, fmt.Sprintf("DeviceClass %s of the DRA chart still claims %s, so pods that ask for it would land on DRA nodes", chartClass, gpu.Resource),
			"remove its spec.extendedResourceName, as the rendered commands do", nodes...)
	}
	for _, want := range p.classes {
		if !slices.ContainsFunc(o.Devices, func(d outcomeDevice) bool { return d.Class == want.Name }) {
			continue
		}
		have, exists := installed[want.Name]
		switch {
		case !exists:
			p.refuse(CheckInstalled, "the cluster has no DeviceClass "+want.Name, fixInstallRender, nodes...)
		case !slices.Equal(have.Selectors, want.Selectors):
			p.refuse(CheckInstalled, fmt.Sprintf("DeviceClass %s has other selectors than the fleet's", want.Name), fixInstallRender, nodes...)
		case have.Resource.Value == "" && want.Resource != "":
			p.refuse(CheckInstalled, fmt.Sprintf("DeviceClass %s lacks its extendedResourceName %s", want.Name, want.Resource),
				"install the rendered manifests. If they are installed, the API server dropped the field: turn on its gate DRAExtendedResource, and install them again", nodes...)
		case have.Resource.Value != want.Resource:
			p.refuse(CheckInstalled, fmt.Sprintf("DeviceClass %s has the extendedResourceName %s, and the fleet says %q", want.Name, have.Resource.Value, want.Resource), fixInstallRender, nodes...)
		}
	}
}
