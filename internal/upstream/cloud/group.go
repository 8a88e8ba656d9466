package cloud

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A NodeGroup is what a cloud's output says of the nodes that one of its groups creates.
type NodeGroup struct {
	Name string
	Pos  diag.Pos
	// InstanceTypes is empty where a launch template hides them.
	InstanceTypes []string
	// GPUs is their number where the instance type does not decide it, and otherwise 0.
	GPUs                  int
	Labels                map[string]string
	Taints, StartupTaints []corev1.Taint
	// Tags are only those that describe a node to the cluster autoscaler, once the group is recorded.
	Tags map[string]string
	// Min and Max are nil where they are unknown.
	Min, Max   *int
	Autoscaled site.Truth
	// Provisioned is set if the autoscaler made the group itself, and so may make others.
	Provisioned bool
	// Customized is set if something that the output does not show sets a node up.
	Customized bool
	Image      string
	HostPlugin site.Truth
	// MIGProfile is AKS's gpuInstanceProfile, such as MIG1g.
	MIGProfile string
}

// The prefixes of the tags that describe a group's nodes to the cluster autoscaler.
const (
	AWSTemplateTag   = "k8s.io/cluster-autoscaler/node-template/"
	AzureTemplateTag = "k8s.io_cluster-autoscaler_node-template_"
)

// The prefixes of the keys under which an Item has a group's labels and tags.
const (
	itemLabel = "label:"
	itemTag   = "tag:"
)

var groupName = regexp.MustCompile(`"(?:name|nodegroupName)"\s*:\s*"([^"]*)"`)

// groupItems records the node groups in a provider's output.
func (p Provider) groupItems(path string, content []byte) []snapshot.Item {
	if p.groups == nil {
		return nil
	}
	lines := map[string]int{}
	for i, line := range bytes.Split(content, []byte{'\n'}) {
		for _, match := range groupName.FindAllSubmatch(line, -1) {
			if name := string(match[1]); lines[name] == 0 {
				lines[name] = i + 1
			}
		}
	}
	var items []snapshot.Item
	for _, g := range p.groups(content) {
		items = append(items, snapshot.Item{Data: g.data(), Pos: diag.Pos{File: path, Line: lines[g.Name]}})
	}
	return items
}

var truthNames = map[site.Truth]string{site.Yes: "yes", site.No: "no"}

func (g NodeGroup) data() snapshot.Data {
	d := snapshot.Data{}
	for key, text := range map[string]string{
		"name": g.Name, "instance-types": strings.TrimSpace(strings.Join(g.InstanceTypes, " ")), "image": g.Image, "mig-profile": g.MIGProfile,
		"taints": formatTaints(g.Taints), "startup-taints": formatTaints(g.StartupTaints),
		"autoscaled": truthNames[g.Autoscaled], "host-plugin": truthNames[g.HostPlugin],
		"provisioned": truthNames[site.TruthOf(g.Provisioned)], "customized": truthNames[site.TruthOf(g.Customized)],
	} {
		if text != "" {
			d[key] = snapshot.Text(text)
		}
	}
	for key, number := range map[string]*int{"min": g.Min, "max": g.Max} {
		if number != nil {
			d[key] = snapshot.Integer(*number)
		}
	}
	if g.GPUs > 0 {
		d["gpus"] = snapshot.Integer(g.GPUs)
	}
	for key, value := range g.Labels {
		d[itemLabel+key] = snapshot.Text(value)
	}
	for key, value := range g.Tags {
		if strings.HasPrefix(key, AWSTemplateTag) || strings.HasPrefix(key, AzureTemplateTag) {
			d[itemTag+key] = snapshot.Text(value)
		}
	}
	return d
}

func readGroup(item snapshot.Item) NodeGroup {
	d := item.Data
	truth := func(key string) site.Truth {
		if d[key].Text == "" {
			return site.Unknown
		}
		return site.TruthOf(d[key].Text == truthNames[site.Yes])
	}
	number := func(key string) *int {
		n, err := strconv.Atoi(d[key].Text)
		if err != nil {
			return nil
		}
		return &n
	}
	g := NodeGroup{
		Name: d["name"].Text, Pos: item.Pos, InstanceTypes: strings.Fields(d["instance-types"].Text), Image: d["image"].Text,
		Taints: ParseTaints(strings.Fields(d["taints"].Text)), StartupTaints: ParseTaints(strings.Fields(d["startup-taints"].Text)),
		Min: number("min"), Max: number("max"), Autoscaled: truth("autoscaled"), HostPlugin: truth("host-plugin"),
		Provisioned: truth("provisioned") == site.Yes, Customized: truth("customized") != site.No,
		Labels: map[string]string{}, Tags: map[string]string{}, MIGProfile: d["mig-profile"].Text,
	}
	g.GPUs, _ = strconv.Atoi(d["gpus"].Text)
	for key, value := range d {
		if label, found := strings.CutPrefix(key, itemLabel); found {
			g.Labels[label] = value.Text
		} else if tag, found := strings.CutPrefix(key, itemTag); found {
			g.Tags[tag] = value.Text
		}
	}
	return g
}

// NodeGroups returns the provider's groups by name, and whether m has its output. A snapshot may have only the
// names of the groups with GPUs, which then have nil Labels.
func (p Provider) NodeGroups(m snapshot.Measurements) (groups []NodeGroup, listed bool) {
	subtype, listed := m.Subtype(snapshot.TypeK8s, p.Flag)
	if !listed || p.groups == nil {
		return nil, false
	}
	byName := map[string]NodeGroup{}
	for _, name := range p.GPUPools(m) {
		byName[name] = NodeGroup{Name: name, Customized: true}
	}
	for _, item := range subtype.Items {
		g := readGroup(item)
		byName[g.Name] = g
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		groups = append(groups, byName[name])
	}
	return groups, true
}

// ParseTaints reads taints that are written key=value:effect or key:effect.
func ParseTaints(texts []string) []corev1.Taint {
	var taints []corev1.Taint
	for _, text := range texts {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(pair, "=")
		taints = append(taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return taints
}

func formatTaints(taints []corev1.Taint) string {
	var texts []string
	for _, t := range taints {
		texts = append(texts, t.ToString())
	}
	return strings.Join(texts, " ")
}

// apiTaints are taints as the APIs of EKS and GKE write them.
type apiTaints []struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Effect string `json:"effect"`
}

var apiEffects = map[string]corev1.TaintEffect{
	"NO_SCHEDULE": corev1.TaintEffectNoSchedule, "NO_EXECUTE": corev1.TaintEffectNoExecute, "PREFER_NO_SCHEDULE": corev1.TaintEffectPreferNoSchedule,
}

func (list apiTaints) taints() []corev1.Taint {
	var taints []corev1.Taint
	for _, t := range list {
		if effect, known := apiEffects[t.Effect]; known {
			taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: effect})
		}
	}
	return taints
}
