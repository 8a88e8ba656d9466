package instances

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
)

// Write writes the instance below dir as a fleet and as a dump of a cluster that is at that fleet, and returns
// their paths. With dra, the DRA driver advertises the GPUs, and every other pod has a claim in place of a request.
func (in Instance) Write(dir string, dra bool) (fleet, dump string, err error) {
	fleet = filepath.Join(dir, "gpus")
	dump = filepath.Join(dir, "cluster.json")
	for path, text := range map[string]string{"fleet/prod.yaml": "valueFiles: []\n", "values.yaml": components, "values/clusters/prod.yaml": in.settings(dra)} {
		path = filepath.Join(fleet, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return "", "", err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return "", "", err
		}
	}
	return fleet, dump, in.writeDump(dump, dra)
}

const components = `gpu:
  profile: self-managed=host-driver
  components:
    gpu-operator: {version: v26.7.0}
    nvidia-dra-driver-gpu: {version: 0.4.1}
`

func (in Instance) resource(class string, dra bool) string {
	switch profile := in.Classes[class].MIG; {
	case dra:
		return "nvidia.com/dra-" + class
	case profile == "":
		return gpu.Resource
	default:
		return gpu.MIGResource(profile)
	}
}

// modelsWith returns the models that have a class of a profile. The device plugin gives all those classes
// one resource, so a fleet makes one class of them, and pods select their own models by the product label.
func (in Instance) modelsWith(profile string) []string {
	var models []string
	for _, c := range in.Classes {
		if c.MIG == profile {
			models = append(models, c.Models...)
		}
	}
	slices.Sort(models)
	return models
}

func (n Node) pool() string {
	return strings.ReplaceAll(n.Layout, "/", "-") + strings.Repeat("-limited", min(len(n.MIGDevices), 1))
}

func (in Instance) settings(dra bool) string {
	var b strings.Builder
	b.WriteString("# " + in.Why + "\ngpu:\n  classes:\n")
	for _, name := range slices.Sorted(maps.Keys(in.Classes)) {
		c := in.Classes[name]
		if !dra {
			c.Models = in.modelsWith(c.MIG)
		}
		if in.ClassOf(c.Models[0], c.MIG) == name {
			fmt.Fprintf(&b, "    %s: {model: [%s], mig: %q, resource: %s}\n", name, strings.Join(c.Models, ", "), c.MIG, in.resource(name, dra))
		}
	}
	pools := map[string][]Node{}
	for _, n := range in.Nodes {
		pools[n.pool()] = append(pools[n.pool()], n)
	}
	hosts := ""
	b.WriteString("\n  pools:\n")
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		first := pools[name][0]
		gpus := in.Layouts[first.Layout]
		fmt.Fprintf(&b, "    # Owned by team %s.\n    %s:\n      model: %s\n      gpus: %d\n      nodes:\n", name, name, first.Model, len(gpus))
		for _, n := range pools[name] {
			b.WriteString("      - " + n.Name + "\n")
		}
		if dra {
			b.WriteString("      advertiser: dra\n")
		}
		if first.MIGDevices != nil {
			b.WriteString("      host: " + name + "\n")
			hosts += fmt.Sprintf("    %s: {migDevices: %s}\n", name, asJSON(first.MIGDevices))
		}
		heading := "      mig:\n"
		for i, g := range gpus {
			if len(g) > 0 {
				fmt.Fprintf(&b, "%s      - {devices: [%d], slices: %s}\n", heading, i, asJSON(g))
				heading = ""
			}
		}
	}
	if hosts != "" {
		b.WriteString("  hosts:\n" + hosts)
	}
	return b.String()
}
