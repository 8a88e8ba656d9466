package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// submit adds the workloads of a manifest. A repository is full of patches and templates, so if the file
// was found in a directory, a workload is skipped if it cannot be read, uses no GPU, or is a patch.
func (o *objects) submit(doc *values.Value, walked bool) error {
	found, err := readWorkloads(channelTemplate(doc))
	if err != nil && !walked {
		return err
	}
	for _, w := range found {
		isPatch := slices.ContainsFunc(w.Template.Spec.Containers, func(c corev1.Container) bool { return c.Image == "" })
		w.FromDirectory = walked
		if !walked || w.UsesGPUs() && !isPatch {
			o.submitted = append(o.submitted, w)
		}
	}
	return nil
}

// channelTemplate returns the ResourceClaimTemplate that the DRA driver makes for a ComputeDomain, and any other object as it is.
func channelTemplate(doc *values.Value) *values.Value {
	name := doc.At("spec.channel.resourceClaimTemplate.name")
	if doc.Get("kind").Text() != "ComputeDomain" || !strings.HasPrefix(doc.Get("apiVersion").Text(), "resource.nvidia.com/") || name.Text() == "" {
		return doc
	}
	template := values.MustParse(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate,
  spec: {spec: {devices: {requests: [{name: channel, exactly: {deviceClassName: ` + site.ChannelClass + `}}]}}}}`)
	return template.MovedTo(doc.Pos()).With([]string{"metadata"}, doc.Get("metadata").With([]string{"name"}, name))
}

// readWorkloads returns the pods that an object of any kind would run, or the devices that it would claim.
func readWorkloads(doc *values.Value) ([]site.Workload, error) {
	meta := withoutPlaceholders(doc.Get("metadata").Without("managedFields"))
	object := site.Workload{
		Kind: cmp.Or(doc.Get("kind").Text(), "object"), Namespace: meta.Get("namespace").Text(), Pos: doc.Pos(),
		Name: cmp.Or(nameOf(doc), meta.Get("generateName").Text()),
	}
	version := doc.Get("apiVersion").Text()
	if kind := claimKind(doc); kind != "" {
		return readClaim(doc, kind, object)
	}
	object.Object = &site.Object{
		Group: repo.RefOf(doc).Group, Name: object.Name, Labels: textMap(meta.Get("labels")), Annotations: textMap(meta.Get("annotations")),
		Spec: doc.Get("spec"),
	}
	templates := podTemplates(doc, "", 1)
	isPod := strings.EqualFold(object.Kind, site.KindPod) || hasContainers(doc.Get("spec"))
	if isPod && !strings.Contains(version, "/") {
		templates = []podTemplate{{meta: doc.Get("metadata"), spec: doc.Get("spec"), pods: 1}}
	}
	var workloads []site.Workload
	for i, t := range templates {
		w := object
		w.Pods = t.pods
		w.Template.Labels = textMap(t.meta.Get("labels"))
		w.Template.Annotations = textMap(t.meta.Get("annotations"))
		if len(templates) > 1 {
			w.Name = w.Name + "/" + cmp.Or(t.name, strconv.Itoa(i))
			w.Pos = t.spec.Pos()
		}
		if err := readPodSpec(t.spec, &w); err != nil {
			return nil, err
		}
		w.Problems = append(kindProblems(doc), w.Problems...)
		workloads = append(workloads, w)
	}
	return workloads, nil
}

// claimKind returns the kind of claim that an object is by its shape, or else by its kind, or "".
func claimKind(doc *values.Value) string {
	if version := doc.Get("apiVersion").Text(); version != "" && !strings.HasPrefix(version, resourcev1.GroupName+"/") {
		return ""
	}
	for _, kind := range []string{site.KindResourceClaimTemplate, site.KindResourceClaim} {
		if doc.Get(claimSpecs[kind]...).Get("devices", "requests") != nil {
			return kind
		}
	}
	if kind := doc.Get("kind").Text(); claimSpecs[kind] != nil {
		return kind
	}
	return ""
}

func readClaim(doc *values.Value, kind string, w site.Workload) ([]site.Workload, error) {
	w.Claim = &resourcev1.ResourceClaimSpec{}
	w.Problems = kindProblems(doc)
	if len(w.Problems) == 0 && w.Kind != kind {
		w.Problems = []diag.Note{diag.Notef(doc.Locate("kind"), "its kind is %s, and its spec is that of a %s", w.Kind, kind)}
	}
	spec := upgrade(doc).Get(claimSpecs[kind]...)
	if slices.ContainsFunc(spec.Get("devices", "requests").Items(), isPlaceholderRequest) {
		return nil, nil
	}
	if hasPlaceholder(spec.Get("devices", "config")) {
		spec = spec.Without("devices", "config") // What is left of it would look invalid.
	}
	if err := withoutPlaceholders(spec).Into(w.Claim); err != nil {
		return nil, err
	}
	return []site.Workload{w}, nil
}

// templateKinds are the kinds with a pod in each of Kubernetes' own API groups.
var templateKinds = map[string][]string{
	"v1": {site.KindPod, "PodTemplate", "ReplicationController"}, "batch/v1": {"Job", "CronJob"},
	"apps/v1": {"Deployment", "StatefulSet", site.KindDaemonSet, "ReplicaSet"},
}

func kindProblems(doc *values.Value) []diag.Note {
	version := doc.Get("apiVersion").Text()
	kind := doc.Get("kind").Text()
	for _, key := range []string{"kind", "apiVersion"} {
		if doc.Get(key).Text() == "" {
			return []diag.Note{diag.Notef(doc.Pos(), "it needs both an apiVersion and a kind, and has no %s", key)}
		}
	}
	if kinds, builtIn := templateKinds[version]; builtIn && !slices.Contains(kinds, kind) {
		return []diag.Note{diag.Notef(doc.Locate("kind"), "%s has no kind %s; it has %s", version, kind, diag.List(kinds))}
	}
	return nil
}

// hasContainers reports whether spec has a list of containers. It accepts a
// misspelt key, so that the typo is reported and the workload is not skipped.
func hasContainers(spec *values.Value) bool {
	return slices.ContainsFunc(spec.Fields(), func(f values.Field) bool {
		_, near := diag.Nearest(f.Key, []string{"containers"})
		return near && f.Value.Kind() == values.List
	})
}

// claimSpecs gives the place of the claim in each kind that has one.
var claimSpecs = map[string][]string{site.KindResourceClaim: {"spec"}, site.KindResourceClaimTemplate: {"spec", "spec"}}

type podTemplate struct {
	name       string
	meta, spec *values.Value
	// pods is how many pods of the template run at once, at least.
	pods int
}

// podTemplates finds pod templates by their shape, so that it works for custom resources
// too. Each template is named after the list item or the key that it is under.
func podTemplates(v *values.Value, name string, pods int) []podTemplate {
	pods *= copies(v)
	var found []podTemplate
	for _, item := range v.Items() {
		found = append(found, podTemplates(item, cmp.Or(item.Get("name").Text(), item.Get("groupName").Text()), pods)...)
	}
	for _, f := range v.Fields() {
		if f.Key == "metadata" || f.Key == "status" {
			continue
		}
		isTemplate := strings.HasSuffix(strings.ToLower(f.Key), "template")
		switch spec := f.Value.Get("spec"); {
		case isTemplate && hasContainers(spec):
			found = append(found, podTemplate{cmp.Or(name, f.Key), f.Value.Get("metadata"), spec, pods})
		case isTemplate || f.Key == "spec":
			found = append(found, podTemplates(f.Value, name, pods)...)
		default:
			found = append(found, podTemplates(f.Value, f.Key, pods)...)
		}
	}
	return found
}

// copies returns how many times at once a map runs the templates below it.
func copies(v *values.Value) int {
	count, set := cmp.Or(v.Get("replicas"), v.Get("parallelism")).Int()
	if !set {
		return 1
	}
	if completions, set := v.Get("completions").Int(); set {
		return min(count, completions)
	}
	return count
}

// addPodTemplates adds the pod templates of a dumped object whose kind is not otherwise
// read. It skips an object that has an owner, since the owner is counted instead.
func (o *objects) addPodTemplates(doc *values.Value) {
	if doc.Get("metadata", "ownerReferences").IsSet() {
		return
	}
	found, _ := readWorkloads(doc) // An error means that the field only looked like a pod template.
	o.cluster.Workloads = append(o.cluster.Workloads, found...)
}
