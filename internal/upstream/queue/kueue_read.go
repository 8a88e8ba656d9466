package queue

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// KueueGroup is the API group of Kueue's objects.
const KueueGroup = "kueue.x-k8s.io"

var (
	flavorKind       = kueueKind("ResourceFlavor", "resourceflavors", "spec.nodeLabels", "spec.nodeTaints", "spec.tolerations", "spec.topologyName")
	localQueueKind   = kueueKind("LocalQueue", "localqueues", "spec.clusterQueue", "spec.stopPolicy")
	cohortKind       = kueueKind("Cohort", "cohorts", "spec.parentName", "spec.parent", "spec.resourceGroups")
	checkKind        = kueueKind("AdmissionCheck", "admissionchecks", "spec.controllerName")
	topologyKind     = kueueKind("Topology", "topologies", "spec.levels")
	clusterQueueKind = kueueKind("ClusterQueue", "clusterqueues", "spec.namespaceSelector", "spec.resourceGroups", "spec.cohortName", "spec.cohort",
		"spec.stopPolicy", "spec.admissionChecks", "spec.admissionChecksStrategy", "status.flavorsReservation")
)

// kueueKind returns a kind of which the values at those paths are read, and the condition Active if it is False.
func kueueKind(kind, resource string, paths ...string) *site.CustomKind {
	record := func(object *values.Value) *values.Value {
		kept := object.Pick(paths...)
		if c := inactiveCondition(object); c != nil {
			return kept.With([]string{"status", "conditions"}, values.NewList(c.Pos(), c.Pick("type", "status", "reason")))
		}
		return kept
	}
	return &site.CustomKind{Group: KueueGroup, Kind: kind, Resource: resource, Versions: []string{"v1beta2", "v1beta1", "v1alpha1"}, Record: record}
}

func inactiveCondition(object *values.Value) *values.Value {
	for _, c := range object.Get("status", "conditions").Items() {
		if c.Get("type").Text() == "Active" && c.Get("status").Text() == string(metav1.ConditionFalse) {
			return c
		}
	}
	return nil
}

func (r *reader) kueue() *site.Kueue {
	if !r.has(flavorKind, clusterQueueKind, localQueueKind, cohortKind, checkKind, topologyKind, ConfigKind) {
		return nil
	}
	name := site.CustomObject.Name
	inNamespace := func(o site.CustomObject) types.NamespacedName {
		return types.NamespacedName{Namespace: o.Namespace(), Name: o.Name()}
	}
	k := &site.Kueue{
		Flavors:       list(r, flavorKind, name, readFlavor),
		ClusterQueues: list(r, clusterQueueKind, name, readClusterQueue),
		LocalQueues:   list(r, localQueueKind, inNamespace, readLocalQueue),
		Cohorts:       list(r, cohortKind, name, readCohort),
		Checks:        list(r, checkKind, name, readCheck),
		Topologies:    list(r, topologyKind, name, readTopology),
		Config:        list(r, ConfigKind, name, readConfig).ByName[""],
	}
	k.Claims, k.ExtendedResources = countsDRA(k.Config, r.site)
	addReach(k)
	// A manifest may supply what a status says is missing.
	isManifest := func(o site.CustomObject) bool { return !o.Live }
	statusHolds := !slices.ContainsFunc(slices.Concat(r.byKind[flavorKind], r.byKind[checkKind], r.byKind[topologyKind]), isManifest)
	for _, q := range k.ClusterQueues.ByName {
		if missing := missingParts(k, q); len(missing) > 0 || !statusHolds {
			q.Inactive = missing
		}
	}
	return k
}

func readFlavor(o site.CustomObject) (*site.Flavor, error) {
	var object struct {
		Spec struct {
			NodeLabels   map[string]string   `json:"nodeLabels"`
			NodeTaints   []corev1.Taint      `json:"nodeTaints"`
			Tolerations  []corev1.Toleration `json:"tolerations"`
			TopologyName string              `json:"topologyName"`
		} `json:"spec"`
	}
	err := o.Tree.Pick("spec").Into(&object)
	spec := object.Spec
	return &site.Flavor{
		QueueObject: identify(o), Labels: spec.NodeLabels, Taints: spec.NodeTaints, Tolerations: spec.Tolerations, Topology: spec.TopologyName,
		LabelsPos: o.Tree.Locate("spec", "nodeLabels"), TaintsPos: o.Tree.Locate("spec", "nodeTaints"),
	}, cmp.Or(err, validateFlavor(o))
}

