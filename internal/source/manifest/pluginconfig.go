package manifest

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func isPluginConfig(doc *values.Value) bool {
	for _, block := range []string{"timeSlicing", "mps"} {
		if doc.Get("sharing", block) != nil || doc.Get("version") != nil && doc.Get(block, "resources") != nil {
			return true
		}
	}
	return slices.ContainsFunc([]string{"migStrategy", "failOnInitError", "nvidiaDriverRoot", "mpsRoot", "plugin", "gfd"}, func(flag string) bool {
		return doc.Get("flags", flag) != nil && (flag == "migStrategy" || doc.Get("version") != nil)
	})
}

func isPluginConfigText(text *values.Value) bool {
	if !strings.Contains(text.Text(), "sharing") && !strings.Contains(text.Text(), "flags") {
		return false
	}
	doc, err := text.Document()
	return isPluginConfig(doc) || err != nil && strings.HasPrefix(text.Text(), "version:") && strings.Contains(text.Text(), "nvidia.com/")
}

func readPluginConfigText(f values.Field) *site.PluginConfig {
	doc, err := f.Value.Document()
	switch {
	case f.Value.IsPlaceholder() && (err != nil || doc.Kind() != values.Map):
		return &site.PluginConfig{Key: f.Key, Pos: f.Pos, Opaque: true}
	case err != nil:
		return &site.PluginConfig{Key: f.Key, Pos: f.Pos, Problems: []diag.Note{noteOf(err)}}
	}
	config := readPluginConfig(f.Key, doc)
	config.Pos = f.Pos
	return config
}

// A pluginReader reads a config file as the device plugin does: it skips unknown
// keys, matches some keys case-insensitively, and is strict about values.
type pluginReader struct{ *site.PluginConfig }

func readPluginConfig(key string, doc *values.Value) *site.PluginConfig {
	r := pluginReader{&site.PluginConfig{Key: key, Pos: doc.Pos(), Source: doc, Flags: map[string]site.Fact[string]{}}}
	if !r.expect(doc, values.Map, "the file") {
		return r.PluginConfig
	}
	if version := getFold(doc, "version"); version.IsSet() && version.Text() != "v1" && version.Text() != "" && !version.IsPlaceholder() {
		r.problem(version.Pos(), "version must be v1, and is %s", version)
	}
	r.flags(getFold(doc, "flags"))
	if custom := getFold(doc, "resources"); r.expect(custom, values.Map, "resources") && len(custom.Fields()) > 0 {
		r.Ignored = append(r.Ignored, diag.Notef(doc.Locate("resources"), "resources cannot give devices other names"))
		for _, key := range []string{"gpus", "mig"} {
			r.namedResources(getFold(custom, key), "resources."+key)
		}
	}
	channels := getFold(getFold(doc, "imex"), "channelIDs")
	channelsKnown := r.expect(channels, values.List, "imex.channelIDs") && !containsPlaceholder(channels)
	if channelsKnown && channels.String() != "[]" && channels.String() != "[0]" {
		r.problem(channels.Pos(), "imex.channelIDs must be [] or [0], and is %s", channels)
	}
	if sharing := getFold(doc, "sharing"); r.expect(sharing, values.Map, "sharing") {
		timeSlicing := r.sharing(sharing, "timeSlicing", site.TimeSlicing)
		r.Sharing = r.sharing(sharing, "mps", site.MPS)
		if r.Sharing == nil {
			r.Sharing = timeSlicing
		} else if timeSlicing != nil {
			r.Ignored = append(r.Ignored, diag.Notef(timeSlicing.Pos, "timeSlicing does nothing beside mps"))
		}
	}
	return r.PluginConfig
}

func (r pluginReader) namedResources(list *values.Value, path string) {
	if !r.expect(list, values.List, path) {
		return
	}
	for _, entry := range list.Items() {
		r.resourceName(entry, "name")
		if entry.Get("pattern") == nil || entry.Get("name") == nil {
			r.problem(entry.Pos(), "an entry of %s needs a pattern and a name", path)
		}
	}
}

// getFold looks up a key case-insensitively, as encoding/json does for a struct field.
func getFold(v *values.Value, key string) *values.Value {
	for _, f := range v.Fields() {
		if strings.EqualFold(f.Key, key) {
			return f.Value
		}
	}
	return nil
}

func (r pluginReader) problem(pos diag.Pos, format string, args ...any) {
	r.Problems = append(r.Problems, diag.Notef(pos, format, args...))
}

// expect reports whether v is present and of that kind. It records a problem if v
// is of another kind, and marks the config as Opaque if v is a placeholder.
func (r pluginReader) expect(v *values.Value, kind values.Kind, what string) bool {
	switch {
	case v.IsPlaceholder():
		r.Opaque = true
	case v.IsSet() && v.Kind() != kind:
		r.problem(v.Pos(), "%s must be %s, and is %s", what, kind, v)
	}
	return v.Kind() == kind && !v.IsPlaceholder()
}

