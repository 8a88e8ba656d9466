package nvidia

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	pluginv1 "github.com/NVIDIA/k8s-device-plugin/api/config/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// soundPluginConfig has every key that the plugin requires somewhere. It stands in for the rest
// of a file while one value is tried, and for the values that are placeholders.
var soundPluginConfig = values.MustParse(`
resources:
  gpus: [{pattern: "*", name: gpu}]
  mig: [{pattern: "*", name: gpu}]
sharing:
  timeSlicing: {resources: [{name: gpu, replicas: 2}]}
  mps: {resources: [{name: gpu, replicas: 2}]}
`)

// laterPluginKeys are the keys that the first releases skip, whatever their values (api/config/v1 at each tag).
var laterPluginKeys = []struct{ path, since string }{
	{"sharing.mps", "0.15.0"}, {"flags.mpsRoot", "0.15.0"}, {"flags.useNodeFeatureAPI", "0.15.0"},
	{"flags.nvidiaDevRoot", "0.16.0"}, {"flags.deviceDiscoveryStrategy", "0.16.0"},
	{"imex", "0.17.0"},
	{"flags.gdrcopyEnabled", "0.18.0"},
	{"flags.plugin.sharedDevicesAllocationPolicy", "0.20.0"},
}

// laterPluginValues are the values on which the first releases exit.
var laterPluginValues = []struct {
	path, since, instead string
	is                   func(*values.Value) bool
}{
	{"flags.plugin.deviceListStrategy", "0.14.1", "a list", func(v *values.Value) bool { return v.Kind() == values.String }},
	{"flags.gfd.sleepInterval", "0.19.0", "a duration", func(v *values.Value) bool { return v.Text() == "infinite" }},
}

// acceptedPluginConfigs saves parsing a config again for each cluster of a fleet.
var acceptedPluginConfigs = lru.New(256)

// PluginConfigProblems returns why this release of the device plugin exits on a config file, with a note for
// each bad value. The newest release's own parser decides, on the keys that this release reads.
func (r *Release) PluginConfigProblems(doc *values.Value) []diag.Note {
	doc = withSoundPlaceholders(doc, soundPluginConfig)
	for _, key := range laterPluginKeys {
		if !r.since(site.PluginChart, key.since) {
			doc = doc.Without(spelling(doc, key.path)...)
		}
	}
	problems := parserProblems(doc)
	for _, later := range laterPluginValues {
		keys := spelling(doc, later.path)
		if v := doc.Get(keys...); later.is(v) && !r.since(site.PluginChart, later.since) {
			problems = append(problems, diag.Notef(v.Pos(), "%s is %s, and must be %s before the plugin's release %s", later.path, v, later.instead, later.since))
		}
	}
	return problems
}

// spelling returns the keys of a dotted path in the letter case in which v has them.
func spelling(v *values.Value, path string) []string {
	keys := strings.Split(path, ".")
	for i, key := range keys {
		if at := slices.IndexFunc(v.Fields(), func(f values.Field) bool { return strings.EqualFold(f.Key, key) }); at >= 0 {
			keys[i] = v.Fields()[at].Key
		}
		v = v.Get(keys[i])
	}
	return keys
}

func parserProblems(doc *values.Value) []diag.Note {
	text, _ := doc.MarshalJSON() // A tree always encodes.
	if _, accepted := acceptedPluginConfigs.Get(string(text)); accepted || doc == nil {
		return nil
	}
	file := configPlace{pos: doc.Pos(), sound: soundPluginConfig, file: func(v *values.Value) *values.Value { return v }}
	problems := file.blame(doc)
	if len(problems) == 0 {
		acceptedPluginConfigs.Add(string(text), nil)
	}
	return problems
}

// parsePluginConfig makes the calls that the plugin makes at start. Its own function reads only from a path.
func parsePluginConfig(doc *values.Value) error {
	var config pluginv1.Config
	if err := yaml.Unmarshal(doc.YAML(), &config); err != nil {
		return err
	}
	if config.Version != "" && config.Version != pluginv1.Version {
		return errors.New("the only version is " + pluginv1.Version)
	}
	return pluginv1.AssertChannelIDsValid(config.Imex.ChannelIDs)
}

