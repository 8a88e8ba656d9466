package fleet

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Kubernetes charges a claim to the DeviceClass that it names, whichever devices it gets, and no key of a quota
// adds up two classes (pkg/quota/v1/evaluator/core/resource_claims.go). So a limit on a class holds only if every
// other DeviceClass of the same devices is closed, by a limit of 0. That also stops a pod that asks for such
// a class's extended resource, since the scheduler makes a claim for it.

// QuotaName is the name of the ResourceQuota in each namespace that has one.
const QuotaName = "gpufleet"

// quotaKeys returns the keys under which a quota limits the class. A DRA class gets two,
// since Kubernetes 1.34 does not count an explicit claim under the resource's name.
func (k *Class) quotaKeys() []string {
	var keys []string
	if name := k.ResourceName(); name != "" {
		keys = append(keys, corev1.DefaultResourceRequestsPrefix+name)
	}
	if k.ThroughDRA() {
		keys = append(keys, site.DeviceQuotaKey(k.Name))
	}
	return keys
}

// quotaKeep is what a cluster and an earlier render add to the quotas.
type quotaKeep struct {
	// foreign are the cluster's DeviceClasses that neither gpufleet nor the chart made.
	foreign []site.DeviceClass
	// listed is set if the cluster has no others.
	listed bool
	// closedOurs and closedForeign are, by namespace, the DeviceClasses that a quota already closes.
	closedOurs, closedForeign map[string]sets.Set[string]
	// users is nil unless the input has all of the cluster's workloads.
	users *site.Site
	// pluginLimits are, by namespace, the earlier limits on the plugin's resources.
	pluginLimits map[string]map[string]int
}

// AddQuotas keeps closed the DeviceClasses that the quotas of an earlier render or of a cluster close, and learns the cluster's own classes.
func (k *Keep) AddQuotas(s *site.Site) {
	q := &k.quotas
	if q.closedOurs == nil {
		q.closedOurs = map[string]sets.Set[string]{}
		q.closedForeign = map[string]sets.Set[string]{}
	}
	q.listed = q.listed || s.HasAll(site.KindDeviceClass)
	ours := sets.New[string]()
	for _, class := range s.DeviceClasses {
		if class.Ours {
			ours.Insert(class.Name)
		} else if !slices.Contains(site.ChartDeviceClasses(), class.Name) {
			q.foreign = append(q.foreign, class)
		}
	}
	for _, quota := range s.Quotas {
		if !quota.Ours {
			continue
		}
		for _, class := range site.ClosedClasses(quota.Spec.Hard) {
			if slices.Contains(site.ChartDeviceClasses(), class) {
				continue
			}
			closed := q.closedForeign
			if ours.Has(class) {
				closed = q.closedOurs
			}
			closed[quota.Namespace] = closed[quota.Namespace].Union(sets.New(class))
		}
	}
}

// AddPluginLimits keeps the limits that gpufleet's quotas put on those of the plugin's resources that may still be advertised.
func (k *Keep) AddPluginLimits(s *site.Site, advertised func(resource string) bool) {
	if k.quotas.pluginLimits == nil {
		k.quotas.pluginLimits = map[string]map[string]int{}
	}
	for _, quota := range s.Quotas {
		if !quota.Ours {
			continue
		}
		kept := map[string]int{}
		for key, limit := range quota.Spec.Hard {
			resource, isRequest := strings.CutPrefix(string(key), corev1.DefaultResourceRequestsPrefix)
			if isRequest && site.IsPluginResource(resource) && advertised(resource) {
				kept[resource] = int(limit.Value())
			}
		}
		k.quotas.pluginLimits[quota.Namespace] = kept
	}
}

// OnlyForUsers closes each kept DeviceClass in the namespaces that do not use it. s must be a whole cluster.
func (k *Keep) OnlyForUsers(s *site.Site) {
	if s.HasAll(site.KindPod) {
		k.quotas.users = s
	}
}

// closes reports whether a namespace can do without a kept DeviceClass.
func (q quotaKeep) closes(namespace string, class site.DeviceClass) bool {
	return q.closedOurs[namespace].Has(class.Name) || q.users != nil && !q.users.MayUse(namespace, class)
}

// An overlap lists the other DeviceClasses that select some of a class's devices.
type overlap struct {
	kept []site.DeviceClass
	// others are those of the chart, the fleet and the cluster.
	others []string
}

func (c *Cluster) overlapOf(k *Class, kept, others []site.DeviceClass) overlap {
	var o overlap
	for _, old := range kept {
		if old.Name == k.Name || aliasedClass(old) == k.Name || k.selectedBy(old) {
			o.kept = append(o.kept, old)
		}
	}
	if !k.ThroughDRA() && len(o.kept) == 0 {
		return o
	}
	o.others = c.chartClassesOf(k)
	for _, other := range others {
		if other.Name != k.Name && k.selectedBy(other) {
			o.others = append(o.others, other.Name)
		}
	}
	return o
}

