package fit

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// A catalog contains the cluster-wide facts that apply to a pod on any node.
type catalog struct {
	*site.Site
	classes map[string]site.DeviceClass
	// foreign are the DeviceClasses that may select the devices of another driver.
	foreign map[string]bool
	// served lists the DeviceClasses of each extended resource name.
	served map[string][]string
	// offered are the names of the fleet's classes, and offeredResources are their resource names.
	offered, offeredResources []string
	quotas                    map[string][]int
	// listed are the resources that appear in some Node's allocatable.
	listed map[corev1.ResourceName]bool
	// shared is set if DRA may give one device to several claims.
	shared bool
	// addsTolerations is set on platforms that make a pod tolerate a taint named after a resource that it requests.
	addsTolerations bool
}

func newCatalog(s *site.Site) *catalog {
	c := &catalog{
		Site: s, classes: map[string]site.DeviceClass{}, foreign: map[string]bool{}, served: map[string][]string{}, quotas: map[string][]int{},
		shared:          s.DRA != nil && site.On(s.DRA.Gates["ConsumableShares"]) == site.Yes,
		addsTolerations: addsTolerations(s),
		listed:          map[corev1.ResourceName]bool{},
	}
	for _, n := range s.Nodes {
		for name := range n.Status.Allocatable {
			c.listed[name] = true
		}
	}
	for _, class := range s.DeviceClasses {
		c.classes[class.Name] = class
		c.foreign[class.Name] = !onlyGPUs(class)
		if name := class.Resource.Value; name != "" {
			c.served[name] = append(c.served[name], class.Name)
		}
	}
	if s.Fleet != nil {
		for _, class := range s.Fleet.Classes {
			c.offered = append(c.offered, class.Name)
			c.offeredResources = appendUnique(c.offeredResources, class.Resource)
		}
	}
	for i, q := range s.Quotas {
		c.quotas[q.Namespace] = append(c.quotas[q.Namespace], i)
	}
	return c
}

// addsTolerations reports whether the API server gives a pod a toleration for each extended
// resource that it requests. If no node is given, the pools' selectors and the templates identify the cloud.
func addsTolerations(s *site.Site) bool {
	isManaged := func(t *site.NodeTemplate) bool { return t.Provider != site.ClusterAPI && t.Provider != site.OpenShift }
	if len(s.Nodes) == 0 && slices.ContainsFunc(s.Scaling.Templates, isManaged) {
		return true
	}
	var selected []string
	if s.Fleet != nil {
		for _, p := range s.Fleet.Pools {
			selected = slices.AppendSeq(selected, maps.Keys(p.Selector))
		}
	}
	return slices.ContainsFunc(cloud.Providers, func(c cloud.Provider) bool {
		return c.AddsTolerations && (slices.ContainsFunc(s.Nodes, c.Runs) || slices.ContainsFunc(selected, c.OwnsLabel))
	})
}

var namedDriver = regexp.MustCompile(`device\.driver\s*(?:==\s*['"]([^'"]*)['"])?`)

func onlyGPUs(class site.DeviceClass) bool {
	text := strings.Join(class.Selectors, " ")
	return strings.Contains(text, site.DRADriverName) &&
		!slices.ContainsFunc(namedDriver.FindAllStringSubmatch(text, -1), func(match []string) bool { return match[1] != site.DRADriverName })
}

// undecided reports whether the input leaves it open which nodes have devices of
// the class, as it does for the classes of other drivers.
func (c *catalog) undecided(class string) bool {
	if _, exists := c.classes[class]; exists {
		return c.foreign[class] || class == classVFIO
	}
	switch {
	case values.NewString(diag.Pos{}, class).IsPlaceholder():
		return true
	case c.DRA != nil && c.DRA.Release != nil && slices.Contains(site.ChartDeviceClasses(), class):
		// A Site lists only the GPU classes among those that the chart renders.
		if strings.HasPrefix(class, "compute-domain") {
			return site.On(c.DRA.ComputeDomains) != site.No
		}
		return site.On(c.DRA.GPUs) != site.No
	case c.Fleet != nil && (class == site.DRADriverName || class == "mig.nvidia.com" || looksLikeGPUClass(class, c.offered)):
		return false
	}
	return !c.HasAll(site.KindDeviceClass)
}