func readClusterQueue(o site.CustomObject) (*site.ClusterQueue, error) {
	if err := validateClusterQueue(o); err != nil && !o.Live {
		return nil, err
	}
	spec := o.Tree.Get("spec")
	q := &site.ClusterQueue{
		QueueObject: identify(o), Cohort: cmp.Or(spec.Get("cohortName"), spec.Get("cohort")).Text(), Stopped: stopped(o),
		NamespacesPos: o.Tree.Locate("spec", "namespaceSelector"), Checks: texts(spec.Get("admissionChecks")),
	}
	for _, check := range spec.Get("admissionChecksStrategy", "admissionChecks").Items() {
		q.Checks = append(q.Checks, check.Get("name").Text())
	}
	var err error
	q.Namespaces, err = readSelector(spec.Get("namespaceSelector"))
	if err != nil {
		return nil, err
	}
	q.Groups, err = readGroups(spec)
	if err != nil {
		return nil, err
	}
	if !o.Live {
		return q, nil
	}
	if c := inactiveCondition(o.Tree); c != nil && q.Stopped.Message == "" {
		q.Inactive = []diag.Note{diag.Notef(c.Pos(), "%s is inactive: its status says %s", q, c.Get("reason").Text())}
	}
	for _, flavor := range o.Tree.Get("status", "flavorsReservation").Items() {
		for _, reserved := range flavor.Get("resources").Items() {
			name := reserved.Get("name").Text()
			if quota := quotaOf(q.Groups, flavorResource{flavor.Get("name").Text(), name}); quota != nil {
				quota.Reserved, _ = readAmount(name, reserved.Get("total"), 0) // Kueue wrote it.
			}
		}
	}
	return q, nil
}

func readSelector(v *values.Value) (*metav1.LabelSelector, error) {
	if !v.IsSet() {
		return nil, nil
	}
	selector := &metav1.LabelSelector{}
	if err := v.Into(selector); err != nil {
		return nil, err
	}
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return nil, diag.Errorf(v.Pos(), "%w", err)
	}
	return selector, nil
}

func stopped(o site.CustomObject) diag.Note {
	policy := textAt(o.Tree, "spec", "stopPolicy")
	if policy.Value != "Hold" && policy.Value != "HoldAndDrain" {
		return diag.Note{}
	}
	return diag.Notef(policy.Pos, "%s is stopped: its stopPolicy is %s", identify(o), policy.Value)
}

// readGroups reads resourceGroups, and refuses what validateResourceGroups of Kueue's webhook does.
func readGroups(spec *values.Value) ([]site.ResourceGroup, error) {
	var groups []site.ResourceGroup
	resources := map[string]bool{}
	flavors := map[string]bool{}
	for _, g := range spec.Get("resourceGroups").Items() {
		group := site.ResourceGroup{Pos: g.Locate("coveredResources"), Covered: texts(g.Get("coveredResources"))}
		for _, name := range group.Covered {
			if resources[name] {
				return nil, diag.Errorf(group.Pos, "%s is covered twice, and can be in only one resource group", name)
			}
			resources[name] = true
		}
		for _, f := range g.Get("flavors").Items() {
			quota, err := readFlavorQuota(f, group.Covered)
			if err != nil {
				return nil, err
			}
			if flavors[quota.Flavor] {
				return nil, diag.Errorf(quota.Pos, "the flavor %s is listed twice, and can be in only one resource group", quota.Flavor)
			}
			flavors[quota.Flavor] = true
			group.Flavors = append(group.Flavors, quota)
		}
		groups = append(groups, group)
	}
	return groups, nil
}

