package chart

import (
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
)

const (
	claimField   = "extendedResourceName"
	gpuClassFile = "templates/deviceclass-gpu.yaml"
)

var unclaimedResource = reduction{
	chart:     site.DRAChart,
	component: "nvidia-dra-driver-gpu",
	member:    gpuClassFile,
	steps:     []step{{dropClaim, "the chart's DeviceClass does not claim nvidia.com/gpu"}},
	givesBack: claimInContext.FindString,
}

// claim is the text by which the chart's DeviceClass claims the device plugin's resource name.
const claim = `  {{- if eq $resourceApiVersion "resource.k8s.io/v1" }}
  extendedResourceName: nvidia.com/gpu
  {{- end }}
`

// claimInContext matches the field with the lines around it.
var claimInContext = regexp.MustCompile(`(?m)(^.*\n)?^[^#\n]*` + claimField + `.*\n?(.*\n)?`)

func dropClaim(a *Archive) (map[string]string, error) {
	template := a.text(gpuClassFile)
	switch found := stripComments(strings.Join(claimInContext.FindAllString(template, -1), "")); found {
	case claim:
		return map[string]string{gpuClassFile: claimInContext.ReplaceAllString(template, "")}, nil
	case "":
		return nil, unexpected("the DeviceClass claims no resource name, so this chart can be installed as it is", claim, found)
	default:
		return nil, unexpected("the DeviceClass does not claim nvidia.com/gpu in the expected way", claim, found)
	}
}
