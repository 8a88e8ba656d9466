package cloud

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

const (
	keyAddonCount = "addon-count"
	keyGPUPlugin  = "nvidia-gpu-plugin"
)

var oke = Provider{
	Name:    "OKE",
	Flag:    "oke-addons",
	Help:    "a `FILE` with the output of oci ce cluster list-addons",
	Command: "oci ce cluster list-addons --cluster-id OCID --all --output json",
	Keys:    []string{keyAddonCount, keyGPUPlugin},
	parse:   parseOKE,
}

type okeAddon struct {
	Name  string `json:"name"`
	State string `json:"lifecycle-state"`
}

func parseOKE(content []byte) (snapshot.Data, error) {
	var list struct {
		Addons []okeAddon `json:"data"`
	}
	if err := json.Unmarshal(content, &list); err != nil {
		return nil, err
	}
	// Without this check, a list of anything else would be read as "the plugin is absent".
	if list.Addons == nil || slices.ContainsFunc(list.Addons, func(a okeAddon) bool { return a.Name == "" }) {
		return nil, errors.New(`expected a JSON object with a "data" array of add-ons`)
	}
	return snapshot.Data{keyAddonCount: snapshot.Integer(len(list.Addons)), keyGPUPlugin: snapshot.Text(okePluginState(list.Addons))}, nil
}

func okePluginState(addons []okeAddon) string {
	i := slices.IndexFunc(addons, func(a okeAddon) bool { return strings.EqualFold(a.Name, "NvidiaGpuPlugin") })
	switch {
	case i < 0:
		return "absent"
	case strings.EqualFold(addons[i].State, "ACTIVE"):
		return "installed"
	}
	return "addon-" + strings.ToLower(addons[i].State)
}
