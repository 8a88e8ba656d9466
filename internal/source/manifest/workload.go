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
	"gpufleet.dev/gpufleet/internal/upstream/workload"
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
		mayUseGPUs := w.UsesGPUs() || takesRuntime(w)
		if !walked || mayUseGPUs && !isPatch && !onlyMentionsGPUs(w, doc) {
			o.submitted = append(o.submitted, w)
		}
	}
	return nil
}

// onlyMentionsGPUs reports whether what looks like a request is in a chart's values, or in a fragment that is no object.
func onlyMentionsGPUs(w site.Workload, doc *values.Value) bool {
	ref := repo.RefOf(doc)
	_, isRead := kinds[ref.Kind]
	isOfStack := isRead && ref.Group == kinds[site.KindClusterPolicy].group
	return w.Unread == workload.NoTemplate && (w.Name == "" || ref.Group == "" || isOfStack || repo.IsForControllers(ref))
}

func takesRuntime(w site.Workload) bool { return w.Object != nil && resourceOf(w, nil).TakesRuntime() }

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
	if object.Kind == "CronJob" {
		meta = withoutPlaceholders(doc.Get("spec", "jobTemplate", "metadata")) // A queue sees only its Jobs.
	}
	object.Object = &site.Object{
		Group: repo.RefOf(doc).Group, Name: object.Name, Labels: textMap(meta.Get("labels")), Annotations: textMap(meta.Get("annotations")),
		Spec: doc.Get("spec"),
	}
	isPod := strings.EqualFold(object.Kind, site.KindPod) || workload.HasContainers(doc.Get("spec"))
	if isPod && !strings.Contains(version, "/") {
		return readTemplates(object, []workload.Template{{Meta: doc.Get("metadata"), Spec: doc.Get("spec"), Pods: 1}}, kindProblems(doc))
	}
	return readTemplates(object, resourceOf(object, doc).Templates(workload.Runtimes{}), kindProblems(doc))
}

func resourceOf(w site.Workload, tree *values.Value) workload.Object {
	return workload.Object{Group: w.Object.Group, Kind: w.Kind, Namespace: w.Namespace, Tree: tree}
}

// readTemplates returns a copy of object for each of its templates.
func readTemplates(object site.Workload, templates []workload.Template, problems []diag.Note) ([]site.Workload, error) {
	var workloads []site.Workload
	for i, t := range templates {
		w := object
		w.Pods = t.Pods
		w.Unseen = t.Unseen
		w.Unread = t.Unread
		if len(templates) > 1 && (t.Name != "" || t.Spec != nil) {
			w.Name = w.Name + "/" + cmp.Or(t.Name, strconv.Itoa(i))
			w.Pos = t.Spec.Pos().Or(w.Pos)
		}
		if t.Spec != nil {
			w.Template.Labels = textMap(t.Meta.Get("labels"))
			w.Template.Annotations = textMap(t.Meta.Get("annotations"))
			if err := readPodSpec(t.Spec, &w); err != nil {
				return nil, err
			}
			w.Problems = slices.Concat(problems, w.Problems)
		}
		workloads = append(workloads, w)
	}
	return workloads, nil
}

// withRuntimes reads again the workloads that take their pods from a runtime, which may be anywhere in the input.
func (in *Input) withRuntimes(submitted []site.Workload) []site.Workload {
	runtimes := workload.Runtimes{Objects: customObjects(workload.Kinds, &in.dump, &in.proposed), Listed: in.dump.cluster.Kinds}
	if !slices.ContainsFunc(submitted, takesRuntime) {
		return submitted
	}
	var all []site.Workload
	reread := map[*site.Object]bool{}
	for _, w := range submitted {
		if reread[w.Object] {
			continue
		}
		if !takesRuntime(w) {
			all = append(all, w)
			continue
		}
		reread[w.Object] = true
		object := site.Workload{Kind: w.Kind, Namespace: w.Namespace, Name: w.Object.Name, Pos: w.Pos, Object: w.Object, FromDirectory: w.FromDirectory}
		found, err := readTemplates(object, resourceOf(w, values.Nest([]string{"spec"}, w.Object.Spec)).Templates(runtimes), nil)
		if err != nil {
			object.Unread = "its runtime cannot be read: " + err.Error()
			found = []site.Workload{object}
		}
		if len(found) == 0 {
			object.Unread = "its runtime has no pod template"
			found = []site.Workload{object}
		}
		for _, pod := range found {
			if len(runtimes.Objects) > 0 {
				pod.Pos = w.Pos // A problem in the runtime is still the workload's, and is shown at it.
			}
			if !w.FromDirectory || pod.UsesGPUs() {
				all = append(all, pod)
			}
		}
	}
	return all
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

// claimSpecs gives the place of the claim in each kind that has one.
var claimSpecs = map[string][]string{site.KindResourceClaim: {"spec"}, site.KindResourceClaimTemplate: {"spec", "spec"}}

// addPodTemplates adds the pod templates of a dumped object whose kind is not otherwise
// read. It skips an object that has an owner, since the owner is counted instead.
func (o *objects) addPodTemplates(doc *values.Value) {
	if doc.Get("metadata", "ownerReferences").IsSet() {
		return
	}
	found, _ := readWorkloads(doc) // An error means that the field only looked like a pod template.
	for _, w := range found {
		if w.Unread == "" {
			o.cluster.Workloads = append(o.cluster.Workloads, w)
		} else if !onlyMentionsGPUs(w, doc) {
			o.unread = append(o.unread, w)
		}
	}
}
