package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// submit adds the workloads of a manifest. A repository is full of patches and templates, so if the file
// was found in a directory, a workload is skipped if it cannot be read, uses no GPU, or is a patch.
func (o *objects) submit(doc *values.Value, walked bool) error {
	found, err := readWorkloads(doc)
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

// readWorkloads returns the pods that an object of any kind would run, or the devices that it would claim.
func readWorkloads(doc *values.Value) ([]site.Workload, error) {
	meta := withoutPlaceholders(doc.Get("metadata").Without("managedFields"))
	object := site.Workload{
		Kind: doc.Get("kind").Text(), Namespace: meta.Get("namespace").Text(), Pos: doc.Pos(),
		Name: cmp.Or(nameOf(doc), meta.Get("generateName").Text()),
	}
	if path, isClaim := claimSpecs[object.Kind]; isClaim && strings.HasPrefix(doc.Get("apiVersion").Text(), resourcev1.GroupName+"/") {
		object.Claim = &resourcev1.ResourceClaimSpec{}
		spec := upgrade(doc).Get(path...)
		if slices.ContainsFunc(spec.Get("devices", "requests").Items(), isPlaceholderRequest) {
			return nil, nil
		}
		if err := withoutPlaceholders(spec).Into(object.Claim); err != nil {
			return nil, err
		}
		return []site.Workload{object}, nil
	}
	templates := podTemplates(doc, "")
	if strings.EqualFold(object.Kind, site.KindPod) && !strings.Contains(doc.Get("apiVersion").Text(), "/") {
		templates = []podTemplate{{spec: doc.Get("spec")}}
	}
	var workloads []site.Workload
	for i, t := range templates {
		w := object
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

// templateKinds are the kinds with a pod in each of Kubernetes' own API groups.
var templateKinds = map[string][]string{
	"v1": {site.KindPod, "PodTemplate", "ReplicationController"}, "batch/v1": {"Job", "CronJob"},
	"apps/v1": {"Deployment", "StatefulSet", site.KindDaemonSet, "ReplicaSet"},
}

func kindProblems(doc *values.Value) []diag.Note {
	version := doc.Get("apiVersion").Text()
	kind := doc.Get("kind").Text()
	if version == "" || kind == "" {
		return []diag.Note{diag.Notef(doc.Pos(), "it needs both an apiVersion and a kind")}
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
	name string
	spec *values.Value
}

// podTemplates finds pod templates by their shape, so that it works for custom resources
// too. Each template is named after the list item or the key that it is under.
func podTemplates(v *values.Value, name string) []podTemplate {
	var found []podTemplate
	for _, item := range v.Items() {
		found = append(found, podTemplates(item, cmp.Or(item.Get("name").Text(), item.Get("groupName").Text()))...)
	}
	for _, f := range v.Fields() {
		if f.Key == "metadata" || f.Key == "status" {
			continue
		}
		isTemplate := strings.HasSuffix(strings.ToLower(f.Key), "template")
		switch spec := f.Value.Get("spec"); {
		case isTemplate && hasContainers(spec):
			found = append(found, podTemplate{cmp.Or(name, f.Key), spec})
		case isTemplate || f.Key == "spec":
			found = append(found, podTemplates(f.Value, name)...)
		default:
			found = append(found, podTemplates(f.Value, f.Key)...)
		}
	}
	return found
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
