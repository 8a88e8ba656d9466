package check

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var quotaBypassRule = Rule{
	ID: "quota-bypass", Severity: diag.Warning,
	Why: "Kubernetes charges a claim to the DeviceClass that it names, so a limit on one class does not count the same devices under another. " +
		"It counts an extended resource only under requests.<name>, and before 1.35 no claim under that key.",
	Fix:   "give each other DeviceClass of the devices a limit of 0 in the namespace",
	check: quotaBypass,
}

// A bypass is one way past a quota. Many namespaces often have the same one.
type bypass struct {
	// message completes "the quota of NAMESPACES ...".
	message, fix string
}

func quotaBypass(s *Subject, report Reporter) {
	a := s.rendered()
	if len(a.Site.Quotas) == 0 {
		return
	}
	version := s.kubernetes()
	finder := bypassFinder{
		Allocation: a, knowsNodes: s.knowsNodes(), overlaps: map[string]map[string]site.Truth{},
		ignoresClaims: version != nil && version.LessThan(utilversion.MajorMinor(1, 35)),
	}
	byNamespace := map[string][]site.Quota{}
	for _, q := range a.Site.Quotas {
		byNamespace[q.Namespace] = append(byNamespace[q.Namespace], q)
	}
	var found []bypass
	namespaces := map[bypass][]string{}
	first := map[bypass]diag.Pos{}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		for b, at := range finder.in(byNamespace[namespace]) {
			if namespaces[b] == nil {
				found = append(found, b)
				first[b] = at
			}
			namespaces[b] = append(namespaces[b], namespace)
		}
	}
	slices.SortFunc(found, func(a, b bypass) int { return strings.Compare(a.message, b.message) })
	for _, b := range found {
		subject := strings.TrimSuffix("the quota of "+diag.List(namespaces[b]), " of ")
		report.At(first[b]).Fixf("%s", b.fix).Warnf("%s %s", subject, b.message)
	}
}

// rendered returns the proposed state together with what a render keeps.
func (s *Subject) rendered() *allocation.Allocation {
	if s.Transition != nil {
		return s.Transition.Moved
	}
	return s.Allocation
}

type bypassFinder struct {
	*allocation.Allocation
	knowsNodes bool
	// ignoresClaims is set if the API server charges no claim to its class's extended resource.
	ignoresClaims bool
	// overlaps caches overlapping, by DeviceClass.
	overlaps map[string]map[string]site.Truth
}

// A limit is a key's amount, and the quota that sets it.
type limit struct {
	amount int64
	quota  *site.Quota
}

type limits map[string]limit

// limitsOf returns the lowest limit on each key. It skips quotas with scopes, which count no claims.
func limitsOf(quotas []site.Quota) limits {
	all := limits{}
	for i, q := range quotas {
		if len(q.Spec.Scopes) > 0 || q.Spec.ScopeSelector != nil {
			continue
		}
		for key, amount := range q.Spec.Hard {
			if other, set := all[string(key)]; !set || amount.Value() < other.amount {
				all[string(key)] = limit{amount.Value(), &quotas[i]}
			}
		}
	}
	return all
}

// on returns the limit on a DeviceClass's claims, or else that on its extended resource.
func (l limits) on(class site.DeviceClass) (found limit, limited bool) {
	found, limited = l[site.DeviceQuotaKey(class.Name)]
	if !limited && class.Resource.Value != "" {
		found, limited = l[corev1.DefaultResourceRequestsPrefix+class.Resource.Value]
	}
	return found, limited
}

// in returns the ways past the quotas of one namespace, each with the quota's position.
func (f *bypassFinder) in(quotas []site.Quota) map[bypass]diag.Pos {
	found := f.ignoredKeys(quotas)
	all := limitsOf(quotas)
	if claims, limited := all["count/resourceclaims.resource.k8s.io"]; limited && claims.amount == 0 {
		return found
	}
	for _, class := range f.Site.DeviceClasses {
		own, limited := all.on(class)
		// A 0 on any class but the fleet's closes a way to the devices, and does not ration them.
		if !limited || own.amount == 0 && !f.isOffered(class) {
			continue
		}
		for _, b := range f.past(class, all) {
			found[b] = own.quota.Pos
		}
	}
	return found
}

// ignoredKeys finds the limits on GPUs that the API server accepts and never counts.
func (f *bypassFinder) ignoredKeys(quotas []site.Quota) map[bypass]diag.Pos {
	found := map[bypass]diag.Pos{}
	for _, q := range quotas {
		for key := range q.Spec.Hard {
			name := strings.TrimPrefix(string(key), "limits.")
			counted := corev1.ResourceName(corev1.DefaultResourceRequestsPrefix + name)
			isGPU := site.IsPluginResource(name) || slices.ContainsFunc(f.Site.DeviceClasses, func(c site.DeviceClass) bool { return c.Resource.Value == name })
			isCounted := slices.ContainsFunc(quotas, func(other site.Quota) bool {
				_, set := other.Spec.Hard[counted]
				return set
			})
			if isGPU && !isCounted {
				found[bypass{"has the key " + string(key) + ", under which Kubernetes counts nothing", "write " + string(counted)}] = q.Pos
			}
		}
	}
	return found
}

