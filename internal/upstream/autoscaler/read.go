package autoscaler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

type reader struct {
	site.Scaling
	site         *site.Site
	objects      map[*site.CustomKind][]site.CustomObject
	measurements snapshot.Measurements
	// listsGPUGroups is set if a cloud's pool file was given.
	listsGPUGroups bool
	// provisions is the evidence that the cluster autoscaler makes groups of its own, if there is any.
	provisions diag.Note
}

// Read returns what objects of Kinds, the clouds' pool files and the cluster itself show of its autoscalers.
func Read(objects []site.CustomObject, m snapshot.Measurements, s *site.Site) site.Scaling {
	r := &reader{site: s, objects: map[*site.CustomKind][]site.CustomObject{}, measurements: cloud.Resolve(m, s.Nodes)}
	for _, o := range objects {
		r.objects[o.Kind] = append(r.objects[o.Kind], o)
	}
	r.Evidence = evidence(s)
	r.Overlays = readOverlays(r.objects[NodeOverlay])
	r.AllOverlays = s.HasAll(NodeOverlay.Name()) && !slices.ContainsFunc(r.objects[NodeOverlay], hasUnknownResource)
	for _, o := range objects {
		switch o.Kind {
		case NodePool:
			r.Templates = append(r.Templates, r.nodePool(o))
		case eksctlConfig:
			r.Templates = append(r.Templates, eksctlGroups(o)...)
			r.noteKarpenter(o)
		case machineDeployment, machinePool, machineSet, openShiftMachineSet:
			if r.isGroup(o) {
				r.Templates = append(r.Templates, r.machines(o))
			}
		}
	}
	// An eksctl file says more than EKS's output for the same group, and is what the group is meant to be.
	for _, t := range r.cloudGroups() {
		if !slices.ContainsFunc(r.Templates, func(other *site.NodeTemplate) bool {
			return other.Provider == t.Provider && other.Kind == t.Kind && other.Name == t.Name
		}) {
			r.Templates = append(r.Templates, t)
		}
	}
	for _, t := range r.Templates {
		t.Complete = t.Complete && !t.AnyLabel
		t.FullyRead = t.Complete
		separateStartupTaints(t)
	}
	r.addNodes()
	r.addUnlisted()
	return r.Scaling
}

// find returns the object of a kind with that name, or nil.
func (r *reader) find(kind *site.CustomKind, namespace, name string) *values.Value {
	for _, o := range r.objects[kind] {
		if o.Name() == name && sameNamespace(o.Namespace(), namespace) {
			return o.Tree
		}
	}
	return nil
}

// sameNamespace allows for a manifest that leaves its namespace to whoever applies it.
func sameNamespace(a, b string) bool { return a == b || a == "" || b == "" }

// noteKarpenter records that an eksctl file installs Karpenter or turns EKS Auto Mode on.
func (r *reader) noteKarpenter(config site.CustomObject) {
	setting := config.Tree.At("karpenter.version")
	if auto := config.Tree.At("autoModeConfig.enabled"); auto.IsSet() && auto.Text() != "false" {
		setting = auto
	}
	if _, has := r.Evidence[site.Karpenter]; !has && setting.IsSet() {
		r.Evidence[site.Karpenter] = diag.Notef(setting.Pos(), "ClusterConfig %s turns it on", config.Name())
	}
}

// separateStartupTaints moves the taints that a group's node is meant to lose, since a group has only one list.
func separateStartupTaints(t *site.NodeTemplate) {
	if t.Autoscaler == site.Karpenter {
		return
	}
	var lasting []corev1.Taint
	for _, taint := range t.Taints {
		if IsTransient(taint) || domainOf(taint.Key) == "readiness.k8s.io" {
			t.StartupTaints = append(t.StartupTaints, taint)
		} else {
			lasting = append(lasting, taint)
		}
	}
	t.Taints = lasting
}

// addNodes gives each template its nodes.
func (r *reader) addNodes() {
	if len(r.Templates) == 0 {
		return
	}
	templateOf := Finder(r.Templates)
	usersOwn := map[string]bool{}
	for _, n := range r.site.Nodes {
		if t := templateOf(n.Node); t != nil {
			t.Nodes = append(t.Nodes, n.Name)
			t.Complete = t.Complete && !isRelabelled(n, t, usersOwn)
		}
	}
}