const classVFIO = "vfio." + site.DRADriverName

// looksLikeGPUClass reports whether a name is a typo of one of the classes, or begins with a GPU model.
func looksLikeGPUClass(name string, classes []string) bool {
	if _, typo := diag.Nearest(name, classes); typo {
		return true
	}
	family, _, _ := strings.Cut(name, "-")
	return slices.ContainsFunc(gpu.IDs(), func(id string) bool { return id == family || strings.HasPrefix(id, family+"-") })
}

// classesOf returns the DeviceClasses through which DRA serves an extended resource.
func (c *catalog) classesOf(resource string) []string {
	if class, implicit := strings.CutPrefix(resource, resourcev1.ResourceDeviceClassPrefix); implicit {
		return []string{class}
	}
	return c.served[resource]
}

func implicitResource(class string) string { return resourcev1.ResourceDeviceClassPrefix + class }

// isGPU reports whether the resource is decided by a node's advertiser, and not by its allocatable.
func (c *catalog) isGPU(r request) bool {
	return site.IsPluginResource(r.Name) || len(c.classesOf(r.Name)) > 0
}

// unoffered reports whether a resource looks like one of the fleet's GPU classes but is not one.
func (c *catalog) unoffered(r request) bool {
	if c.Fleet == nil || !isExtended(r.Name) || c.isGPU(r) {
		return false
	}
	name, nvidia := strings.CutPrefix(r.Name, "nvidia.com/")
	_, typo := diag.Nearest(r.Name, append([]string{gpu.Resource}, c.offeredResources...))
	return typo || nvidia && looksLikeGPUClass(name, c.offered) || strings.HasPrefix(r.Name, "nvidia") && strings.HasSuffix(r.Name, "/gpu")
}

// unlisted reports whether an extended resource is not a GPU and is on no node.
func (c *catalog) unlisted(r request) bool {
	return isExtended(r.Name) && !c.listed[corev1.ResourceName(r.Name)] && !c.isGPU(r) && !c.unoffered(r)
}

func (c *catalog) wantsGPU(d *demand) bool {
	return slices.ContainsFunc(d.Requests, func(r request) bool { return c.isGPU(r) || c.unoffered(r) }) ||
		slices.ContainsFunc(d.Claims, func(k claim) bool {
			return slices.ContainsFunc(k.Requests, func(r resourcev1.DeviceRequest) bool { return !c.hasUndecidedClass(r) })
		})
}

// hasUndecidedClass reports whether a request may be met by devices that the input does not show.
func (c *catalog) hasUndecidedClass(r resourcev1.DeviceRequest) bool {
	return slices.ContainsFunc(options(r), func(o resourcev1.DeviceSubRequest) bool { return c.undecided(o.DeviceClassName) })
}

// fromAllocatable returns the requests that only the node's allocatable can meet.
func (c *catalog) fromAllocatable(d *demand, g *gpus) []request {
	return slices.DeleteFunc(slices.Clone(d.Requests), func(r request) bool {
		return c.isGPU(r) || g.classesUnknown && isExtended(r.Name) || g.pluginUnknown && strings.HasPrefix(r.Name, "nvidia.com/")
	})
}

func isExtended(resource string) bool { return strings.Contains(resource, "/") }

// List and Get let the allocator read DeviceClasses from a catalog.
func (c *catalog) List() ([]*resourcev1.DeviceClass, error) {
	var all []*resourcev1.DeviceClass
	for name := range maps.Keys(c.classes) {
		class, _ := c.Get(name)
		all = append(all, class)
	}
	return all, nil
}

func (c *catalog) Get(name string) (*resourcev1.DeviceClass, error) {
	class, exists := c.classes[name]
	if !exists {
		class.Selectors = []string{"false"} // Match nothing, so that the request's other options are still tried.
	}
	object := &resourcev1.DeviceClass{}
	for _, expression := range class.Selectors {
		object.Spec.Selectors = append(object.Spec.Selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
	}
	object.Name = name
	return object, nil
}