func (r pluginReader) flags(flags *values.Value) {
	if !r.expect(flags, values.Map, "flags") {
		return
	}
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
	if v := getFold(getFold(flags, "plugin"), "passDeviceSpecs"); !v.IsPlaceholder() {
		r.expect(v, values.Bool, "flags.plugin.passDeviceSpecs")
	}
	for _, name := range []string{"failOnInitError", "gdsEnabled", "gdrcopyEnabled", "mofedEnabled", "useNodeFeatureAPI"} {
		if v := getFold(flags, name); !v.IsPlaceholder() {
			r.expect(v, values.Bool, "flags."+name)
		}
	}
}

func (r pluginReader) sharing(sharing *values.Value, key string, strategy site.SharingStrategy) *site.Sharing {
	block := getFold(sharing, key)
	path := "sharing." + key
	if !r.expect(block, values.Map, path) {
		return nil
	}
	s := &site.Sharing{Strategy: strategy, Pos: sharing.Locate(key)}
	if rename := block.Get("renameByDefault"); r.expect(rename, values.Bool, path+".renameByDefault") {
		s.Rename, _ = rename.Bool()
	}
	if fail := block.Get("failRequestsGreaterThanOne"); !fail.IsPlaceholder() && r.expect(fail, values.Bool, path+".failRequestsGreaterThanOne") {
		s.FailRequestsGreaterThanOne, _ = fail.Bool()
	} else {
		s.FailRequestsGreaterThanOne = strategy == site.MPS
	}
	resources := block.Get("resources")
	r.expect(resources, values.List, path+".resources")
	if !resources.IsSet() || resources.String() == "[]" {
		r.problem(s.Pos, "%s lists no resources", path)
	}
	for _, entry := range resources.Items() {
		if r.expect(entry, values.Map, "an entry of "+path+".resources") {
			s.Resources = append(s.Resources, r.sharedResource(entry))
		}
	}
	if len(s.Resources) == 0 {
		return nil
	}
	return s
}

// deviceRef matches a GPU's index, a MIG device's index, or a UUID.
var deviceRef = regexp.MustCompile(`^([0-9]+(:[0-9]+)?|(GPU|MIG)-.+)$`)

func (r pluginReader) sharedResource(entry *values.Value) site.SharedResource {
	shared := site.SharedResource{Name: r.resourceName(entry, "name"), Pos: entry.Locate("name")}
	if !entry.Get("name").IsSet() {
		r.problem(entry.Pos(), "a shared resource has no name")
	}
	replicas := entry.Get("replicas")
	count, isInt := replicas.Int()
	shared.Replicas = site.Fact[int]{Value: count, Known: isInt, Path: "replicas", Pos: entry.Locate("replicas")}
	r.Opaque = r.Opaque || replicas.IsPlaceholder()
	if count < 2 && !replicas.IsPlaceholder() {
		r.problem(shared.Replicas.Pos, "replicas must be a whole number, 2 or more, and is %s", replicas)
	}
	if r.resourceName(entry, "rename") != "" {
		r.Ignored = append(r.Ignored, diag.Notef(entry.Locate("rename"), "rename cannot give replicas a name of their own"))
	}
	devices := entry.Get("devices")
	if !devices.IsSet() || devices.Text() == "all" || devices.IsPlaceholder() {
		return shared
	}
	number, isNumber := devices.Int()
	isInvalidRef := func(d *values.Value) bool { return !deviceRef.MatchString(d.Text()) }
	if isNumber && number > 0 || devices.Kind() == values.List && !slices.ContainsFunc(devices.Items(), isInvalidRef) {
		r.Ignored = append(r.Ignored, diag.Notef(entry.Locate("devices"), "devices cannot limit sharing to some GPUs"))
	} else {
		r.problem(entry.Locate("devices"), "devices must be all, a count or a list of indices or UUIDs, and is %s", devices)
	}
	return shared
}

// resourceName reads a resource name, and adds the prefix nvidia.com/ if it is missing, as the plugin does.
func (r pluginReader) resourceName(entry *values.Value, key string) string {
	const prefix = "nvidia.com/"
	const longest = 63
	v := entry.Get(key)
	if !r.expect(v, values.String, key) {
		return ""
	}
	name := strings.TrimPrefix(v.Text(), prefix)
	if len(prefix+name) > longest {
		r.problem(v.Pos(), "%s %s%s is longer than %d characters", key, prefix, name, longest)
	} else if len(validation.IsDNS1123Subdomain(name)) > 0 {
		r.problem(v.Pos(), "%s %s is not a DNS subdomain under %s", key, v, prefix)
	}
	return prefix + name
}
