package change

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A configSet is the configs of one ConfigMap, by key.
type configSet struct {
	site.ConfigMapRef
	configs map[string]*values.Value
}

// known reports whether the input shows the configs, or that there are none.
func (s configSet) known() bool {
	return !s.Opaque && (site.Is(s.Name, "") == site.Yes || s.Found != site.Unknown)
}

func pluginConfigsOf(s *site.Site) configSet {
	set := configSet{configs: map[string]*values.Value{}}
	for _, p := range s.Plugins {
		if p.Runner != site.ByOperator {
			continue
		}
		set.ConfigMapRef = p.ConfigMap
		for key, config := range p.Configs {
			set.configs[key] = config.Source
			if config.Source == nil {
				set.configs[key] = p.ConfigMap.Data.Get(key)
			}
		}
	}
	return set
}

func migConfigsOf(s *site.Site) configSet {
	set := configSet{configs: map[string]*values.Value{}}
	if s.Operator == nil {
		return set
	}
	set.ConfigMapRef = s.Operator.MIG.ConfigMap
	file, _ := set.Data.Get(site.MIGConfigKey).Document()
	for _, f := range file.Get("mig-configs").Fields() {
		set.configs[f.Key] = f.Value
	}
	return set
}

func (c *comparison) configs() {
	c.configSet(KindPluginConfig, pluginConfigsOf(c.installed.Site), pluginConfigsOf(c.rendered))
	c.configSet(KindMIGConfig, migConfigsOf(c.installed.Site), migConfigsOf(c.rendered))
}

func (c *comparison) configSet(kind Kind, was, will configSet) {
	// The fleet does not decide the content of a ConfigMap that it only names, nor of one that no chart of its own has made.
	if !c.installed.isRender() && len(will.configs) == 0 && (!will.known() || was.ByHand) {
		return
	}
	if c.installed.Operator != nil && !c.installed.isRender() && !was.known() {
		if len(will.configs) > 0 && was.Name.Known {
			c.gapf(true, "the configs in ConfigMap %s, which was not read", was.Name.Value)
		}
		return
	}
	if c.installed.Operator == nil && c.Incomplete() {
		return
	}
	for _, key := range distinctKeys(slices.Collect(maps.Keys(was.configs)), slices.Collect(maps.Keys(will.configs))) {
		d := Difference{Kind: kind, Name: key, Before: configText(was.configs[key]), After: configText(will.configs[key]), Pos: will.Inline.Pos()}
		alike := same(was.configs[key], will.configs[key])
		if alike == site.No || (d.Before == "") != (d.After == "") {
			c.add(d)
		} else if alike == site.Unknown {
			c.gapf(false, "%s, part of which the input does not show", d.Subject())
		}
	}
}

func configText(config *values.Value) string {
	if config == nil {
		return ""
	}
	return printed(secret.HideTree(config))
}

func (c *comparison) classes() {
	installed := map[string]site.DeviceClass{}
	for _, class := range c.installed.DeviceClasses {
		installed[class.Name] = class
	}
	unseen := false
	for _, will := range c.rendered.DeviceClasses {
		was, exists := installed[will.Name]
		delete(installed, will.Name)
		if !exists && !will.Ours {
			continue // It comes with its chart.
		}
		switch {
		case exists:
			c.class(was, will)
		case c.installed.hasAll(site.KindDeviceClass):
			c.add(Difference{Kind: KindClass, Name: will.Name, After: classText(will), Pos: will.Pos})
		default:
			unseen = true
		}
	}
	if unseen {
		c.gapf(true, "the DeviceClasses, since %s", c.lacks(site.KindDeviceClass))
	}
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		if installed[name].Ours {
			c.add(Difference{Kind: KindClass, Name: name, Before: classText(installed[name])})
		}
	}
}

func (c *comparison) class(was, will site.DeviceClass) {
	if was.Resource.Value != will.Resource.Value {
		c.add(Difference{Kind: KindClass, Name: will.Name, Key: "extendedResourceName", Before: was.Resource.Value, After: will.Resource.Value, Pos: will.Pos})
	}
	if will.Ours && !slices.Equal(was.Selectors, will.Selectors) {
		before := strings.Join(was.Selectors, " && ")
		c.add(Difference{Kind: KindClass, Name: will.Name, Key: "selectors", Before: before, After: strings.Join(will.Selectors, " && "), Pos: will.Pos})
	}
}

func classText(class site.DeviceClass) string {
	if class.Resource.Value == "" {
		return "for claims only"
	}
	return class.Resource.Value
}
