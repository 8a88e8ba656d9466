package manifest

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// pluginFlags gives each flag's name in the environment and on the command line.
var pluginFlags = []struct{ name, variable, argument string }{
	{site.FlagMIGStrategy, "MIG_STRATEGY", "--mig-strategy"},
	{site.FlagMPSRoot, "MPS_ROOT", "--mps-root"},
	{site.FlagDiscoveryStrategy, "DEVICE_DISCOVERY_STRATEGY", "--device-discovery-strategy"},
	{site.FlagDeviceListStrategy, "DEVICE_LIST_STRATEGY", "--device-list-strategy"},
	{site.FlagDeviceIDStrategy, "DEVICE_ID_STRATEGY", "--device-id-strategy"},
	{site.FlagAllocationPolicy, "SHARED_DEVICES_ALLOCATION_POLICY", "--shared-devices-allocation-policy"},
}

// setFlags reads a plugin's flags from its environment, and then from its arguments, which take precedence.
func setFlags(p *site.Plugin, vars map[string]site.Fact[string], args site.Fact[[]string]) {
	if visible, set := vars["NVIDIA_VISIBLE_DEVICES"]; set {
		p.SomeGPUs = visible.Value != "all" && visible.Value != "void"
	}
	for _, flag := range pluginFlags {
		if v, set := vars[flag.variable]; set && site.Is(v, "") != site.Yes {
			p.Flags[flag.name] = v
		} else if set {
			delete(p.Flags, flag.name)
		}
		for i, arg := range args.Value {
			name, value, joined := strings.Cut(arg, "=")
			if !joined && i+1 < len(args.Value) {
				value = args.Value[i+1]
			}
			if name == flag.argument {
				p.Flags[flag.name] = site.Given(value, args.Path+" "+name, args.Pos)
			}
		}
	}
}

// pluginTag matches the start of the plugin's image tags, such as v0.14.5-ubi8.
var pluginTag = regexp.MustCompile(`^v?(0\.[0-9]+\.[0-9]+)`)

// pluginVersion returns the version in an image's tag. It is unknown for a digest, or a tag of the user's own.
// Another registry than NVIDIA's may have a build with its own numbering, so there only a known release counts.
func pluginVersion(repository string, tag site.Fact[string]) site.Fact[string] {
	unknown := site.Fact[string]{Path: tag.Path, Pos: tag.Pos}
	match := pluginTag.FindStringSubmatch(tag.Value)
	if match == nil {
		return unknown
	}
	isNVIDIAs := repository == "" || strings.HasPrefix(repository, "nvcr.io/") || strings.HasPrefix(repository, "nvidia/")
	if _, exact := nvidia.For(site.PluginChart, match[1]); !exact && !isNVIDIAs {
		return unknown
	}
	tag.Value = match[1]
	return tag
}

// imageTag returns the tag of an image's name, or "".
func imageTag(image string) string {
	name, _, _ := strings.Cut(image, "@")
	_, tag, _ := strings.Cut(path.Base(name), ":")
	return tag
}

// plugins adds the device plugins that the operator does not run.
func (b *builder) plugins() {
	standalone := b.daemons(standalonePlugin)
	// Unlike the other charts, this one is often installed once for each kind of node.
	for _, releases := range b.pluginReleases(len(standalone) > 0) {
		if r := b.resolve(site.PluginChart, releases); r != nil {
			b.site.Plugins = append(b.site.Plugins, b.pluginFromValues(r))
			standalone = slices.DeleteFunc(standalone, func(d *daemonSet) bool { return d.Name != operatorPluginName })
		}
	}
	for _, d := range standalone {
		p := b.pluginFromDaemonSet(d)
		b.readStandalone(p, d)
		b.site.Plugins = append(b.site.Plugins, p)
	}
	for _, d := range b.daemons(platformPlugin) {
		b.site.Plugins = append(b.site.Plugins, &site.Plugin{Daemon: d.daemon(), Runner: site.ByPlatform, Enabled: d.exists()})
	}
}

// pluginReleases returns the releases of the plugin's chart, one list for each install.
func (b *builder) pluginReleases(installed bool) [][]*helm.Release {
	var installs [][]*helm.Release
	for _, r := range b.releases(site.PluginChart, installed) {
		i := slices.IndexFunc(installs, func(install []*helm.Release) bool {
			return r.Object == "" || install[0].Object == "" || install[0].Object == r.Object
		})
		if i < 0 {
			i = len(installs)
			installs = append(installs, nil)
		}
		installs[i] = append(installs[i], r)
	}
	return installs
}

func (b *builder) pluginFromValues(r *resolved) *site.Plugin {
	s := b.chartSettings(r, r.Version)
	p := &site.Plugin{
		Daemon: site.Daemon{Name: "the chart nvidia-device-plugin", Pos: r.Pos, Placement: s.placement("")},
		Runner: site.ByOwnChart, Enabled: s.condition("devicePlugin.enabled"),
		Default: s.text("config.default"), Fallbacks: read(s, "config.fallbackStrategies", textList).Value,
		Flags: map[string]site.Fact[string]{}, FlagsKnown: !s.partial,
	}
	p.Version = pluginVersion(s.text("image.repository").Value, s.text("image.tag"))
	if site.Is(s.text("image.tag"), "") == site.Yes && s.named {
		p.Version = pluginVersion("", r.Version)
	}
	b.readPluginChart(p, s, r)
	p.Enabled.Path = "nvidia-device-plugin " + p.Enabled.Path
	p.Enabled.Pos = p.Enabled.Pos.Or(r.Pos)
	for name, key := range map[string]string{
		site.FlagMIGStrategy: "migStrategy", site.FlagMPSRoot: "mps.root", site.FlagDiscoveryStrategy: "deviceDiscoveryStrategy",
		site.FlagDeviceListStrategy: "deviceListStrategy", site.FlagDeviceIDStrategy: "deviceIDStrategy",
	} {
		if v, _, _ := s.lookup(key); v.Kind() == values.List {
			continue // The chart passes on only strings.
		}
		if f := s.text(key); site.Is(f, "") != site.Yes {
			p.Flags[name] = f
		}
	}
	var found *configMap
	if inline, pos, known := s.lookup("config.map"); len(inline.Fields()) > 0 {
		found = &configMap{name: "nvidia-device-plugin-configs", pos: pos, data: inline}
		p.ConfigMap = site.ConfigMapRef{Name: site.Given(found.name, "config.map", pos), Found: site.Yes, Data: inline}
	} else {
		p.ConfigMap, found = b.configMapRef(s, "config", r.Namespace, false)
		if !known && p.ConfigMap.Name.Value == "" {
			p.ConfigMap.Name.Known = false
		}
	}
	p.Configs = b.pluginConfigs(p, found)
	return p
}

