package adopt

import (
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

// usualRepository matches the chart repositories that a fleet uses by default.
var usualRepository = regexp.MustCompile(`^(\w+://)?(helm\.ngc\.nvidia\.com|nvidia\.github\.io|registry\.k8s\.io)/|\.invalid$`)

// repository returns the custom repository that a chart comes from today, or "".
func (d *draft) repository(component string, chart site.Chart) string {
	releases := d.Settings.Site.Releases
	i := slices.IndexFunc(releases, func(r *site.Release) bool { return r.Chart == chart && r.Repository.Path != "" })
	if i < 0 || usualRepository.MatchString(releases[i].Repository.Value) {
		return ""
	}
	url := releases[i].Repository.Value
	if url != "" && !strings.Contains(url, "://") {
		url = "oci://" + url // Argo CD omits the scheme of an OCI registry.
	}
	isOCI := strings.HasPrefix(url, "oci://")
	knownScheme := isOCI || strings.HasPrefix(url, "https://")
	hasCredential := strings.Contains(url, "@") || secret.Mask(url) != url
	if !knownScheme || hasCredential {
		d.notef("The repository of %s is not in the input, or is not one that a fleet can name. Unless it is NVIDIA's, set repository.", component)
		return ""
	}
	d.notef("%s comes from %s. A render carries no login or certificate for it.", component, url)
	if isOCI {
		return chartName.ReplaceAllString(url, "")
	}
	return url
}

// chartName matches the end of an OCIRepository's URL.
var chartName = regexp.MustCompile(`/(gpu-operator|nvidia-dra-driver-gpu|dra-driver-nvidia-gpu)$`)
