package chart

import (
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func pinnedOperator(t *testing.T) (pin Pin, source, derived File) {
	t.Helper()
	source = File{"source.tgz", pack(t, entriesOf(t, operator)...)}
	d, err := Derive(source.Data)
	must(t, err)
	derived = File{"derived.tgz", d.File}
	return Pin{
		Name: d.Name, Version: d.Version, DerivedVersion: d.DerivedVersion,
		Source: PinnedFile{source.Path, Digest(source.Data)}, Derived: PinnedFile{derived.Path, Digest(derived.Data)},
	}, source, derived
}

func tree(t *testing.T, text string) *values.Value {
	t.Helper()
	v, err := values.ParseYAML(diag.Pos{File: "given.yaml", Line: 1, Column: 1}, []byte(text))
	must(t, err)
	return v
}

// finds asserts that a verification gives one finding that has want, or none if want is empty.
func finds(t *testing.T, pin Pin, want string, verify func(*Verification)) {
	t.Helper()
	v := &Verification{Pins: &Pins{Charts: []Pin{pin}}}
	verify(v)
	var got []string
	for _, f := range v.Findings {
		got = append(got, string(f.Severity)+": "+f.Message)
	}
	if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The files in testdata/format1 were written by the gpufleet that wrote format 1.
func TestPinsOfFormat1StillVerify(t *testing.T) {
	v, err := Verify("testdata/format1/chart-pins.yaml", Inputs{}, nil, "")
	must(t, err)
	const want = "an earlier gpufleet derived gpu-operator v26.7.0; derived now, the operator cannot patch pods outside its namespace"
	if len(v.Pins.Charts) != 2 || len(v.Findings) != 1 || v.Findings[0].Severity != diag.Warning || v.Findings[0].Message != want {
		t.Fatalf("got %+v", v.Findings)
	}
	for _, p := range v.Pins.Charts {
		asReleased := Expectation{Chart: p.Chart(), Derived: true, Version: text(p.Version), SHA256: text(p.Source.SHA256), DerivedSHA: text(p.Derived.SHA256)}
		finds(t, p, "", func(v *Verification) { v.Fleet(asReleased) })
	}
}

func text(value string) site.Fact[string] { return site.Given(value, "key", diag.Pos{}) }

func TestAFleetMustAgreeWithThePin(t *testing.T) {
	pin, _, _ := pinnedOperator(t)
	pin.Commit = strings.Repeat("a", 40)
	other := text(strings.Repeat("b", 40))
	for want, change := range map[string]func(*Expectation){
		"": func(*Expectation) {},
		"error: the fleet does not ask for " + pin.DerivedVersion: func(e *Expectation) { e.DerivedVersion = text("") },
		"error: the fleet does not ask for":                       func(e *Expectation) { e.DerivedVersion = text("v26.7.0-derived-00000000") },
		"error: the fleet names another source.commit":            func(e *Expectation) { e.Commit = other },
		"warning: the fleet gives no source.commit":               func(e *Expectation) { e.Commit = text("") },
		"warning: the pins record no tagObject":                   func(e *Expectation) { e.TagObject = other },
	} {
		e := Expectation{
			Chart: site.OperatorChart, Version: text(pin.Version), SHA256: text(pin.Source.SHA256), Commit: text(pin.Commit),
			Derived: true, DerivedSHA: text(pin.Derived.SHA256), DerivedVersion: text(pin.DerivedVersion),
		}
		change(&e)
		finds(t, pin, want, func(v *Verification) { v.Fleet(e) })
	}
}

func TestAPinCannotVouchForWhatItsSourceDoesNotGive(t *testing.T) {
	pin, source, derived := pinnedOperator(t)
	finds(t, pin, "", func(v *Verification) { v.Archives(pin, source, derived) })

	forged := pin
	forged.Derived.SHA256 = pin.Source.SHA256
	finds(t, forged, "error: what is pinned as derived", func(v *Verification) { v.Archives(forged, source, source) })

	misnamed := pin
	misnamed.DerivedVersion = ""
	finds(t, misnamed, "error: what is pinned as derived", func(v *Verification) { v.Archives(misnamed, source, derived) })

	renamed := pin
	renamed.Version = "v26.7.1"
	finds(t, renamed, "contains gpu-operator v26.7.0", func(v *Verification) { v.Archives(renamed, source, derived) })
}

func TestValuesAreEvaluatedAsTheChartsTemplatesReadThem(t *testing.T) {
	pin, _, _ := pinnedOperator(t)
	for text, want := range map[string]string{
		"{operator: {cleanupCRD: false}, gpuCluster: {deployCR: null}, clusterPolicy: {deployCR: yes}}": "",
		"{operator: {cleanupCRD: 0}, gpuCluster: {deployCR: ''}, clusterPolicy: {}, driver: null}":      "",
		"operator: {cleanupCRD: true}":               "error: the cleanup hook",
		"operator: {cleanupCRD: 'false'}":            "error: the cleanup hook",
		"gpuCluster: {deployCR: 1}":                  "error: a GPUCluster",
		"driver: {nvidiaDriverCRD: {enabled: on}}":   "not an NVIDIADriver",
		"clusterPolicy: {deployCR: false}":           "the ClusterPolicy that the chart makes",
		"clusterPolicy: {deployCR: null}":            "the ClusterPolicy that the chart makes",
		"clusterPolicy: null":                        "the ClusterPolicy that the chart makes",
		"extraObjects: [{kind: GPUCluster}]":         "error: a GPUCluster",
		`extraObjects: ["kind: NVIDIADriver\nx: y"]`: "not an NVIDIADriver",
		"extraObjects: [{kind: ConfigMap}]":          "",
	} {
		t.Run(text, func(t *testing.T) {
			s := &site.Site{Releases: []*site.Release{{Chart: site.OperatorChart, Values: tree(t, text)}}}
			finds(t, pin, want, func(v *Verification) { v.Proposed(s, nil) })
		})
	}
}

func TestAWrapperMustGetTheDerivedChart(t *testing.T) {
	pin, source, derived := pinnedOperator(t)
	const ours = "oci://registry.example.com/charts"
	exact := "version: " + pin.DerivedVersion + ", "
	fleet := func(version string) []Expectation {
		return []Expectation{{Chart: site.OperatorChart, Derived: true, Version: site.Fact[string]{Value: version}, Repository: site.Fact[string]{Value: ours}}}
	}
	for name, c := range map[string]struct {
		dependency, lock, values string
		vendored                 *File
		expectations             []Expectation
		want                     string
	}{
		"vendored":                 {dependency: exact, vendored: &derived},
		"the fleet's repository":   {dependency: "version: " + pin.DerivedVersion[1:] + ", repository: " + ours + "/", expectations: fleet("v26.7.0")},
		"nothing to go by":         {dependency: exact + "repository: " + ours, want: "warning: nothing shows"},
		"upstream's version":       {dependency: "version: v26.7.0", vendored: &derived, want: "error: the wrapper asks for gpu-operator v26.7.0, and"},
		"a range":                  {dependency: "version: ^26.7.0", vendored: &derived, want: "error: the wrapper installs a version"},
		"upstream's repository":    {dependency: exact + "repository: https://helm.ngc.nvidia.com/nvidia", vendored: &derived, want: "from upstream"},
		"another repository":       {dependency: exact + "repository: oci://example.org", expectations: fleet("v26.7.0"), want: "another repository than the fleet"},
		"not the fleet's version":  {dependency: exact, vendored: &derived, expectations: fleet("v26.3.3"), want: "another version of gpu-operator than the fleet"},
		"upstream's archive":       {dependency: exact, vendored: &source, want: "error: this is the upstream archive"},
		"an unpacked copy":         {dependency: exact, vendored: &File{Path: "charts/op"}, want: "unpacked"},
		"a stale lock":             {dependency: exact, vendored: &derived, lock: "dependencies: [{name: gpu-operator, version: v26.3.3}]", want: "lock has another version"},
		"unsafe under an alias":    {dependency: exact + "alias: op", vendored: &derived, values: "op: {operator: {cleanupCRD: true}}", want: "cleanup hook"},
		"unsafe under another key": {dependency: exact + "alias: op", vendored: &derived, values: "gpu-operator: {operator: {cleanupCRD: true}}"},
	} {
		t.Run(name, func(t *testing.T) {
			w := Wrapper{Chart: tree(t, "dependencies: [{name: gpu-operator, "+c.dependency+"}]"), Lock: tree(t, c.lock), Values: tree(t, c.values)}
			if c.vendored != nil {
				w.Vendored = []Vendored{{Name: operator, File: *c.vendored}, {Name: "other", File: source}}
			}
			finds(t, pin, c.want, func(v *Verification) { v.Wrapper(w, c.expectations) })
		})
	}
	driver := Pin{Name: dra, Version: "0.4.1"}
	finds(t, pin, "not one of its own dependencies", func(v *Verification) {
		v.Pins.Charts = append(v.Pins.Charts, driver)
		v.Wrapper(Wrapper{
			Chart:    tree(t, "dependencies: [{name: gpu-operator, "+exact+"}]"),
			Vendored: []Vendored{{Name: operator, File: derived}, {Name: dra, File: source}},
		}, nil)
	})
	finds(t, pin, "none of the pinned charts", func(v *Verification) { v.Wrapper(Wrapper{Chart: tree(t, "name: mine")}, nil) })
}

func TestABadPinsFileIsRefusedAndItsProblemNamed(t *testing.T) {
	pin, _, _ := pinnedOperator(t)
	data, err := (&Pins{Format: PinsFormat, Charts: []Pin{pin}}).YAML()
	must(t, err)
	good := string(data)
	_, entry, _ := strings.Cut(good, "charts:\n")
	for text, want := range map[string]string{
		"format: 3\nnew: key": "pins.yaml:1:9: format 3 needs a newer gpufleet",
		"charts: []":          "states no format",
		good + "extra: 1":     "unknown key extra",
		good + entry:          "pinned twice",
		strings.Replace(good, "-derived-", "-other-", 1):         "not a version that is derived from gpu-operator v26.7.0",
		strings.Replace(good, "derivedVersion: ", "commit: ", 1): "the commit must be 40",
		strings.Replace(good, operator, "nginx", 1):              "not a chart that can be derived",
		strings.Replace(good, pin.Source.SHA256, "ab", 1):        "64 hexadecimal digits",
	} {
		if _, err := ParsePins("pins.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
