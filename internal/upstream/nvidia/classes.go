package nvidia

import "gpufleet.dev/gpufleet/internal/model/site"

// ClassesReaching returns the chart's DeviceClasses through which a claim can take a MIG device
// of that profile, or for "" a whole GPU. Under some gates a GPU is also published in other forms.
func (r *Release) ClassesReaching(profile string, gates map[string]site.Fact[bool]) []string {
	if profile != "" {
		return []string{site.MIGClass}
	}
	classes := []string{site.DRADriverName}
	if site.On(r.Gate(gates, GateDynamicMIG)) == site.Yes {
		classes = append(classes, site.MIGClass)
	}
	if site.On(r.Gate(gates, gatePassthrough)) == site.Yes {
		classes = append(classes, site.VFIOClass)
	}
	return classes
}
