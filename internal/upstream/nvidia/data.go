package nvidia

import (
	"embed"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// In data, CHART.tsv has the facts that tools/facts reads from every release of a chart. A line has a kind, a
// name, the first and the last release of which it is true, and a value in JSON. The last is empty while it is still true.
//
//go:embed data
var data embed.FS

// A FactKind is the first column of a line of facts.
type FactKind string

// The kinds of facts. A path with no other below it accepts any content.
const (
	// FactKey is a path that the chart reads.
	FactKey FactKind = "key"
	// FactDefault is a path with the chart's default, unless that is empty.
	FactDefault FactKind = "default"
	// FactField is a path in the spec of a ClusterPolicy.
	FactField FactKind = "field"
	// FactMIG is a built-in MIG config with its list of MIGFacts.
	FactMIG FactKind = "mig"
)

// A MIGFact is one entry of a built-in MIG config. Each applies to all GPUs that pass its filters.
type MIGFact struct {
	Filters []string `json:"filters,omitempty"`
	// Geometry is nil where MIG is off.
	Geometry gpu.Geometry `json:"geometry"`
}

func readData(name string) string {
	content, err := data.ReadFile("data/" + name)
	if err != nil {
		panic(err) // The file is part of the program.
	}
	return string(content)
}

type fact struct {
	kind        FactKind
	name, value string
	// first and last are indices of releases.
	first, last int
}

// A factTable has the facts of all releases of one chart. It is read on first use.
type factTable struct {
	chart    site.Chart
	versions []string
	once     sync.Once
	rows     []fact
}

func (t *factTable) all() []fact {
	t.once.Do(func() {
		for line := range strings.Lines(readData(string(t.chart) + ".tsv")) {
			if strings.HasPrefix(line, "#") {
				continue
			}
			// Empty columns at the end of a line are left out.
			column := append(strings.Split(strings.TrimSuffix(line, "\n"), "\t"), "", "")
			f := fact{kind: FactKind(column[0]), name: column[1], value: column[4], first: slices.Index(t.versions, column[2]), last: len(t.versions) - 1}
			if column[3] != "" {
				f.last = slices.Index(t.versions, column[3])
			}
			t.rows = append(t.rows, f)
		}
	})
	return t.rows
}

// facts are one release's part of a factTable.
type facts struct {
	table *factTable
	index int
	// Defaults returns the chart's default values, without the empty ones.
	Defaults func() *values.Value
	// Keys returns the keys that the chart reads, and PolicyKeys those of a ClusterPolicy's spec.
	Keys, PolicyKeys func() KeySet
	// MIGConfigs returns the file of built-in MIG configs that the operator ships.
	MIGConfigs func() *site.MIGConfigFile

	policyFields func() *values.Value
}

func (t *factTable) of(index int) facts {
	f := facts{table: t, index: index}
	f.Defaults = sync.OnceValue(f.defaults)
	f.Keys = sync.OnceValue(func() KeySet { return keySetOf(f.names(FactKey)) })
	f.PolicyKeys = sync.OnceValue(func() KeySet { return keySetOf(f.names(FactField)) })
	f.MIGConfigs = sync.OnceValue(f.migConfigs)
	f.policyFields = sync.OnceValue(f.fieldTree)
	return f
}

func (f facts) rows(kind FactKind) []fact {
	var rows []fact
	for _, row := range f.table.all() {
		if row.kind == kind && row.first <= f.index && f.index <= row.last {
			rows = append(rows, row)
		}
	}
	return rows
}

func (f facts) names(kind FactKind) []string {
	var names []string
	for _, row := range f.rows(kind) {
		names = append(names, row.name)
	}
	return names
}

// fixed has what a chart does in the releases that have no key for it, which is also the default of those that do.
var fixed = map[site.Chart]string{
	site.OperatorChart: `{clusterPolicy.deployCR: true, hostPaths.driverInstallDir: /run/nvidia/driver, migManager.config.name: ""}`,
	site.DRAChart:      `{kubeletPlugin.kubeletRegistrarDirectoryPath: /var/lib/kubelet/plugins_registry, kubeletPlugin.kubeletPluginsDirectoryPath: /var/lib/kubelet/plugins}`,
	site.PluginChart:   `{devicePlugin.enabled: true}`,
}

func (f facts) defaults() *values.Value {
	var flat strings.Builder
	for _, row := range f.rows(FactDefault) {
		flat.WriteString(row.name + ": " + row.value + "\n")
	}
	var tree *values.Value
	for _, field := range slices.Concat(values.MustParse(fixed[f.table.chart]).Fields(), values.MustParse(flat.String()).Fields()) {
		tree = tree.With(keys(field.Key), field.Value)
	}
	return tree
}

// DefaultVaries reports whether the chart's releases differ in their default at or below path.
func (f facts) DefaultVaries(path string) bool {
	if strings.Contains(fixed[f.table.chart], path+":") {
		return false
	}
	return slices.ContainsFunc(f.table.all(), func(row fact) bool {
		inEvery := row.first == 0 && row.last == len(f.table.versions)-1
		// To a release that lacks a switch, the switch is off.
		return row.kind == FactDefault && !inEvery && row.value != "false" && (isWithin(row.name, path) || isWithin(path, row.name))
	})
}

func isWithin(path, parent string) bool {
	rest, found := strings.CutPrefix(path, parent)
	return found && (rest == "" || rest[0] == '.')
}

// Span returns the first and the last release that have a key, a field or a MIG config, or nils.
func (f facts) Span(kind FactKind, name string) (first, last *Release) {
	releases := Releases(f.table.chart)
	for _, row := range f.table.all() {
		if row.kind != kind || row.name != name && (kind == FactMIG || !isWithin(row.name, name)) {
			continue
		}
		if first == nil || row.first < first.index {
			first = &releases[row.first]
		}
		if last == nil || row.last > last.index {
			last = &releases[row.last]
		}
	}
	return first, last
}

func (f facts) migConfigs() *site.MIGConfigFile {
	file := &site.MIGConfigFile{}
	for _, row := range f.rows(FactMIG) {
		var entries []MIGFact
		if err := json.Unmarshal([]byte(row.value), &entries); err != nil {
			panic(err) // The file is part of the program.
		}
		config := &site.MIGConfig{Key: row.name}
		for _, e := range entries {
			config.Entries = append(config.Entries, site.MIGEntry{All: true, Filters: e.Filters, Geometry: e.Geometry})
		}
		file.Configs = append(file.Configs, config)
	}
	return file
}
