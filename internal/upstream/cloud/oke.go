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
	okeCommand    = "oci ce cluster list-addons --cluster-id OCID --all --output json"
)

var oke = Provider{
	Name:    "OKE",
	Flag:    "oke-addons",
	Help:    "a `FILE` with the output of oci ce cluster list-addons",
	Command: okeCommand,
	Keys:    []string{keyAddonCount, keyGPUPlugin},
	parse:   parseOKE,
	// A command that failed leaves an empty file too, so that is not read as "no add-ons".
	ifEmpty: `oci prints no list for a cluster without add-ons: if it succeeded, write {"data": []} in the file, and otherwise run: ` + okeCommand,
}

type okeAddon struct {
	Name  string `json:"name"`
	State string `json:"lifecycle-state"`
}

func parseOKE(content []byte) (snapshot.Data, error) {
	var list struct {
		Addons   []okeAddon `json:"data"`
		NextPage string     `json:"opc-next-page"`
	}
	if err := json.Unmarshal(content, &list); err != nil {
		return nil, err
	}
	// None of these may be read as "the plugin is absent".
	switch {
	case list.NextPage != "":
		return nil, errors.New("this is only one page of the add-ons, since it has opc-next-page")
	case list.Addons == nil:
		return nil, errNoList
	case slices.ContainsFunc(list.Addons, func(a okeAddon) bool { return a.Name == "" }):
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
