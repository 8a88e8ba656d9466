package manifest

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func readPluginConfigText(f values.Field, release *nvidia.Release) *site.PluginConfig {
	doc, err := f.Value.Document()
	switch {
	case f.Value.IsPlaceholder() && (err != nil || doc.Kind() != values.Map):
		return &site.PluginConfig{Key: f.Key, Pos: f.Pos, Opaque: true}
	case err != nil:
		return &site.PluginConfig{Key: f.Key, Pos: f.Pos, Problems: []diag.Note{diag.NoteOf(err)}}
	}
	config := readPluginConfigAs(release, f.Key, doc)
	config.Pos = f.Pos
	return config
}

// A pluginReader takes from a config file what the device plugin acts on, with its lines. Whether
// the plugin accepts the file is for NVIDIA's parser to say.
type pluginReader struct{ *site.PluginConfig }

// readPluginConfig reads a file that no plugin in the input is known to mount.
func readPluginConfig(key string, doc *values.Value) *site.PluginConfig {
	return readPluginConfigAs(nvidia.Newest(site.PluginChart), key, doc)
}

func readPluginConfigAs(release *nvidia.Release, key string, doc *values.Value) *site.PluginConfig {
	r := pluginReader{&site.PluginConfig{Key: key, Pos: doc.Pos(), Source: doc, Flags: map[string]site.Fact[string]{}}}
	r.Problems = release.PluginConfigProblems(doc)
	r.flags(r.known(getFold(doc, "flags")))
	if len(getFold(doc, "resources").Fields()) > 0 {
		r.ignored(doc.Locate("resources"), "resources cannot give devices other names")
	}
	sharing := r.known(getFold(doc, "sharing"))
	timeSlicing := r.sharing(sharing, "timeSlicing", site.TimeSlicing)
	r.Sharing = r.sharing(sharing, "mps", site.MPS)
	if r.Sharing == nil || timeSlicing != nil && !release.HasMPS {
		r.Sharing = timeSlicing
	} else if timeSlicing != nil {
		r.ignored(timeSlicing.Pos, "timeSlicing does nothing beside mps")
	}
	return r.PluginConfig
}

// getFold looks up a key case-insensitively, as encoding/json does for a struct field.
func getFold(v *values.Value, key string) *values.Value { return nvidia.GetFold(v, key) }

// ignored records a setting that does nothing, unless the plugin does not get that far.
func (r pluginReader) ignored(pos diag.Pos, message string) {
	if len(r.Problems) == 0 {
		r.Ignored = append(r.Ignored, diag.Note{Pos: pos, Message: message})
	}
}

// known returns v. For a placeholder it returns nil, and marks the config as Opaque.
func (r pluginReader) known(v *values.Value) *values.Value {
	if v.IsPlaceholder() {
		r.Opaque = true
		return nil
	}
	return v
}

func (r pluginReader) flags(flags *values.Value) {
	for _, flag := range pluginFlags {
		v := flags
		for key := range strings.SplitSeq(flag.name, ".") {
			v = getFold(v, key)
		}
		if !v.IsSet() {
			continue
		}
		list, _ := textList(v)
		text := strings.TrimSuffix(strings.Join(append(list, v.Text()), ","), ",")
		known := !v.IsPlaceholder() && !containsPlaceholder(v)
		r.Flags[flag.name] = site.Fact[string]{Value: text, Known: known, Path: "flags." + flag.name, Pos: v.Pos()}
	}
}

func (r pluginReader) sharing(sharing *values.Value, key string, strategy site.SharingStrategy) *site.Sharing {
	block := r.known(getFold(sharing, key))
	s := &site.Sharing{Strategy: strategy, Pos: sharing.Locate(key), FailRequestsGreaterThanOne: strategy == site.MPS}
	s.Rename, _ = r.known(block.Get("renameByDefault")).Bool()
	if fail, set := block.Get("failRequestsGreaterThanOne").Bool(); set {
		s.FailRequestsGreaterThanOne = fail
	}
	for _, entry := range r.known(block.Get("resources")).Items() {
		if r.known(entry).Kind() == values.Map {
			s.Resources = append(s.Resources, r.sharedResource(entry))
		}
	}
	if len(s.Resources) == 0 {
		return nil
	}
	return s
}

func (r pluginReader) sharedResource(entry *values.Value) site.SharedResource {
	shared := site.SharedResource{Pos: entry.Locate("name")}
	if name := r.known(entry.Get("name")).Text(); name != "" {
		const prefix = "nvidia.com/" // The plugin adds it where it is missing.
		shared.Name = prefix + strings.TrimPrefix(name, prefix)
	}
	count, isInt := r.known(entry.Get("replicas")).Int()
	shared.Replicas = site.Fact[int]{Value: count, Known: isInt, Path: "replicas", Pos: entry.Locate("replicas")}
	if r.known(entry.Get("rename")).IsSet() {
		r.ignored(entry.Locate("rename"), "rename cannot give replicas a name of their own")
	}
	if devices := entry.Get("devices"); devices.IsSet() && devices.Text() != "all" && !devices.IsPlaceholder() {
		r.ignored(entry.Locate("devices"), "devices cannot limit sharing to some GPUs")
	}
	return shared
}
