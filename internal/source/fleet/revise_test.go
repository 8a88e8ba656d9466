package fleet_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/edit"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestReviseChangesOneClusterOnly(t *testing.T) {
	const pools = "gpu:\n  pools:\n    p: {nodes: [n1, n2]}\n    q: {nodes: [n3]}\n"
	changes := []edit.Change{
		{Keys: []string{"gpu", "pools", "p", "nodes"}, Value: values.MustParse("[n1]")},
		{Keys: []string{"gpu", "pools", "q"}},
	}
	for _, c := range []struct {
		name       string
		files      map[string]string
		sets       []string
		path, want string
	}{{
		name:  "a layer of its own is edited where it is",
		files: map[string]string{"values.yaml": pools},
		path:  "values.yaml", want: "gpu:\n  pools:\n    p: {nodes: [n1]}\n",
	}, {
		name:  "a layer that another cluster reads is overridden",
		files: map[string]string{"values.yaml": pools, "fleet/b.yaml": ""},
		path:  "values/clusters/a.yaml", want: "gpu:\n  pools:\n    p:\n      nodes: [n1]\n    q: null\n",
	}, {
		name:  "a pool that a weaker layer also has needs a null",
		files: map[string]string{"values.yaml": "gpu: {pools: {q: {gpus: 1}}}", "values/clusters/a.yaml": pools},
		path:  "values/clusters/a.yaml", want: "gpu:\n  pools:\n    p: {nodes: [n1]}\n    q: null\n",
	}, {
		name:  "an anchor that something else uses is not changed",
		files: map[string]string{"values/clusters/a.yaml": "gpu: {pools: {p: {nodes: &all [n1, n2]}}}\nwatched: *all\n"},
		path:  "values/clusters/a.yaml", want: "gpu: {pools: {p: {nodes: &all [n1, n2]}}}\nwatched: *all\n\n---\ngpu:\n  pools:\n    p:\n      nodes: [n1]\n",
	}, {
		name:  "a --set that overrides the change is refused",
		files: map[string]string{"values.yaml": pools}, sets: []string{"gpu.pools.p.nodes={n1,n2}"},
	}, {
		name:  "a cluster's file that another cluster lists is refused",
		files: map[string]string{"values/clusters/a.yaml": pools, "fleet/b.yaml": "valueFiles: [clusters/a.yaml]"},
	}} {
		t.Run(c.name, func(t *testing.T) {
			files := fstest.MapFS{"fleet/a.yaml": {Data: []byte("valueFiles: []")}}
			for name, text := range c.files {
				files[name] = &fstest.MapFile{Data: []byte(text)}
			}
			dir := t.TempDir()
			if err := os.CopyFS(dir, files); err != nil {
				t.Fatal(err)
			}
			repo, err := fleet.Open(dir)
			if err != nil {
				t.Fatal(err)
			}
			cluster, err := repo.Cluster("a", c.sets...)
			if err != nil {
				t.Fatal(err)
			}
			got, err := repo.Revise(cluster, c.sets, changes...)
			switch {
			case (err != nil) != (c.path == ""):
				t.Errorf("got %+v and the error %v", got, err)
			case err == nil && (filepath.ToSlash(got.Path) != c.path || string(got.After) != c.want):
				t.Errorf("%s becomes\n%s\nwant %s as\n%s", got.Path, got.After, c.path, c.want)
			}
		})
	}
}
