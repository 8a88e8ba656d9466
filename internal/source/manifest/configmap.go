package manifest

import (
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

type configMap struct {
	name, namespace string
	pos             diag.Pos
	data            *values.Value
	// byOperatorChart is set if the operator's chart created the ConfigMap from its
	// values, and byHelm if any chart did.
	byOperatorChart, byHelm bool
	// release is the Helm release that owns the ConfigMap, if any.
	release string
	binary  bool
}

func readConfigMap(doc *values.Value) *configMap {
	release := doc.Get("metadata", "annotations", site.AnnotationHelmRelease).Text()
	byHelm := release != ""
	return &configMap{
		name: nameOf(doc), namespace: doc.Get("metadata", "namespace").Text(), pos: doc.Locate("metadata", "name"), data: doc.Get("data"),
		release: release, binary: len(doc.Get("binaryData").Fields()) > 0,
		byHelm: byHelm, byOperatorChart: byHelm && strings.HasPrefix(doc.Get("metadata", "labels", "helm.sh/chart").Text(), "gpu-operator-"),
	}
}

func (c *configMap) containsConfig() bool {
	return slices.ContainsFunc(c.data.Fields(), func(f values.Field) bool { return isMIGConfigText(f.Value) || helm.IsPluginConfigText(f.Value) })
}

// IsConfig reports whether an entry of a ConfigMap is a config of the MIG manager, the plugin or Kueue.
func IsConfig(text string) bool {
	entry := values.NewString(diag.Pos{}, text)
	return isMIGConfigText(entry) || helm.IsPluginConfigText(entry) || queue.ConfigIn(entry) != nil
}

// in reports whether the ConfigMap may be in the namespace.
func (c *configMap) in(namespace string) bool {
	return repo.Ref{Namespace: c.namespace}.MayBeIn(namespace)
}

// configMapsBeside returns the dump's ConfigMaps in an install's namespace.
func (b *builder) configMapsBeside(install site.Install) []site.ConfigMap {
	var found []site.ConfigMap
	for _, c := range b.dump.configMaps {
		if c.namespace == install.Namespace {
			found = append(found, site.ConfigMap{Name: c.name, Data: c.data, Binary: c.binary, OfRelease: c.byHelm && c.release == install.Release})
		}
	}
	return lastByName(found, func(c site.ConfigMap) string { return c.Name })
}

// dropChartObjects removes the objects that the operator's chart created, since the chart's values replace them.
func (b *builder) dropChartObjects() {
	b.configMaps = slices.DeleteFunc(b.configMaps, func(c *configMap) bool { return c.byOperatorChart })
	b.site.Discovery = slices.DeleteFunc(b.site.Discovery, func(d site.Daemon) bool {
		return strings.HasSuffix(d.Name, "gpu-operator-node-feature-discovery-worker")
	})
}

// configMapRef reads the settings name, create and data below path, and finds the ConfigMap.
func (b *builder) configMapRef(s settings, path, namespace string, chart bool) (site.ConfigMapRef, *configMap) {
	ref := site.ConfigMapRef{Name: s.text(path + ".name"), Create: site.Given(false, path+".create", diag.Pos{})}
	if chart {
		ref.Create = s.condition(path + ".create")
		data, pos, known := s.lookup(path + ".data")
		if data != nil && data.Kind() != values.Map {
			s.reject(pos, "%s.data must be a map from a file name to its text, and is %s", path, data.Kind())
			known = false
		}
		ref.Inline = data
		if creates := site.On(ref.Create); creates == site.Unknown || creates == site.Yes && !known {
			return ref, nil
		}
		if ref.Create.Value && len(data.Fields()) > 0 {
			ref.Opaque = helm.HasUnknownKeys(data)
			b.configMaps = slices.DeleteFunc(b.configMaps, func(c *configMap) bool { return c.name == ref.Name.Value && c.in(namespace) })
			ref.Found = site.Yes
			ref.Data = data
			return ref, &configMap{name: ref.Name.Value, pos: pos, data: data}
		}
	}
	return ref, b.findConfigMap(&ref, namespace)
}

func (b *builder) findConfigMap(ref *site.ConfigMapRef, namespace string) *configMap {
	if site.Is(ref.Name, "") != site.No {
		return nil
	}
	for _, c := range b.configMaps {
		if strings.Contains(c.name, "${") && c.containsConfig() {
			return nil // The name is a placeholder, so this may or may not be the ConfigMap.
		}
		if c.name != ref.Name.Value {
			continue
		}
		if c.in(namespace) {
			ref.Found = site.Yes
			ref.Data = c.data
			ref.Elsewhere = nil
			ref.ByHand = !c.byHelm
			ref.Opaque = helm.HasUnknownKeys(c.data)
			return c
		}
		ref.Elsewhere = new(diag.Notef(c.pos, "ConfigMap %s is in namespace %s, and its reader in %s", c.name, c.namespace, namespace))
	}
	if b.site.HasAll(site.KindConfigMap) && (!b.dump.onlyNamed || !b.proposed.concernsGPUs() || b.dump.refersTo(ref.Name.Value)) {
		ref.Found = site.No
	}
	return nil
}

// migConfig returns the config in a ConfigMap that the MIG manager mounts.
func (b *builder) migConfig(c *configMap) *site.MIGConfigFile {
	b.used[c] = true
	config := readMIGConfigText(c.data.Get(site.MIGConfigKey))
	if c.data.Get(site.MIGConfigKey) == nil {
		config = &site.MIGConfigFile{Pos: c.pos, Problems: []diag.Note{
			diag.Notef(c.pos, "ConfigMap %s has no key %s, only %s", c.name, site.MIGConfigKey, diag.List(c.data.Keys())),
		}}
	}
	b.site.MIGConfigFiles = append(b.site.MIGConfigFiles, config)
	return config
}

// pluginConfigs returns the configs in a ConfigMap that a plugin mounts.
func (b *builder) pluginConfigs(p *site.Plugin, c *configMap) map[string]*site.PluginConfig {
	if c == nil {
		return nil
	}
	configs := map[string]*site.PluginConfig{}
	for _, f := range c.data.Fields() {
		configs[f.Key] = readPluginConfigText(f, nvidia.PluginRelease(p))
		if !b.used[c] {
			b.site.PluginConfigs = append(b.site.PluginConfigs, configs[f.Key])
		}
	}
	b.used[c] = true
	return configs
}

// unusedConfigs adds the configs that nothing in the input refers to. It skips the
// dump's configs if the input shows that they are unused.
func (b *builder) unusedConfigs() {
	b.site.MIGConfigFiles = append(b.site.MIGConfigFiles, b.proposed.migConfigs...)
	b.site.PluginConfigs = append(b.site.PluginConfigs, b.proposed.pluginConfigs...)
	for _, c := range b.configMaps {
		proposed := slices.Contains(b.proposed.configMaps, c)
		if b.used[c] || !proposed && (b.site.Operator != nil || len(b.site.Plugins) > 0 || c.name == site.BuiltInMIGConfigMap) {
			continue
		}
		for _, f := range c.data.Fields() {
			switch {
			case isMIGConfigText(f.Value):
				config := readMIGConfigText(f.Value)
				if c.name == site.BuiltInMIGConfigMap {
					config.Overwritten = new(diag.Notef(c.pos, "ConfigMap %s", c.name))
				}
				b.site.MIGConfigFiles = append(b.site.MIGConfigFiles, config)
			case helm.IsPluginConfigText(f.Value):
				b.site.PluginConfigs = append(b.site.PluginConfigs, readPluginConfigText(f, nvidia.Newest(site.PluginChart)))
			}
		}
	}
}

// refersTo reports whether a ClusterPolicy refers to the ConfigMap.
func (o *objects) refersTo(configMap string) bool {
	return slices.ContainsFunc(o.policies, func(policy *values.Value) bool {
		return policy.At("spec.devicePlugin.config.name").Text() == configMap || policy.At("spec.migManager.config.name").Text() == configMap
	})
}

// addExtraObjects adds the ConfigMaps and DeviceClasses that the operator's chart creates from its extraObjects value.
func (b *builder) addExtraObjects(tree *values.Value) {
	for _, doc := range extraObjects(tree, site.KindConfigMap) {
		b.configMaps = slices.Insert(b.configMaps, 0, readConfigMap(doc))
	}
	b.classes = append(b.classes, ExtraDeviceClasses(tree)...)
}

// ExtraDeviceClasses returns the DeviceClasses under extraObjects in the operator's values. It skips one that only the chart can fill in.
func ExtraDeviceClasses(tree *values.Value) []site.DeviceClass {
	var classes []site.DeviceClass
	for _, doc := range extraObjects(tree, site.KindDeviceClass) {
		var class resourcev1.DeviceClass
		if doc.Into(&class) == nil && class.Name != "" && !doc.At("metadata.name").IsPlaceholder() {
			classes = append(classes, readDeviceClass(&class, doc))
		}
	}
	return classes
}

func extraObjects(tree *values.Value, kind string) []*values.Value {
	var docs []*values.Value
	for _, doc := range tree.Get("extraObjects").Items() {
		if doc.Kind() == values.String {
			doc, _ = doc.Document()
		}
		if doc.Get("kind").Text() == kind {
			docs = append(docs, doc)
		}
	}
	return docs
}
