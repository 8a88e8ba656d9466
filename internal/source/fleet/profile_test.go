package fleet

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func layerOf(t *testing.T, text string) *values.Value {
	t.Helper()
	tree, err := values.ParseYAML(diag.Pos{File: "values.yaml", Line: 1, Column: 1}, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func clusterOf(t *testing.T, gpu string) *Cluster {
	t.Helper()
	c, err := New("c", layerOf(t, "gpu: {"+gpu+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAProfileIsValidatedAtLoad(t *testing.T) {
	profile := func(values string) string { return "profiles: {p: {default: a, values: {" + values + "}}}" }
	operator := func(overrides string) string {
		return "{componentRefs: [{name: gpu-operator, overrides: " + overrides + "}]}"
	}
	const version = "{name: K8s.server.version, value: '>= 1.34'}"
	for gpu, want := range map[string]string{
		"profiles: {'p q': {default: a, values: {a: {}}}}":                                             `and is "p q"`,
		"profiles: {aks: {default: a, values: {a: {}}}}":                                               "is built in",
		profile("a: {}, a=b: {}"):                                                                      `and is "a=b"`,
		profile("a: {}, A: {}"):                                                                        "differ only in case",
		profile("b: {}"):                                                                               "must be one of its values",
		profile("a: {advertiser: External}"):                                                           "invalid advertiser",
		profile("a: {pools: {}}"):                                                                      "unknown key",
		profile("a: {componentRefs: [{name: nfd}]}"):                                                   "a component must be one of",
		profile("a: {componentRefs: [{name: gpu-operator}, {name: gpu-operator}]}"):                    "component gpu-operator is repeated",
		profile("a: {constraints: [" + version + ", " + version + "]}"):                                "K8s.server.version is repeated",
		profile("a: {constraints: [{name: K8s.server.version}]}"):                                      "K8s.server.version",
		profile("a: " + operator("{enabled: true}")):                                                   "cannot override enabled",
		profile("a: " + operator("{driver.enabled: true}")):                                            "neither empty nor dotted",
		profile("a: " + operator("{driver: {'': true}}")):                                              "neither empty nor dotted",
		profile("a: " + operator("{driver: {rdma: {}}}")):                                              "rdma is an empty map",
		profile("a: " + operator("[x]")):                                                               "must be a map",
		profile("a: " + operator("{x: 1}") + ", b: " + operator("{x: 2, z: 3}")):                       "a does not set gpu-operator:z",
		profile("a: "+"{constraints: ["+version+"]}") + ", profile: p, constraints: [" + version + "]": "belongs to the profile p=a",
		"profile: 'aks = azure-managed'":                                                               `no profile "aks "`,
		"profile: aks=azure-managed=x":                                                                 `no value "azure-managed=x"`,
		"profile: aks=":                                                                                `no value ""`,

		// Scalars, lists and nulls are all leaves, and a value need not name the same components as the others.
		profile("a: " + operator("{x: [{k.l: {}}]}") + ", b: " + operator("{x: null}")): "",
		profile("a: {componentRefs: [{name: gpu-operator}]}, b: {}"):                    "",
	} {
		problems := clusterOf(t, gpu).Problems
		if want == "" && len(problems) > 0 || want != "" && (len(problems) != 1 || !strings.Contains(problems[0].Message, want)) {
			t.Errorf("%s\ngot %v, want %q", gpu, problems, want)
		}
	}
}

func TestTheBuiltInProfilesAreValidAndDefaultToTheirFirstValue(t *testing.T) {
	for _, f := range builtIn().Fields() {
		if c := clusterOf(t, fmt.Sprintf("profiles: {copy: %s}", must(f.Value.MarshalJSON()))); len(c.Problems) > 0 {
			t.Errorf("%s: %v", f.Key, c.Problems)
		}
		if got, want := clusterOf(t, "profile: "+f.Key).Profile.Selection, f.Key+"="+f.Value.Get("values").Keys()[0]; got != want {
			t.Errorf("selected %s, want %s", got, want)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestTheClosureFollowsTheDescriptorAndTheFleetsComponents(t *testing.T) {
	const (
		pair    = "gpu-operator: {}, nvidia-dra-driver-gpu: {}"
		ocpPair = "gpu-operator-ocp: {}, nvidia-dra-driver-gpu-ocp: {}"
	)
	// The identities are those that NVIDIA AI Cluster Runtime records.
	for _, c := range []struct{ profile, components, identity string }{
		{"aks=azure-managed", pair, "e3b0c442"},
		{"aks=operator-managed", pair, "e3b0c442"},
		{"gke=gke-default", pair, "0a274af1"},
		{"gke=bundle-installer", pair, "0a274af1"},
		{"gke=bundle-installer", ocpPair, "ca13f4d5"},
		{"parent", pair, "0a274af1"},
	} {
		cluster := clusterOf(t, "profile: "+c.profile+", components: {"+c.components+"}, "+
			"profiles: {parent: {default: a, values: {a: {componentRefs: [{name: gpu-operator, overrides: {devicePlugin: null}}]}}}}")
		if got := allocpolicy.IdentityFor(cluster.Closure()); !strings.HasPrefix(got, c.identity) {
			t.Errorf("%s with %s: the closure %v has the identity %s, want %s", c.profile, c.components, cluster.Closure(), got, c.identity)
		}
	}
}

func TestAProfileThatNamesBothVariantsAppliesToTheOneInUse(t *testing.T) {
	for _, component := range []string{"gpu-operator", "gpu-operator-ocp"} {
		c := clusterOf(t, "profile: p, components: {"+component+": {}}, profiles: {p: {default: a, values: {a: {componentRefs: ["+
			"{name: gpu-operator, overrides: {x: gpu-operator}}, {name: gpu-operator-ocp, overrides: {x: gpu-operator-ocp}}]}}}}")
		if got := c.Profile.overrides(allocpolicy.ComponentGPUOperator).Get("x").Text(); got != component {
			t.Errorf("%s got the overrides of %s", component, got)
		}
	}
}

func TestSetIsWrittenAsForHelm(t *testing.T) {
	base := []*values.Value{layerOf(t, "gpu: {l: [{a: 1}, 2], s: x}")}
	for argument, want := range map[string]string{
		`gpu.s=a\,b,gpu.t=c=d,`:      `{"l":[{"a":1},2],"s":"a,b","t":"c=d"}`,
		`gpu.l={a,b\,c},gpu.s=true`:  `{"l":["a","b,c"],"s":true}`,
		`gpu.l[0].b=7,gpu.l[1]=007`:  `{"l":[{"a":1,"b":7},"007"],"s":"x"}`,
		`gpu.l=null,gpu.a\.b/c=`:     `{"s":"x","a.b/c":""}`,
		`gpu.s`:                      `"gpu.s" has no value`,
		`gpu.s=a,b`:                  `"b" has no value`,
		`gpu.l={a,b`:                 "must end with }",
		`gpu..s=1`:                   "is not a path",
		`gpu.l[99999999999999999]=1`: "is not a path",
		`gpu.l=1,,gpu.s=2`:           `{"l":1,"s":2}`,
	} {
		layers, err := withSets(base, []string{argument})
		if got := fmt.Sprint(cascade(layers).Get("gpu"), err); !strings.Contains(got, want) {
			t.Errorf("--set %s gives %s, want %s", argument, got, want)
		}
	}
}

func TestAHostDeclaresOnlyPlainWords(t *testing.T) {
	for _, host := range []string{
		"kernel: '{{ 7*7 }}'", "pageSize: 64K", "cdiSpec: /etc/../x", "cdiSpec: nvidia.yaml", "driver: {source: rpm}",
		"driver: {packages: {--purge: '1'}}", "driver: {packages: {nvidia-driver: '550.*'}}",
	} {
		if problems := clusterOf(t, "hosts: {h: {"+host+"}}").Problems; len(problems) != 1 {
			t.Errorf("%s: got %v, want one problem", host, problems)
		}
	}
}