func (f *bypassFinder) isOffered(class site.DeviceClass) bool {
	if f.Site.Fleet == nil {
		return class.Ours
	}
	return slices.ContainsFunc(f.Site.Fleet.Classes, func(k site.Class) bool { return k.Name == class.Name })
}

// past returns the ways past the limit on one DeviceClass.
func (f *bypassFinder) past(class site.DeviceClass, all limits) []bypass {
	overlapping := f.overlapping(class)
	own, _ := all.on(class)
	var found []bypass
	if _, limited := all[site.DeviceQuotaKey(class.Name)]; !limited && f.ignoresClaims && len(overlapping) > 0 {
		found = append(found, bypass{
			"on " + class.Resource.Value + " counts no claim for DeviceClass " + class.Name + " before Kubernetes 1.35",
			"give " + site.DeviceQuotaKey(class.Name) + " the same limit",
		})
	}
	open := map[site.Truth][]string{}
	for _, name := range slices.Sorted(maps.Keys(overlapping)) {
		other := f.class(name)
		theirs, limited := all.on(other)
		switch {
		case name == class.Name:
			continue
		case !limited:
			open[overlapping[name]] = append(open[overlapping[name]], name)
		case theirs.amount > 0 && class.Ours && other.Ours && class.Name < name:
			found = append(found, bypass{
				"counts the same devices apart under the DeviceClasses " + class.Name + " and " + name + ", so both limits can be used at once",
				"move the workloads to the fleet's class, and then render with the cluster and --narrow",
			})
		}
	}
	for certainty, names := range open {
		verb := "can"
		if certainty != site.Yes {
			verb = "may"
		}
		fix := "add " + site.DeviceQuotaKey(names[0]) + ": 0 to a ResourceQuota of the namespace"
		if len(names) > 1 {
			fix += ", and the same for the others"
		}
		if own.quota.Ours && certainty == site.Yes {
			fix = "render with the cluster and install that, which closes each DeviceClass that the cluster has; or " + fix
		}
		found = append(found, bypass{"on DeviceClass " + class.Name + " " + verb + " be passed through " + diag.List(names), fix})
	}
	return found
}

// class returns the DeviceClass of that name. One of the chart's that the input lacks has only its name.
func (f *bypassFinder) class(name string) site.DeviceClass {
	if i := slices.IndexFunc(f.Site.DeviceClasses, func(c site.DeviceClass) bool { return c.Name == name }); i >= 0 {
		return f.Site.DeviceClasses[i]
	}
	return site.DeviceClass{Name: name}
}

// overlapping returns the DeviceClasses that reach, or may reach, some GPU that class selects. They include class itself.
func (f *bypassFinder) overlapping(class site.DeviceClass) map[string]site.Truth {
	if known, done := f.overlaps[class.Name]; done {
		return known
	}
	found := map[string]site.Truth{}
	for _, d := range f.devices() {
		if d.Matches(class.Selectors) != site.Yes {
			continue
		}
		for _, name := range f.chartClasses(d) {
			found[name] = site.Yes
		}
		for _, other := range f.Site.DeviceClasses {
			if found[other.Name] == site.Yes {
				continue
			}
			matches := d.Matches(other.Selectors)
			namesDriver := strings.Contains(strings.Join(other.Selectors, " "), site.DRADriverName)
			if matches == site.Yes || matches == site.Unknown && namesDriver && f.knowsNodes {
				found[other.Name] = matches
			}
		}
	}
	f.overlaps[class.Name] = found
	return found
}

// chartClasses returns the chart's DeviceClasses that reach a device, without those that the cluster is known to lack.
func (f *bypassFinder) chartClasses(d allocation.Device) []string {
	s := f.Site
	release := nvidia.Newest(site.DRAChart)
	var gates map[string]site.Fact[bool]
	if s.DRA != nil {
		release, _ = nvidia.For(site.DRAChart, s.DRA.Version.Value)
		gates = s.DRA.Gates
	}
	byValues := s.DRA != nil && s.DRA.Release != nil
	return slices.DeleteFunc(release.ClassesReaching(d.Profile, gates), func(name string) bool {
		return s.HasAll(site.KindDeviceClass) && !byValues && f.class(name).Selectors == nil
	})
}

// devices returns each kind of DRA device on the nodes or, if the input has no nodes, every one in the catalogue.
func (f *bypassFinder) devices() []allocation.Device {
	var devices []allocation.Device
	if f.knowsNodes {
		type kind struct{ product, profile string }
		seen := map[kind]bool{}
		for _, n := range f.Nodes {
			for _, d := range n.Devices {
				if k := (kind{n.Hardware.Product.Name, d.Profile}); n.Advertiser == site.DRA && !seen[k] {
					seen[k] = true
					devices = append(devices, d)
				}
			}
		}
		return devices
	}
	for _, m := range gpu.Models() {
		for _, product := range m.Products {
			for _, profile := range append(m.ProfileNames(), "") {
				devices = append(devices, allocation.Device{Profile: profile}.On(site.Hardware{Model: m, Product: product}))
			}
		}
	}
	return devices
}