// Finder returns a function that finds the template which a node was created from, or nil.
func Finder(templates []*site.NodeTemplate) func(*corev1.Node) *site.NodeTemplate {
	// A group of Machines has no label of its own, and its key here is "".
	type group struct{ key, name string }
	byGroup := map[group]*site.NodeTemplate{}
	for _, t := range templates {
		key, _ := NodeGroup(t.Labels)
		if t.Provider == site.ClusterAPI || t.Provider == site.OpenShift {
			key = ""
		}
		byGroup[group{key, t.Name}] = t
	}
	return func(n *corev1.Node) (t *site.NodeTemplate) {
		for _, key := range NodeGroupLabels {
			t = cmp.Or(t, byGroup[group{key, n.Labels[key]}])
		}
		for _, name := range machineGroups(n) {
			t = cmp.Or(t, byGroup[group{"", name}])
		}
		return t
	}
}

// isRelabelled reports whether a node has a label that matters and that its template does not explain, so that a new node may get it too.
// usersOwn caches isUsersOwn, since nodes have the same hundred keys.
func isRelabelled(n *site.Node, t *site.NodeTemplate, usersOwn map[string]bool) bool {
	for key, value := range n.Labels {
		switch key {
		case site.LabelMIGConfig, site.LabelPluginConfig, site.LabelDRA, site.LabelWorkload, site.LabelDeployPlugin:
			isDefault := value == site.AllDisabled || key == site.LabelDeployPlugin && value == "true"
			if t.Labels[key] != value && (!isDefault || t.Labels[key] != "") {
				return true
			}
		default:
			if _, cached := usersOwn[key]; !cached {
				usersOwn[key] = isUsersOwn(key)
			}
			if !usersOwn[key] {
				continue
			}
			if _, named := allowed(key, t.Labels, t.Requirements); !named {
				return true
			}
		}
	}
	return false
}

// addUnlisted finds the autoscalers whose templates the input may lack. A dump that has a kind has all of it. Files
// that the user names are taken to be all, unless a node shows otherwise. Those of a directory never are.
func (r *reader) addUnlisted() {
	_, runs := r.Evidence[site.Karpenter]
	named, found := r.given(site.Karpenter)
	isOfOtherNodePool := func(n *site.Node) bool { return n.Labels[LabelNodePool] != "" && r.TemplateOf(n) == nil }
	if !r.site.HasAll(NodePool.Name()) && (found || runs && (!named || slices.ContainsFunc(r.site.Nodes, isOfOtherNodePool))) {
		r.Unlisted = append(r.Unlisted, site.UnlistedTemplates{Autoscaler: site.Karpenter, Input: "the output of kubectl get nodepools,nodeoverlays -o yaml"})
	}

	_, runs = r.Evidence[site.ClusterAutoscaler]
	named, found = r.given(site.ClusterAutoscaler)
	unlisted := site.UnlistedTemplates{Autoscaler: site.ClusterAutoscaler, Input: r.groupsInput()}
	switch {
	case r.provisions.Message != "":
		r.Evidence[site.ClusterAutoscaler] = r.provisions
		unlisted.Input = ""
	case r.listsGPUGroups && runs:
		unlisted.WithoutGPUs = true
	case r.listsGPUGroups, named, !found && !runs:
		return
	}
	r.Unlisted = append(r.Unlisted, unlisted)
}

// given reports whether an autoscaler has templates that the user gave, and templates that were found in a directory.
func (r *reader) given(a site.Autoscaler) (named, found bool) {
	for _, t := range r.Templates {
		named = named || t.Autoscaler == a && !t.FromDirectory
		found = found || t.Autoscaler == a && t.FromDirectory
	}
	return named, found
}

// groupsInput names the input that lists the cluster autoscaler's groups.
func (r *reader) groupsInput() string {
	for _, p := range cloud.Providers {
		if p.Scales != site.OtherProvider && slices.ContainsFunc(r.site.Nodes, p.Runs) {
			return "--" + p.Flag
		}
	}
	return "its groups: an eksctl file, a cloud's pool file, or the MachineDeployments or MachineSets"
}