// readPluginChart reads how the chart runs the plugin, and what it runs beside it.
func (b *builder) readPluginChart(p *site.Plugin, s settings, r *resolved) {
	p.Namespace = r.Namespace
	p.RuntimeClass = s.text("runtimeClassName")
	p.PriorityClass = s.text("priorityClassName")
	p.MPSDaemon = &site.Daemon{Name: "the chart's MPS control daemon", Pos: r.Pos, Placement: p.Selecting(site.LabelMPSCapable, "true")}
	gfd := s.condition("gfd.enabled")
	p.FeatureDiscovery = b.gpuDiscovery(gfd)
	p.BringsDiscovery = gfd
	if own, _, _ := s.lookup("nfd.enabled"); own.IsSet() {
		p.BringsDiscovery = s.condition("nfd.enabled")
	}
	if site.On(p.BringsDiscovery) == site.Yes && p.Affinity.Pos.IsDefault() {
		p.Affinity.Value = nil // The default affinity asks for a label that the chart then puts on every GPU node.
	}
}

// readStandalone reads how a DaemonSet runs the plugin, and what runs beside it.
func (b *builder) readStandalone(p *site.Plugin, d *daemonSet) {
	spec := &d.Spec.Template.Spec
	p.Namespace = d.Namespace
	p.RuntimeClass = d.field("runtimeClassName", ptr.Deref(spec.RuntimeClassName, ""))
	p.PriorityClass = d.field("priorityClassName", spec.PriorityClassName)
	p.BringsDiscovery.Known = true
	if daemons := b.daemons(mpsDaemon); len(daemons) > 0 {
		p.MPSDaemon = new(daemons[0].daemon())
	}
	if others := b.daemons(gpuDiscovery); len(others) > 0 {
		p.FeatureDiscovery = others[0].exists()
	}
}

// gpuDiscovery returns whether GPU Feature Discovery runs, given the chart's switch. Off proves
// nothing where one may run apart from the chart.
func (b *builder) gpuDiscovery(enabled site.Fact[bool]) site.Fact[bool] {
	if site.On(enabled) != site.No {
		return enabled
	}
	apart := slices.DeleteFunc(b.daemons(gpuDiscovery), func(d *daemonSet) bool {
		return strings.HasPrefix(d.Labels["helm.sh/chart"], string(site.PluginChart))
	})
	if len(apart) > 0 {
		return apart[0].exists()
	}
	enabled.Known = b.site.HasAll(site.KindDaemonSet) && b.site.Operator == nil
	return enabled
}

func (b *builder) pluginFromDaemonSet(d *daemonSet) *site.Plugin {
	p := &site.Plugin{Daemon: d.daemon(), Runner: site.ByOwnChart, Enabled: d.exists(), Flags: map[string]site.Fact[string]{}}
	spec := d.Spec.Template.Spec
	i := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return !isConfigManager(c) })
	if i < 0 {
		return p
	}
	main := &spec.Containers[i]
	pos := p.Pos
	p.Version = pluginVersion(main.Image, site.Given(imageTag(main.Image), p.Name+" image", pos))
	vars := d.env(main)
	p.FlagsKnown = len(main.EnvFrom) == 0
	setFlags(p, vars, site.Given(slices.Concat(main.Command, main.Args), p.Name, pos))

	p.ConfigMap.Name = site.Fact[string]{Path: p.Name + " config", Pos: pos}
	volume := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil && !strings.Contains(v.Name, "entrypoint") })
	if volume < 0 {
		p.ConfigMap.Name.Known = vars["CONFIG_FILE"].Path == "" && !slices.ContainsFunc(slices.Concat(main.Command, main.Args), nvidia.NamesConfigFile)
		return p
	}
	p.ConfigMap.Name.Value = spec.Volumes[volume].ConfigMap.Name
	p.ConfigMap.Name.Known = true
	found := b.findConfigMap(&p.ConfigMap, d.Namespace)
	p.Configs = b.pluginConfigs(p, found)
	if manager := slices.IndexFunc(spec.Containers, isConfigManager); manager >= 0 {
		vars := d.env(&spec.Containers[manager])
		p.Default = vars["DEFAULT_CONFIG"]
		p.Fallbacks = strings.Split(vars["FALLBACK_STRATEGIES"].Value, ",")
		p.Default.Known = p.Default.Known || p.Default.Path == ""
	} else {
		// The file is mounted directly, so the only key is the one in use.
		p.Default.Known = len(p.Configs) == 1
		p.Fallbacks = []string{"single"}
	}
	return p
}

func isConfigManager(c corev1.Container) bool {
	return c.Name == "config-manager" || slices.Contains(c.Command, "config-manager")
}