// A configPlace is where a value stands in a plugin config.
type configPlace struct {
	path string
	pos  diag.Pos
	// sound is a value that is accepted here, or nil where none is required.
	sound *values.Value
	// file returns a file that has the value here, and is otherwise sound.
	file func(*values.Value) *values.Value
}

// blame returns a note for each of the smallest parts of v that the parser refuses. The parser
// stops at the first and names no line, so each part is tried in a file of its own.
func (p configPlace) blame(v *values.Value) []diag.Note {
	err := parsePluginConfig(p.file(v))
	if err == nil {
		return nil
	}
	var problems []diag.Note
	if v.Kind() == values.Map && p.takes(p.withField("", nil)) {
		for _, f := range v.Fields() {
			problems = append(problems, p.field(v, f.Key).blame(f.Value)...)
		}
	}
	if v.Kind() == values.List && p.takes(values.NewList(p.pos, p.sound.Items()...)) {
		for i, item := range v.Items() {
			problems = append(problems, p.item(i, item).blame(item)...)
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return []diag.Note{{Pos: p.pos, Message: p.explain(v, err)}}
}

func (p configPlace) takes(v *values.Value) bool { return parsePluginConfig(p.file(v)) == nil }

// withField returns the sound map of this place with one more field, unless v is nil.
func (p configPlace) withField(key string, v *values.Value) *values.Value {
	return values.NewMap(p.pos, append(slices.Clone(p.sound.Fields()), values.F(key, v))...)
}

func (p configPlace) field(parent *values.Value, key string) configPlace {
	return configPlace{
		path: strings.TrimPrefix(p.path+"."+key, "."), pos: parent.Locate(key), sound: GetFold(p.sound, key),
		file: func(v *values.Value) *values.Value { return p.file(p.withField(key, v)) },
	}
}

func (p configPlace) item(index int, item *values.Value) configPlace {
	return configPlace{
		path: fmt.Sprintf("%s[%d]", p.path, index), pos: item.Pos(), sound: firstItem(p.sound),
		file: func(v *values.Value) *values.Value { return p.file(values.NewList(p.pos, v)) },
	}
}

// explain words the parser's error. Those of encoding/json name Go's types, which the file's author does not know.
func (p configPlace) explain(v *values.Value, err error) string {
	subject := p.path
	if subject == "" {
		subject = "the file"
	}
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return fmt.Sprintf("%s must be %s, and is %s", subject, typeName(mismatch.Type), v)
	}
	reason, _, _ := strings.Cut(err.Error(), ": [")
	if _, cause, wrapped := strings.Cut(reason, "while decoding JSON: "); wrapped {
		reason = cause
	}
	switch v.Kind() {
	case values.Null:
		return subject + " is empty: " + reason
	case values.Map:
		return subject + ": " + reason
	}
	return fmt.Sprintf("%s is %s: %s", subject, v, reason)
}

func typeName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.Int:
		return "a whole number"
	case reflect.String:
		return values.String.String()
	case reflect.Slice:
		return values.List.String()
	}
	return values.Map.String()
}

// withSoundPlaceholders returns v with each placeholder replaced by its part of sound, or left out if that has none.
func withSoundPlaceholders(v, sound *values.Value) *values.Value {
	switch {
	case v.IsPlaceholder():
		return sound
	case v.Kind() == values.Map:
		fields := slices.Clone(v.Fields())
		for i, f := range fields {
			fields[i].Value = withSoundPlaceholders(f.Value, GetFold(sound, f.Key))
		}
		return values.NewMap(v.Pos(), fields...)
	case v.Kind() == values.List:
		var items []*values.Value
		for _, item := range v.Items() {
			if kept := withSoundPlaceholders(item, firstItem(sound)); kept != nil {
				items = append(items, kept)
			}
		}
		return values.NewList(v.Pos(), items...)
	}
	return v
}

func firstItem(list *values.Value) *values.Value {
	if len(list.Items()) == 0 {
		return nil
	}
	return list.Items()[0]
}

// GetFold looks up a key in any letter case, as NVIDIA's programs do for most keys of their config files.
func GetFold(v *values.Value, key string) *values.Value {
	for _, f := range v.Fields() {
		if strings.EqualFold(f.Key, key) {
			return f.Value
		}
	}
	return nil
}
