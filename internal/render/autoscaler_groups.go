package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/analysis/nodetemplate"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// addGroup writes what the cluster autoscaler must be told of a group that has no node to copy.
func (w autoscalerWriter) addGroup(provider site.Provider, need nodetemplate.Need, s size) {
	switch provider {
	case site.AWS:
		w.addAWSTags(need, s)
	case site.Azure:
		w.addAzureTags(need, s)
	case site.GCE:
		w.addGcloudFlags(need, s)
	default:
		w.addAnnotations(provider, need, s)
	}
}

const staleTags = "Delete the tags of an earlier MIG or sharing config that are not set below."

// addScript writes a script that takes the group as its arguments.
func (w autoscalerWriter) addScript(name string, need nodetemplate.Need, s size, arguments string, advice []string, body string) {
	about := []string{
		"Tells the cluster autoscaler of the nodes of " + s.String() + ", so that it can grow their group from zero.",
		"This replaces no node, and puts nothing on one. The group's own settings must give a new node:",
	}
	for _, key := range slices.Sorted(maps.Keys(need.Labels)) {
		about = append(about, "  the label "+key+"="+need.Labels[key])
	}
	for _, t := range slices.Concat(need.Taints, need.StartupTaints) {
		about = append(about, "  the taint "+t.ToString())
	}
	if need.Labels[site.LabelUpgradeSkip] != "" {
		about = append(about, "The label "+site.LabelUpgradeSkip+" stays: without it the operator evicts a node's GPU pods to change its driver.")
	}
	usage := "sh " + Quote(name) + " " + arguments
	about = append(about, advice...)
	about = append(about, "Nothing runs this but you:", "  "+usage)
	w.addFile(name, shebang+commented(about...)+fmt.Sprintf("set -eu\n[ $# -gt 0 ] || { echo %s >&2; exit 2; }\n", Quote("usage: "+usage))+body)
}

func (w autoscalerWriter) tagsOf(spelling autoscaler.Spelling, s size) map[string]string {
	// The count is written even where it is what the autoscaler assumes, to overwrite that of an earlier config.
	if s.Resources == nil {
		s.Resources = map[string]int{gpu.Resource: s.gpus}
	}
	tags, omitted := spelling.Tags(s.Description)
	for _, what := range omitted {
		w.note("the cluster autoscaler's tags for %s lack %s.", s, what)
	}
	return tags
}

func (w autoscalerWriter) addAWSTags(need nodetemplate.Need, s size) {
	tags := w.tagsOf(autoscaler.AWSTags, s)
	lines := []string{"aws autoscaling create-or-update-tags --tags"}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		lines = append(lines, `"$group",`+Quote("Key="+key+",Value="+tags[key]))
	}
	advice := []string{"For a managed node group, aws eks describe-nodegroup shows the Auto Scaling group under resources.", staleTags}
	group := `group="ResourceId=$1,ResourceType=auto-scaling-group,PropagateAtLaunch=false"` + "\n"
	w.addScript(s.name+".aws.sh", need, s, "AUTO_SCALING_GROUP", advice, group+continued(lines))
}

func (w autoscalerWriter) addAzureTags(need nodetemplate.Need, s size) {
	tags := w.tagsOf(autoscaler.AzureTags, s)
	lines := []string{`az tag update --resource-id "$1" --operation Merge --tags`}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		lines = append(lines, Quote(key+"="+tags[key]))
	}
	advice := []string{"The autoscaler ignores the tags for labels or taints of a group whose own settings list some, as an AKS node pool's can.", staleTags}
	if len(need.StartupTaints) > 0 {
		advice = append(advice, "On AKS the startup taint belongs in nodeInitializationTaints, since only AKS can remove one of nodeTaints.")
	}
	w.addScript(s.name+".azure.sh", need, s, "SCALE_SET_ID", advice, continued(lines))
}

func continued(lines []string) string { return strings.Join(lines, " \\\n  ") + "\n" }

// mergeList keeps the user's entries in the annotations that are lists.
const mergeList = `# merged ANNOTATION ENTRIES GROUP... prints ANNOTATION=, its entries with other keys, and ENTRIES.
merged() {
  annotation=$1 entries=$2
  shift 2
  present=$(kubectl get "$@" --output "go-template={{with .metadata.annotations}}{{or (index . \"$annotation\") \"\"}}{{end}}") || return
  kept=
  for entry in $(printf %s "$present" | tr , ' '); do
    case ",$entries" in *,"${entry%%[=:]*}"[=:]*) ;; *) kept=$kept$entry, ;; esac
  done
  printf '%s=%s' "$annotation" "$kept$entries"
}
`

