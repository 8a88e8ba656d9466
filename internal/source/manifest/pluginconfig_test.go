package manifest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pluginv1 "github.com/NVIDIA/k8s-device-plugin/api/config/v1"
	"github.com/urfave/cli/v2"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var generatedConfigs = flag.Uint64("configs", 400, "how many generated plugin configs are compared with NVIDIA's parser")

// A configWriter writes plugin configs that are mostly sound, with a typo here and there.
type configWriter struct{ *rand.Rand }

func (w configWriter) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

// entry is a key with one of its usual values. Rarely the key is in another case, or the value is odd.
func (w configWriter) entry(key string, usual ...string) string {
	value := w.pick(usual...)
	switch w.IntN(60) {
	case 0:
		key = strings.ToUpper(key[:1]) + key[1:]
	case 1:
		value = "null"
	case 2:
		value = w.pick("~", "0", "1", "-3", "2.0", "2.5", "1e1", "010", "0x4", `"4"`, `""`, "no", "On", `"true"`, "text", "[]", "[null]", "[0]", "[a, 1]", "{}", "{a: b}")
	}
	return key + ": " + value
}

// object has the required entries, and each of the others half of the time.
func (w configWriter) object(required int, entries ...string) string {
	var kept []string
	for i, entry := range entries {
		if i < required && w.IntN(80) > 0 || w.IntN(2) == 0 {
			kept = append(kept, entry)
		}
	}
	return "{" + strings.Join(kept, ", ") + "}"
}

func (w configWriter) sharing() string {
	const uuid = "5f3c9a1e-0b7d-4c55-9e21-7a1b2c3d4e5f"
	resource := func() string {
		return w.object(2,
			w.entry("name", "gpu", "nvidia.com/gpu", "nvidia.com/mig-1g.10gb", w.pick("mig-2g.20gb", "mig-3g.40gb", "amd.com/gpu", "GPU", strings.Repeat("a", 53))),
			w.entry("replicas", "2", "4", "48"), w.entry("rename", "nvidia.com/part"),
			w.entry("devices", "all", "2", `[0, "1", "0:1"]`, "[GPU-"+uuid+", MIG-GPU-"+uuid+"/1/0]", w.pick("[MIG-"+uuid+"]", "[GPU-5f3c]", "[1:2]", "All")))
	}
	return w.object(1, w.entry("resources", "["+resource()+"]", "["+resource()+", "+resource()+"]"),
		w.entry("renameByDefault", "true", "no"), w.entry("failRequestsGreaterThanOne", "true", "false"))
}

func (w configWriter) config() string {
	plugin := w.object(0, w.entry("passDeviceSpecs", "true"), w.entry("deviceListStrategy", "envvar", "[envvar, cdi-cri]"), w.entry("deviceIDStrategy", "uuid"))
	gfd := w.object(0, w.entry("oneshot", "false"), w.entry("sleepInterval", "60s", "1h30m", "infinite", "60", w.pick(`"60"`, "1d")))
	flags := w.object(0, w.entry("migStrategy", "none", "mixed"), w.entry("gdrcopyEnabled", "yes"), w.entry("plugin", plugin), w.entry("gfd", gfd))
	named := "[" + w.object(2, w.entry("pattern", `"*"`), w.entry("name", "gpu")) + "]"
	return w.object(0, w.entry("version", "v1"), w.entry("flags", flags), w.entry("unknown", "1"),
		w.entry("resources", w.object(0, w.entry("gpus", named), w.entry("mig", named))),
		w.entry("imex", w.object(0, w.entry("channelIDs", "[]", "[0]", w.pick("[0]", "[1]", "[0, 0]")), w.entry("required", "true"))),
		w.entry("sharing", w.object(0, w.entry("timeSlicing", w.sharing()), w.entry("mps", w.sharing()))))
}

// loadAsThePlugin reads the text from a file, through the function that the plugin's main calls.
func loadAsThePlugin(t *testing.T, file, text string) (*pluginv1.Config, error) {
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.String("config-file", file, "")
	config, err := pluginv1.NewConfig(cli.NewContext(cli.NewApp(), flags, nil), nil)
	if err != nil {
		return nil, err
	}
	return config, pluginv1.AssertChannelIDsValid(config.Imex.ChannelIDs)
}

