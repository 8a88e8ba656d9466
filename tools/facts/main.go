// Command facts rewrites the tables in internal/upstream/nvidia/data from NVIDIA's own files.
//
//	go run ./tools/facts CHARTS OPERATOR
//
// CHARTS is a folder with the archive of every known release, as helm pull names them. OPERATOR
// is a Git clone of the GPU Operator with its tags, since the chart lacks the built-in MIG configs.
package main

import (
	"bytes"
	"cmp"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A fact is true of some releases. Its value is JSON, or empty.
type fact struct {
	kind        nvidia.FactKind
	name, value string
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: facts CHARTS OPERATOR")
	}
	for _, chart := range []site.Chart{site.OperatorChart, site.DRAChart, site.PluginChart} {
		if err := writeTable(chart, os.Args[1], os.Args[2]); err != nil {
			log.Fatal(err)
		}
	}
}

func writeTable(chart site.Chart, charts, operator string) error {
	var versions []string
	var facts [][]fact
	for _, r := range nvidia.Releases(chart) {
		found, err := chartFacts(filepath.Join(charts, r.ChartName+"-"+r.Version+".tgz"))
		if err != nil {
			return err
		}
		if chart == site.OperatorChart {
			configs, err := migFacts(operator, r.Version)
			if err != nil {
				return err
			}
			found = append(found, configs...)
		}
		versions = append(versions, r.Version)
		facts = append(facts, found)
	}
	return os.WriteFile(filepath.Join("internal", "upstream", "nvidia", "data", string(chart)+".tsv"), table(chart, versions, facts), 0o644)
}

// table returns a line for each fact and each unbroken run of versions of which it is true.
func table(chart site.Chart, versions []string, facts [][]fact) []byte {
	trueOf := map[fact][]bool{}
	for i := range versions {
		for _, f := range facts[i] {
			if trueOf[f] == nil {
				trueOf[f] = make([]bool, len(versions))
			}
			trueOf[f][i] = true
		}
	}
	order := func(a, b fact) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name), slices.Index(trueOf[a], true)-slices.Index(trueOf[b], true))
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "# Facts about NVIDIA's chart %s, written by tools/facts.\n", chart)
	for _, f := range slices.SortedFunc(maps.Keys(trueOf), order) {
		for first, holds := range trueOf[f] {
			if !holds || first > 0 && trueOf[f][first-1] {
				continue
			}
			last := ""
			if run := slices.Index(trueOf[f][first:], false); run > 0 {
				last = versions[first+run-1]
			}
			line := strings.Join([]string{string(f.kind), f.name, versions[first], last, f.value}, "\t")
			fmt.Fprintln(&out, strings.TrimRight(line, "\t"))
		}
	}
	return out.Bytes()
}
