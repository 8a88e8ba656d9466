package values_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestDecodeReportsEveryProblemAndKeepsTheRest(t *testing.T) {
	type pool struct {
		values.Source
		GPUs    int      `json:"count"`
		Version string   `json:"version"`
		Nodes   []string `json:"nodes"`
		Rename  *bool    `json:"rename"`
	}
	var got struct {
		Pools map[string]pool `json:"pools"`
	}
	problems := values.Decode(parse(t, `pools:
  a: {count: two, version: 1.10, nodes: [no, ~], coun: 1}
  b: {count: 2, rename: off}
  c: [1]
`), "gpu", &got)

	var said []string
	for _, p := range problems {
		said = append(said, fmt.Sprint(p.Pos, " ", p.Message, p.Valid))
	}
	if diff := cmp.Diff([]string{
		"f.yaml:2:14 gpu.pools.a.count must be a whole number, and is two[]",
		"f.yaml:2:46 gpu.pools.a.nodes[1] is empty[]",
		"f.yaml:2:50 unknown key gpu.pools.a.coun[count version nodes rename]",
		"f.yaml:4:6 gpu.pools.c must be a map, and is [1][]",
	}, said); diff != "" {
		t.Error(diff)
	}
	a, b := got.Pools["a"], got.Pools["b"]
	if a.Version != "1.10" || a.Nodes[0] != "no" || b.GPUs != 2 || *b.Rename {
		t.Errorf("decoded %+v and %+v", a, b)
	}
	if b.Pos("count").String() != "f.yaml:3:14" || b.Pos("nodes").String() != "f.yaml:3:3" {
		t.Errorf("b.count is at %s, and the absent b.nodes at %s", b.Pos("count"), b.Pos("nodes"))
	}
}

func TestSet(t *testing.T) {
	base := parse(t, "a: {keep: 1}\nenv: [{name: A}]")
	for _, c := range []struct {
		path, text string
		asString   bool
		want       string
	}{
		{"a.on", "False", false, `{"a":{"keep":1,"on":false},"env":[{"name":"A"}]}`},
		{"a.on", "false", true, `{"a":{"keep":1,"on":"false"},"env":[{"name":"A"}]}`},
		{"a", "null", false, `{"a":null,"env":[{"name":"A"}]}`},
		{"a.keep", "007", false, `{"a":{"keep":"007"},"env":[{"name":"A"}]}`},
		{"a.keep", "{1,x}", false, `{"a":{"keep":[1,"x"]},"env":[{"name":"A"}]}`},
		{`a.nvidia\.com/x`, "1.5", false, `{"a":{"keep":1,"nvidia.com/x":"1.5"},"env":[{"name":"A"}]}`},
		{"env[2].name", "B", false, `{"a":{"keep":1},"env":[{"name":"A"},null,{"name":"B"}]}`},
		{"env[-1]", "", false, ""},
		{"env[9999999]", "", false, ""},
		{"a..b", "", false, ""},
	} {
		got, err := base.Set(top, c.path, c.text, c.asString)
		if (err != nil) != (c.want == "") || err == nil && asJSON(got) != c.want {
			t.Errorf("%s=%s: got %s (%v), want %s", c.path, c.text, got, err, c.want)
		}
	}
}