func pluginConfigOf(t *testing.T, text string) *site.PluginConfig {
	t.Helper()
	doc, err := values.ParseYAML(diag.Pos{File: "config.yaml", Line: 1, Column: 1}, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return readPluginConfig("c", doc)
}

func describeSharing(s *site.Sharing) string {
	if s == nil {
		return "none"
	}
	text := fmt.Sprint(s.Strategy, " ", s.Rename, s.FailRequestsGreaterThanOne)
	for _, r := range s.Resources {
		text += fmt.Sprint(" ", r.Name, "=", r.Replicas.Value)
	}
	return text
}

func sharingOf(config *pluginv1.Config) *site.Sharing {
	block := config.Sharing.ReplicatedResources()
	if len(block.Resources) == 0 {
		return nil
	}
	s := &site.Sharing{Strategy: site.SharingStrategy(config.Sharing.SharingStrategy()), Rename: block.RenameByDefault}
	s.FailRequestsGreaterThanOne = block.FailRequestsGreaterThanOne != nil && *block.FailRequestsGreaterThanOne
	for _, r := range block.Resources {
		s.Resources = append(s.Resources, site.SharedResource{Name: string(r.Name), Replicas: site.Fact[int]{Value: r.Replicas}})
	}
	return s
}

func TestAPluginConfigIsReadAsThePluginReadsIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	var rejected uint64
	for seed := range *generatedConfigs {
		text := configWriter{rand.New(rand.NewPCG(seed, 0))}.config()
		ours := pluginConfigOf(t, text)
		theirs, err := loadAsThePlugin(t, file, text)
		switch {
		case (err != nil) != (len(ours.Problems) > 0):
			t.Errorf("the plugin says %v, and we say %v of\n%s", err, ours.Problems, text)
		case err != nil:
			rejected++
		case describeSharing(ours.Sharing) != describeSharing(sharingOf(theirs)):
			t.Errorf("the plugin shares %s, and we say %s of\n%s", describeSharing(sharingOf(theirs)), describeSharing(ours.Sharing), text)
		case theirs.Flags.MigStrategy != nil && *theirs.Flags.MigStrategy != ours.Flags[site.FlagMIGStrategy].Value:
			t.Errorf("the plugin has the strategy %q, and we say %v of\n%s", *theirs.Flags.MigStrategy, ours.Flags, text)
		}
	}
	if t.Log(rejected, "rejected"); rejected < *generatedConfigs/5 || rejected > *generatedConfigs*4/5 {
		t.Errorf("the configs are too alike to test much: %d of %d are rejected", rejected, *generatedConfigs)
	}
}

func TestEachProblemOfAPluginConfigHasItsLine(t *testing.T) {
	config := pluginConfigOf(t, `flags:
  migStrategy: false
  failOnInitError: ${FAIL}
  gfd: {sleepInterval: "60"}
sharing:
  timeSlicing:
  mps:
    resources:
    - name: ${NAME}
      replicas: ${REPLICAS}
      rename:
    -
    - {name: gpu, Replicas: 2}
    - {name: gpu, replicas: 2, devices: [0, GPU-5f3c]}
`)
	want := []string{
		"2: flags.migStrategy must be a string, and is false",
		`4: flags.gfd.sleepInterval is "60": time: missing unit in duration "60"`,
		"6: sharing.timeSlicing is empty: no resources specified",
		"11: sharing.mps.resources[0].rename is empty: incorrect format for resource name 'nvidia.com/'",
		"12: sharing.mps.resources[1] is empty: no resource name specified",
		"13: sharing.mps.resources[2]: no replicas specified",
		"14: sharing.mps.resources[3].devices[1] is GPU-5f3c: unsupported type for device in devices list: GPU-5f3c, string",
	}
	var got []string
	for _, problem := range config.Problems {
		got = append(got, fmt.Sprint(problem.Line, ": ", problem.Message))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAPluginConfigIsJudgedByItsPluginsRelease(t *testing.T) {
	for _, c := range []struct {
		config, accepts, rejects string
	}{
		{"sharing: {MPS: {resources: []}}", "v0.14.5", "v0.15.0"},
		{"flags: {useNodeFeatureAPI: 1}", "v0.14.5", "v0.15.0"},
		{"flags: {nvidiaDevRoot: []}", "v0.15.1", "v0.16.0"},
		{"imex: {channelIDs: [1]}", "v0.16.2", "v0.17.0"},
		{"flags: {gdrcopyEnabled: 'true'}", "v0.17.4", "v0.18.0"},
		{"flags: {plugin: {sharedDevicesAllocationPolicy: 1}}", "v0.19.3", "v0.20.0"},
		{"flags: {plugin: {deviceListStrategy: envvar}}", "v0.14.1", "v0.14.0"},
		{"flags: {gfd: {sleepInterval: infinite}}", "v0.19.0", "v0.18.2"},
	} {
		if problems := mountedBy(t, c.accepts, c.config).Problems; len(problems) > 0 {
			t.Errorf("%s accepts %s, and we say %v", c.accepts, c.config, problems)
		}
		if problems := mountedBy(t, c.rejects, c.config).Problems; len(problems) != 1 {
			t.Errorf("%s rejects %s, and we say %v", c.rejects, c.config, problems)
		}
	}
	const both = "sharing: {mps: {resources: [{name: gpu, replicas: 2}]}, timeSlicing: {resources: [{name: gpu, replicas: 3}]}}"
	if sharing := mountedBy(t, "v0.14.5", both).Sharing; sharing.Strategy != site.TimeSlicing {
		t.Errorf("a plugin without MPS shares by %s", sharing.Strategy)
	}
}

// mountedBy returns a config as the operator's plugin of that version reads it.
func mountedBy(t *testing.T, version, config string) *site.PluginConfig {
	t.Helper()
	var in Input
	text := fmt.Sprintf("devicePlugin: {version: %s, config: {create: true, name: c, data: {c: %q}}}", version, config)
	if err := in.Add(values.MustParse(text)); err != nil {
		t.Fatal(err)
	}
	_, proposed := in.Sites("test")
	return proposed.PluginConfigs[0]
}
