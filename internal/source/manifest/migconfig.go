package manifest

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// isMIGConfig reports whether doc is a config file for the MIG manager, even one that lacks the mig-configs key.
func isMIGConfig(doc *values.Value) bool {
	return doc.Get("mig-configs") != nil || slices.ContainsFunc(doc.Fields(), func(f values.Field) bool {
		return slices.ContainsFunc(f.Value.Items(), func(entry *values.Value) bool { return entry.Get("mig-enabled") != nil })
	})
}

func isMIGConfigText(text *values.Value) bool {
	if !strings.Contains(text.Text(), "mig-configs") && !strings.Contains(text.Text(), "mig-enabled") {
		return false
	}
	doc, err := text.Document()
	return isMIGConfig(doc) || err != nil && strings.HasPrefix(text.Text(), "version:")
}

func readMIGConfigText(text *values.Value) *site.MIGConfigFile {
	doc, err := text.Document()
	switch {
	case text.IsPlaceholder() && (err != nil || doc.Kind() != values.Map):
		return &site.MIGConfigFile{Pos: text.Pos(), Opaque: true}
	case err != nil:
		return &site.MIGConfigFile{Pos: text.Pos(), Problems: []diag.Note{diag.NoteOf(err)}}
	}
	config := readMIGConfig(doc)
	config.Pos = config.Pos.Or(text.Pos())
	for i := range config.Problems {
		config.Problems[i].Pos = config.Problems[i].Or(text.Pos())
	}
	return config
}

// A migReader reads a file and validates it against mig-parted's schema, which is strict.
type migReader struct {
	*site.MIGConfigFile
	// current is the MIG config that is being read, or nil.
	current *site.MIGConfig
}

func readMIGConfig(doc *values.Value) *site.MIGConfigFile {
	r := migReader{MIGConfigFile: &site.MIGConfigFile{Pos: doc.Pos(), Source: doc}}
	if version := doc.Get("version"); version.Text() != "v1" && !version.IsPlaceholder() {
		r.problem(doc.Locate("version"), "version must be v1, and is %s", version)
	}
	r.onlyKeys(doc, "version", "mig-configs")
	configs := doc.Get("mig-configs")
	r.Opaque = configs.IsPlaceholder()
	if len(configs.Fields()) == 0 && !r.Opaque {
		r.problem(doc.Locate("mig-configs"), "there is no map of configs under mig-configs")
	}
	for _, f := range configs.Fields() {
		r.current = &site.MIGConfig{Key: f.Key, Pos: f.Pos, Opaque: f.Value.IsPlaceholder() || containsPlaceholder(f.Value)}
		r.Configs = append(r.Configs, r.current)
		r.Opaque = r.Opaque || strings.Contains(f.Key, "${")
		if r.current.Opaque {
			continue
		}
		if len(f.Value.Items()) == 0 {
			r.problem(f.Pos, "a MIG config must be a list with at least one entry")
		}
		for _, entry := range f.Value.Items() {
			r.current.Entries = append(r.current.Entries, r.entry(entry))
		}
	}
	return r.MIGConfigFile
}

func (r *migReader) problem(pos diag.Pos, format string, args ...any) {
	note := diag.Notef(pos, format, args...)
	if r.current != nil {
		note.Message = "MIG config " + r.current.Key + ": " + note.Message
	}
	r.Problems = append(r.Problems, note)
}

func (r *migReader) onlyKeys(v *values.Value, keys ...string) {
	for _, f := range v.Fields() {
		if !slices.Contains(keys, f.Key) {
			r.problem(f.Pos, "unknown key %s, where only %s are allowed", f.Key, strings.Join(keys, ", "))
		}
	}
}

func (r *migReader) entry(v *values.Value) site.MIGEntry {
	e := site.MIGEntry{Pos: v.Pos()}
	r.onlyKeys(v, "devices", "device-filter", "mig-enabled", "mig-devices")
	devices := v.Get("devices")
	e.All = devices.Text() == "all"
	if !e.All && (devices.Kind() != values.List || devices.Into(&e.Devices) != nil) {
		r.problem(v.Locate("devices"), "devices must be all or a list of GPU indices such as [0, 1], and is %s", devices)
	}
	e.Filters = r.filters(v.Get("device-filter"))
	enabled, isBool := v.Get("mig-enabled").Bool()
	isBool = isBool || isNull(v.Get("mig-enabled"))
	counts := v.Get("mig-devices")
	switch {
	case !isBool:
		r.problem(v.Locate("mig-enabled"), "mig-enabled must be true or false, and is %s", v.Get("mig-enabled"))
	case enabled && counts.Kind() != values.Map:
		r.problem(v.Locate("mig-devices"), "mig-enabled: true needs a map under mig-devices, and that is %s", counts.Kind())
	case enabled:
		e.Geometry, e.Unmatched = r.geometry(counts)
		e.Pos = v.Locate("mig-devices")
	case len(counts.Fields()) > 0 || counts.IsSet() && counts.Kind() != values.Map:
		r.problem(v.Locate("mig-devices"), "mig-devices must be empty under mig-enabled: false")
	}
	return e
}

// isNull reports whether a key is there without a value. mig-parted reads that as false, 0 or "".
func isNull(v *values.Value) bool { return v != nil && v.Kind() == values.Null }

// filters reads device-filter. An empty text is no filter, but in a list it is one that matches nothing.
func (r *migReader) filters(v *values.Value) []string {
	ids := v.Items()
	if v.IsSet() && v.Kind() != values.List && (v.Kind() != values.String || v.Text() != "") {
		ids = []*values.Value{v}
	}
	var filters []string
	for _, id := range ids {
		if id.Kind() != values.String && !isNull(id) {
			r.problem(id.Pos(), `a device-filter must be text in quotes, such as "0x20B010DE"`)
		}
		filters = append(filters, id.Text())
	}
	return filters
}

func (r *migReader) geometry(counts *values.Value) (g gpu.Geometry, unmatched []string) {
	g = gpu.Geometry{}
	problems := len(r.Problems)
	for _, f := range counts.Fields() {
		count, isInt := f.Value.Int()
		plain := gpu.PlainProfile(f.Key)
		switch {
		case !gpu.ValidProfileName(f.Key):
			r.problem(f.Pos, "%s is not the name of a MIG profile, such as 1g.10gb", f.Key)
		case !isInt && !isNull(f.Value) || count < 0:
			r.problem(f.Value.Pos(), "the count of %s must be a whole number, 0 or more, and is %s", f.Key, f.Value)
		case count > 0:
			g[plain] += count
		}
		if count == 0 || plain != f.Key {
			unmatched = append(unmatched, f.Key)
		}
	}
	if len(g) == 0 && len(counts.Fields()) > 0 && len(r.Problems) == problems {
		r.problem(counts.Pos(), "every count under mig-devices is 0")
	}
	return g, unmatched
}
