package render

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The files of the target ansible, in each cluster's folder.
const (
	InventoryFile = "inventory.yaml"
	PlaybookFile  = "playbook.yaml"
)

// The playbook is the same for every fleet. Everything that depends on the fleet is in the
// inventory, as data.
//
//go:embed ansible.yaml
var playbook string

// hostVars are the playbook's variables for one node. Every field is written, so the playbook needs no defaults.
type hostVars struct {
	Pool       string            `json:"pool"`
	Source     string            `json:"source"`
	Driver     string            `json:"driver"`
	Packages   map[string]string `json:"packages"`
	Kernel     string            `json:"kernel"`
	Toolkit    string            `json:"toolkit"`
	Containerd string            `json:"containerd"`
	CDISpec    string            `json:"cdi_spec"`
	// Headers is the package of the declared kernel's headers. If it is empty, the running kernel names the package.
	Headers string `json:"headers"`
	// ToolkitPackages are the versions of the toolkit's packages that are not in Packages.
	ToolkitPackages map[string]string `json:"toolkit_packages"`
}

// Ansible is the target that writes an inventory and a playbook, for hosts whose driver the operator does not install.
var Ansible = &Target{
	Name:    "ansible",
	unnamed: true, Summary: "an inventory and a playbook for the hosts that own their driver",
	Files: []FileSpec{{Name: InventoryFile, Printed: true}, {Name: PlaybookFile}},
	build: buildAnsible,
	HowToInstall: func(path func(string) string) []string {
		return []string{"run with: ansible-playbook -i " + path(InventoryFile) + " " + path(PlaybookFile)}
	},
}

func buildAnsible(in Input, folder *Folder) error {
	c := in.Fleet
	hosts := map[string]map[string]hostVars{}
	for _, p := range c.Pools {
		if !c.OwnsDriver(p) {
			continue
		}
		h := c.Spec.Hosts[p.Host]
		vars := varsOf(p, h)
		if h.Driver.From == fleet.FromAPT {
			notes, err := vars.addPackages(p.Host, h)
			if err != nil {
				return err
			}
			folder.Notes = append(folder.Notes, slices.DeleteFunc(notes, func(note string) bool { return slices.Contains(folder.Notes, note) })...)
		}
		nodes, err := nodesOf(p, in.Proposed)
		if err != nil {
			return err
		}
		for _, node := range nodes {
			hosts[node] = map[string]hostVars{"gpufleet": vars}
		}
	}
	group, err := values.From(diag.Pos{}, hosts)
	if err != nil {
		return err
	}
	folder.add(InventoryFile, values.Nest([]string{"gpu_host", "hosts"}, group))
	folder.Files = append(folder.Files, File{Name: PlaybookFile, Data: []byte(header + playbook)})
	return nil
}

func nodesOf(p *fleet.Pool, proposed *allocation.Allocation) ([]string, error) {
	if len(p.Selector) > 0 && !proposed.Site.HasAll(site.KindNode) && len(proposed.Site.Nodes) == 0 {
		return nil, diag.Errorf(p.Pos("selector"), "pool %s selects its nodes by label, so an inventory needs them: give a dump or --live", p.Name)
	}
	nodes := slices.Clone(p.Nodes)
	for _, n := range proposed.Nodes {
		if n.Pool != nil && n.Pool.Name == p.Name {
			nodes = append(nodes, n.Names...)
		}
	}
	// Ansible could read any other name as a range, a port or a template.
	if i := slices.IndexFunc(nodes, func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) > 0 }); i >= 0 {
		return nil, fmt.Errorf("pool %s: %q is not the name of a node", p.Name, nodes[i])
	}
	return nodes, nil
}

func varsOf(p *fleet.Pool, h fleet.Host) hostVars {
	packages := map[string]string{}
	maps.Copy(packages, h.Driver.Packages)
	return hostVars{
		Pool: p.Name, Source: cmp.Or(h.Driver.From, "undeclared"), Driver: h.Driver.Version, Packages: packages,
		Kernel: h.Kernel, Toolkit: debianToolkit(h.Toolkit), Containerd: h.Containerd, CDISpec: h.CDISpec,
		ToolkitPackages: map[string]string{},
	}
}