func (w autoscalerWriter) addAnnotations(provider site.Provider, need nodetemplate.Need, s size) {
	body := mergeList + `labels=$(merged ` + shell([]string{autoscaler.CapacityLabels, labels.Set(s.Labels).String()}) + ` "$@")` + "\n"
	lines := []string{`kubectl annotate --overwrite "$@" "$labels"`}
	if len(s.Taints) > 0 {
		var taints []string
		for _, t := range s.Taints {
			taints = append(taints, t.ToString())
		}
		body += `taints=$(merged ` + shell([]string{autoscaler.CapacityTaints, strings.Join(taints, ",")}) + ` "$@")` + "\n"
		lines[0] += ` "$taints"`
	}
	resources := maps.Clone(s.Resources)
	if resources == nil {
		resources = map[string]int{gpu.Resource: s.gpus} // Cluster API knows no machine types.
	}
	maps.DeleteFunc(resources, func(_ string, amount int) bool { return amount == 0 })
	switch names := slices.Sorted(maps.Keys(resources)); {
	case len(names) == 1:
		lines = append(lines, Quote(autoscaler.CapacityGPUType+"="+names[0]), autoscaler.CapacityGPUCount+"="+strconv.Itoa(resources[names[0]]))
	case len(names) > 1:
		w.note("the cluster autoscaler's annotations have room for one resource, and %s advertises %s, so none is written. Keep one node in its group.",
			s, strings.Join(names, " and "))
	}
	arguments := "--context MANAGEMENT_CLUSTER --namespace NAMESPACE machinedeployment/NAME"
	if provider == site.OpenShift {
		arguments = "--namespace openshift-machine-api machinesets.machine.openshift.io/NAME"
	}
	w.addScript(s.name+".machines.sh", need, s, arguments, nil, body+continued(lines))
}

const labelGKENoPlugin = "gke-no-default-nvidia-gpu-device-plugin"

// addGcloudFlags writes real labels and taints, since on Google Cloud the autoscaler reads those of the node pool.
func (w autoscalerWriter) addGcloudFlags(need nodetemplate.Need, s size) {
	nodeLabels := labels.Merge(s.pool.Selector, need.Labels)
	maps.DeleteFunc(nodeLabels, func(key, _ string) bool {
		prefix, _, qualified := strings.Cut(key, "/")
		reserved := func(domain string) bool { return strings.HasSuffix("."+prefix, "."+domain) }
		return qualified && slices.ContainsFunc([]string{"cloud.google.com", "gke.io", "kubernetes.io", "k8s.io"}, reserved)
	})
	if s.pool.Advertiser == site.DRA {
		nodeLabels[autoscaler.LabelGKEDRA] = "true"
	}
	if !w.fleet.Profile.External() {
		nodeLabels[labelGKENoPlugin] = "true"
	}
	// GKE knows what its own plugin advertises.
	if s.pool.Advertiser != site.External {
		for name, amount := range s.Resources {
			nodeLabels[autoscaler.GCEResourceLabel(name)] = strconv.Itoa(amount)
		}
	}
	flags := map[string]map[string]string{"--node-labels": nodeLabels}
	taints := map[string]string{}
	for _, t := range slices.Concat(need.Taints, need.StartupTaints) {
		if _, taken := taints[t.Key]; taken {
			w.note("gcloud's flags for %s lack the taint %s, since they have one effect for each key.", s, t.ToString())
			continue
		}
		taints[t.Key] = autoscaler.TaintValue(t)
		flags["--node-taints"] = taints
	}
	name := s.name + ".gcloud.flags"
	w.addFile(name, commented(
		"The labels and taints of a GKE node pool for "+s.String()+", from which the cluster autoscaler learns of its nodes. Add your other flags to:",
		"  gcloud container node-pools create NAME "+Quote("--flags-file="+name),
		"With node-pools update, these flags REPLACE ALL THE LABELS AND TAINTS of the node pool, and reach its nodes without a drain.",
		"Without GKE, add them to node_labels and node_taints in AUTOSCALER_ENV_VARS of the instance template's kube-env.",
	)+string(treeOf(flags).YAML()))
}
