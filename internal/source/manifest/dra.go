package manifest

import (
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// dra reads the DRA driver from its values, or else from its DaemonSet.
func (b *builder) dra() {
	installed := b.daemons(draPlugin)
	standalone := slices.DeleteFunc(slices.Clone(installed), (*daemonSet).madeByOperator)
	if r := b.release(site.DRAChart, len(standalone) > 0); r != nil {
		b.draFromValues(r, standalone)
	} else if len(standalone) > 0 {
		b.site.DRA = b.draFromDaemonSet(standalone[0])
		for _, other := range standalone[1:] {
			// The same chart can be installed twice for disjoint nodes, but not under both of its names.
			if other.Name != standalone[0].Name {
				b.addConflict(site.DRAChart, standalone[0].exists().Note(), other.exists().Note())
			}
		}
	}
	op := b.site.Operator
	if op == nil || site.On(op.GPUCluster) != site.Yes {
		return
	}
	if b.site.DRA != nil {
		b.addConflict(site.DRAChart, op.GPUCluster.Note(), diag.Notef(b.site.DRA.Pos, "%s", b.site.DRA.Name))
		return
	}
	placement := op.Operands.Selecting(site.LabelDeployPrefix+"dra-driver", "true")
	b.site.DRA = &site.DRADriver{
		Daemon: site.Daemon{Name: "the operator's DRA driver", Pos: op.GPUCluster.Pos, Placement: placement},
		GPUs:   op.GPUCluster, GPUsOverride: op.GPUCluster, ByOperator: true, KubeletDirs: []site.Fact[string]{op.KubeletRoot},
	}
}

func (b *builder) draFromValues(r *resolved, installed []*daemonSet) {
	install := r.Install
	if len(installed) > 0 {
		install = overlay(b.draFromDaemonSet(installed[0]).Install, install)
	}
	s := b.chartSettings(r, install.Version)
	d := &site.DRADriver{
		Install: install, DomainController: s.placement("controller."), Release: r.Release,
		Daemon: site.Daemon{Name: "the DRA driver's kubelet plugin", Pos: r.Pos, Placement: s.placement("kubeletPlugin.")},
		GPUs:   s.condition("resources.gpus.enabled"), GPUsOverride: s.condition("gpuResourcesEnabledOverride"),
		ComputeDomains: s.condition("resources.computeDomains.enabled"),
		DriverRoot:     s.text("nvidiaDriverRoot"), Gates: map[string]site.Fact[bool]{},
		KubeletDirs:     []site.Fact[string]{s.text("kubeletPlugin.kubeletRegistrarDirectoryPath"), s.text("kubeletPlugin.kubeletPluginsDirectoryPath")},
		PriorityClasses: []site.Fact[string]{s.text("kubeletPlugin.priorityClassName")},
	}
	if site.On(d.ComputeDomains) == site.Yes {
		d.PriorityClasses = append(d.PriorityClasses, s.text("controller.priorityClassName"))
	}
	d.OtherImage = isOtherImage(install, s.text("image.tag").Value)
	gates, _, _ := s.lookup("featureGates")
	for _, gate := range gates.Keys() {
		d.Gates[gate] = s.flag("featureGates." + gate)
	}
	// The chart writes a container's own env after featureGates, and the last FEATURE_GATES counts.
	container := "gpus"
	if site.On(d.GPUs) == site.No {
		container = "computeDomains"
	}
	vars, _ := s.env("kubeletPlugin.containers." + container + ".env")
	if variable, set := vars[gatesVariable]; set {
		d.Gates = gatesOf(variable, s.release)
	}
	b.site.DRA = d

	b.classes = slices.DeleteFunc(b.classes, func(c site.DeviceClass) bool {
		return slices.Contains(site.ChartDeviceClasses(), c.Name)
	})
	if site.On(d.GPUs) != site.Yes {
		return
	}
	whole := chartClass(site.DRADriverName, "gpu")
	// Every render target of a fleet removes the extended resource name from this class.
	api := s.text("resourceApiVersion").Value
	isV1 := api == "" || strings.HasSuffix(api, "/v1")
	if b.site.Fleet == nil && !r.dropsGPUResource && s.release.ClaimsGPUResource && isV1 {
		whole.Resource.Value = gpu.Resource
	}
	b.classes = append(b.classes, whole, chartClass(site.MIGClass, "mig"))
}

// isOtherImage reports whether a tag names something other than the release that the install is judged as.
func isOtherImage(install site.Install, tag string) bool {
	ofChart, _ := nvidia.For(site.DRAChart, install.Version.Value)
	ofTag, exact := nvidia.For(site.DRAChart, tag)
	return tag != "" && (!exact || ofTag != ofChart)
}

func chartClass(name, kind string) site.DeviceClass {
	return site.DeviceClass{
		Name:      name,
		Selectors: []string{site.DeviceSelector(kind)},
		Resource:  site.Given("", "DeviceClass "+name+" extendedResourceName", diag.Pos{}),
	}
}

func (b *builder) draFromDaemonSet(d *daemonSet) *site.DRADriver {
	gpus := d.container("gpus")
	domains := d.container("compute-domains")
	driver := &site.DRADriver{
		Install: overlay(installOf(d.Labels, d.Annotations, d.doc.Pos()), b.installedBy(site.DRAChart)),
		Daemon:  d.daemon(), GPUs: d.exists(), ComputeDomains: d.exists(), Gates: map[string]site.Fact[bool]{},
	}
	driver.Namespace = d.Namespace
	driver.GPUs.Path += " publishes GPUs"
	driver.GPUs.Value = gpus != nil
	driver.GPUs.Known = gpus != nil || domains != nil
	driver.ComputeDomains.Value = domains != nil
	driver.GPUsOverride = driver.GPUs // The chart would have refused to install otherwise.
	if gpus == nil {
		gpus = domains
	}
	if gpus != nil {
		driver.OtherImage = isOtherImage(driver.Install, imageTag(gpus.Image))
	}
	vars := d.env(gpus)
	driver.DriverRoot = vars["NVIDIA_DRIVER_ROOT"]
	driver.KubeletDirs = []site.Fact[string]{vars["KUBELET_REGISTRAR_DIRECTORY_PATH"], vars["KUBELET_PLUGINS_DIRECTORY_PATH"]}
	driver.PriorityClasses = []site.Fact[string]{d.field("priorityClassName", d.Spec.Template.Spec.PriorityClassName)}
	if variable, set := vars[gatesVariable]; set {
		release, _ := nvidia.For(site.DRAChart, driver.Version.Value)
		driver.Gates = gatesOf(variable, release)
	}
	return driver
}

const gatesVariable = "FEATURE_GATES"

// gatesOf reads the variable FEATURE_GATES. If its value is unknown, so is every gate of the release.
func gatesOf(variable site.Fact[string], release *nvidia.Release) map[string]site.Fact[bool] {
	gates := map[string]site.Fact[bool]{}
	if !variable.Known {
		for _, gate := range release.Gates {
			gates[gate.Name] = site.Fact[bool]{Path: "feature gate " + gate.Name, Pos: variable.Pos}
		}
		return gates
	}
	for gate := range strings.SplitSeq(variable.Value, ",") {
		if name, value, ok := strings.Cut(gate, "="); ok {
			name = strings.TrimSpace(name)
			on, err := strconv.ParseBool(strings.TrimSpace(value))
			gates[name] = site.Fact[bool]{Value: on, Known: err == nil, Path: "feature gate " + name, Pos: variable.Pos}
		}
	}
	return gates
}