// selectedBy reports whether a DeviceClass certainly selects some of the class's DRA devices.
func (k *Class) selectedBy(class site.DeviceClass) bool {
	return slices.ContainsFunc(k.Offers, func(o Offer) bool {
		return o.Pool.Advertiser == site.DRA && slices.ContainsFunc(o.Pool.Products(), func(product string) bool {
			hw := site.Hardware{Model: o.Pool.Hardware, Product: gpu.Product{Name: product}}
			return allocation.Device{Profile: k.MIG}.On(hw).Matches(class.Selectors) == site.Yes
		})
	})
}

// chartClassesOf returns the DeviceClasses of the DRA driver's chart that reach a class's devices.
func (c *Cluster) chartClassesOf(k *Class) []string {
	component := c.DRA()
	if component == nil {
		return nil
	}
	gates := map[string]site.Fact[bool]{}
	for _, f := range component.Values.Get("featureGates").Fields() {
		gates[f.Key] = site.Given(f.Value.Text() == "true", f.Key, f.Pos)
	}
	release, _ := nvidia.For(site.DRAChart, component.Version)
	classes := release.ClassesReaching(k.MIG, gates)
	if k.MIG == "" {
		classes = append(classes, site.VFIOClass) // The chart makes it whatever the gates are.
	}
	return classes
}

// declaredClasses returns the fleet's DeviceClasses, with those under the operator's extraObjects.
func (c *Cluster) declaredClasses() []site.DeviceClass {
	var classes []site.DeviceClass
	for _, k := range c.Classes {
		if k.ThroughDRA() {
			classes = append(classes, site.DeviceClass{Name: k.Name, Selectors: []string{k.selector()}})
		}
	}
	if operator := c.Operator(); operator != nil {
		classes = append(classes, manifest.ExtraDeviceClasses(operator.Values)...)
	}
	return classes
}

// limits are the spec.hard of one quota. The first limit on a key counts.
type limits []values.Field

func (l *limits) add(at diag.Pos, key string, count int) {
	if !slices.ContainsFunc(*l, func(f values.Field) bool { return f.Key == key }) {
		*l = append(*l, text(at, key, strconv.Itoa(count)))
	}
}

// quotas returns a ResourceQuota for each namespace.
func (c *Cluster) quotas(kept []site.DeviceClass, keep quotaKeep) []*values.Value {
	if len(c.Spec.Quotas) == 0 {
		return nil
	}
	others := slices.Concat(c.declaredClasses(), keep.foreign)
	overlaps := map[string]overlap{}
	for _, k := range c.Classes {
		overlaps[k.Name] = c.overlapOf(k, kept, others)
	}
	var objects []*values.Value
	for _, namespace := range c.Spec.Tree().Get("quotas").Fields() {
		if hard := c.limitsOf(namespace, overlaps, keep); len(hard) > 0 {
			spec := values.Nest([]string{"hard"}, values.NewMap(namespace.Pos, hard...))
			objects = append(objects, object(namespace.Pos, "v1", site.KindResourceQuota, namespace.Key, QuotaName, spec))
		}
	}
	return objects
}

func (c *Cluster) limitsOf(namespace values.Field, overlaps map[string]overlap, keep quotaKeep) limits {
	var hard limits
	closed := map[string]diag.Pos{}
	for _, f := range namespace.Value.Fields() {
		k := c.Class(f.Key)
		if k == nil || len(k.Offers) == 0 {
			continue
		}
		count := c.Spec.Quotas[namespace.Key][f.Key]
		for _, key := range k.quotaKeys() {
			hard.add(f.Pos, key, count)
		}
		for _, old := range overlaps[k.Name].kept {
			limit := count
			if old.Name != k.Name && keep.closes(namespace.Key, old) {
				limit = 0
			}
			if name := old.Resource.Value; name != "" && !c.offersResource(name) {
				hard.add(f.Pos, corev1.DefaultResourceRequestsPrefix+name, limit)
			}
			hard.add(f.Pos, site.DeviceQuotaKey(old.Name), limit)
		}
		for _, name := range overlaps[k.Name].others {
			closed[name] = closed[name].Or(f.Pos)
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(keep.pluginLimits[namespace.Key])) {
		if !c.offersResource(resource) {
			hard.add(namespace.Pos, corev1.DefaultResourceRequestsPrefix+resource, keep.pluginLimits[namespace.Key][resource])
		}
	}
	if len(closed) > 0 && !keep.listed {
		for name := range keep.closedForeign[namespace.Key] {
			if c.Class(name) == nil {
				closed[name] = closed[name].Or(namespace.Pos)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(closed)) {
		// The API server would refuse the whole quota for one key that is too long.
		if len(deviceQuotaKeyProblems(name)) == 0 {
			hard.add(closed[name], site.DeviceQuotaKey(name), 0)
		}
	}
	return hard
}

// StatesQuota reports whether the fleet itself limits a class in a namespace. Any other limit of 0 only closes a way to its devices.
func (c *Cluster) StatesQuota(namespace, class string) bool {
	_, stated := c.Spec.Quotas[namespace][class]
	return stated
}

func (c *Cluster) offersResource(name string) bool {
	return slices.ContainsFunc(c.Classes, func(k *Class) bool { return len(k.Offers) > 0 && k.ResourceName() == name })
}
