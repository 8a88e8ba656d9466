package constraint

import (
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

const serverVersion = "K8s.server.version"

var expressions = []struct {
	value      string
	pass, fail []string
}{
	{">= 1.32.4", []string{"v1.33.5-eks-3025e55", "1.32.4-rc.1", "1.32.10+k3s1", "1.32", " 2 "}, []string{"1.32.3", "1.4.9", "latest", "", "1.33.0.1"}},
	{"<=1.34", []string{"1.34.9", "1.9"}, []string{"1.35.0"}},
	{"> 1.34", []string{"1.35"}, []string{"1.34.9"}},
	{"< v1.34", []string{"1.33.99"}, []string{"1.34.0"}},
	{"== 1.34", []string{"v1.34.0", "1.34.0-gke.5"}, []string{"1.34.9", "x"}},
	{"= 24.04", []string{"24.4", "24.04"}, []string{"24.10"}},
	{"== 8", []string{"8"}, []string{"8.0", "v8"}},
	{"!= 1.34", []string{"1.34.1", "x"}, []string{"1.34.0"}},
	{"!= a.1", []string{"A.1"}, []string{"a.1"}},
	{"24.04", []string{"24.04"}, []string{"24.4", "v24.04"}},
	{"Ubuntu 24.04 LTS", []string{"Ubuntu 24.04 LTS"}, []string{"ubuntu 24.04 lts"}},
	{"a=b", []string{"a=b"}, []string{"b"}},
	{"Install || None", []string{"Install", "None"}, []string{"Mixed"}},
	{"!= a\t!= b", []string{"c"}, []string{"a", "b"}},
	{"latest || >= 1", []string{"latest", "2"}, []string{"other"}},
	{">= 1 || latest", []string{"2"}, []string{"latest"}},
	{"<= 1.35.0", []string{"1.35.0-eks-1", "1.34.9-gke.1"}, []string{"1.35.0-gke.0"}},
	{"<= 1.35", []string{"1.35.0-gke.1"}, nil},
	{
		">= 1.34.3-gke.1318000  < 1.35.0 || >= 1.35.0-gke.2745000",
		[]string{"1.34.3-gke.1318000", "1.34.4-gke.1", "v1.35.0-gke.10000000", "1.35.1"},
		[]string{"1.34.3-gke.999", "1.34.3", "1.34.3-gke.x", "1.35.0-gke.2744999", "1.35.0"},
	},
}

func TestExpressions(t *testing.T) {
	for _, tc := range expressions {
		c := mustParse(t, serverVersion, tc.value)
		for _, observed := range tc.pass {
			if err := c.Evaluate(Measured{Measurements: snapshot.Server(observed)}); err != nil {
				t.Error(err)
			}
		}
		for _, observed := range tc.fail {
			if err := c.Evaluate(Measured{Measurements: snapshot.Server(observed)}); err == nil || !strings.Contains(err.Error(), `"`+observed+`"`) {
				t.Errorf("%q on %q: got %v, want a failure that names the observed value", tc.value, observed, err)
			}
		}
	}
}

func TestBadExpressionsFailAtLoad(t *testing.T) {
	for value, want := range map[string]string{
		"": "empty", "a ||": "empty", "|| a": "empty", "a || || b": "empty",
		">=": "nothing follows >=", ">= < 2": "nothing follows >=",
		"!x": "operators", "a !b": "operators", "=> 1": "operators", "!== 1": "operators",
		">= latest": "not a version", ">= 1.2, < 2": "not a version", "> 1.2.3.4": "not a version",
		"> 99999999999999999999": "too large",
		">= 1.34.3-gke.-1":       "GKE", "< 1.34.3-gke.": "GKE",
	} {
		if _, err := Parse(serverVersion, value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want %q", value, err, want)
		}
	}
}