func readFlavorQuota(f *values.Value, covered []string) (site.FlavorQuota, error) {
	flavor := site.FlavorQuota{Flavor: f.Get("name").Text(), Pos: f.Locate("name"), Resources: map[string]*site.QueueQuota{}}
	var listed []string
	for _, r := range f.Get("resources").Items() {
		name := r.Get("name").Text()
		listed = append(listed, name)
		nominal, errNominal := readAmount(name, r.Get("nominalQuota"), 0)
		borrowing, errBorrowing := readAmount(name, r.Get("borrowingLimit"), site.Unbounded)
		lending, errLending := readAmount(name, r.Get("lendingLimit"), site.Unbounded)
		if err := cmp.Or(errNominal, errBorrowing, errLending); err != nil {
			return flavor, err
		}
		flavor.Resources[name] = &site.QueueQuota{Pos: r.Locate("nominalQuota"), Nominal: nominal, BorrowingLimit: borrowing, LendingLimit: lending}
	}
	if !slices.Equal(listed, covered) {
		return flavor, diag.Errorf(flavor.Pos, "the flavor %s lists the resources %v, and must list %v, in the order of coveredResources", flavor.Flavor, listed, covered)
	}
	return flavor, nil
}

func readLocalQueue(o site.CustomObject) (*site.LocalQueue, error) {
	return &site.LocalQueue{QueueObject: identify(o), ClusterQueue: textAt(o.Tree, "spec", "clusterQueue"), Stopped: stopped(o)}, nil
}

func readCohort(o site.CustomObject) (*site.Cohort, error) {
	spec := o.Tree.Get("spec")
	groups, err := readGroups(spec)
	return &site.Cohort{QueueObject: identify(o), Parent: cmp.Or(spec.Get("parentName"), spec.Get("parent")).Text(), Groups: groups}, err
}

func readCheck(o site.CustomObject) (*site.AdmissionCheck, error) {
	return &site.AdmissionCheck{
		QueueObject: identify(o), Controller: o.Tree.Get("spec", "controllerName").Text(), Inactive: o.Live && inactiveCondition(o.Tree) != nil,
	}, nil
}

func readTopology(o site.CustomObject) (*site.Topology, error) {
	t := &site.Topology{QueueObject: identify(o)}
	for _, level := range o.Tree.Get("spec", "levels").Items() {
		t.Levels = append(t.Levels, level.Get("nodeLabel").Text())
	}
	return t, nil
}

// missingParts returns what is proven to keep a ClusterQueue inactive. Any one of them does.
func missingParts(k *site.Kueue, q *site.ClusterQueue) []diag.Note {
	var missing []diag.Note
	for _, g := range q.Groups {
		for _, f := range g.Flavors {
			flavor, exists := k.Flavors.Find(f.Flavor)
			if exists == site.No {
				missing = append(missing, diag.Notef(f.Pos, "%s is inactive: there is no ResourceFlavor %s%s", q, f.Flavor, meant(f.Flavor, k.Flavors)))
			}
			if flavor == nil || flavor.Topology == "" || dispatches(k, q) != site.No {
				continue
			}
			if _, exists := k.Topologies.Find(flavor.Topology); exists == site.No {
				missing = append(missing, diag.Notef(flavor.Pos, "%s is inactive: there is no Topology %s, which %s names", q, flavor.Topology, flavor))
			}
		}
	}
	for _, name := range q.Checks {
		check, exists := k.Checks.Find(name)
		if exists == site.No {
			missing = append(missing, diag.Notef(q.Pos, "%s is inactive: there is no AdmissionCheck %s%s", q, name, meant(name, k.Checks)))
		} else if check != nil && check.Inactive {
			missing = append(missing, diag.Notef(check.Pos, "%s is inactive, as its %s is", q, check))
		}
	}
	return missing
}

// dispatches reports whether a ClusterQueue sends its workloads to other clusters.
func dispatches(k *site.Kueue, q *site.ClusterQueue) site.Truth {
	multiKueue := site.No
	for _, name := range q.Checks {
		if check, _ := k.Checks.Find(name); check != nil {
			multiKueue = multiKueue.Or(site.TruthOf(check.Controller == controllerMultiKueue))
		} else {
			multiKueue = multiKueue.Or(site.Unknown)
		}
	}
	return multiKueue
}

// meant returns a clause that names the object of which name may be a typo, or "".
func meant[V any](name string, among site.Listed[string, V]) string {
	if nearest, typo := diag.Nearest(name, slices.Sorted(maps.Keys(among.ByName))); typo {
		return ", but there is " + nearest
	}
	return ""
}
