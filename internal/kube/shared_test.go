package kube

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestSharedLabelsAreTheLabelsAndNoOthers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var table LabelTable
	var all []map[string]string
	var shared []SharedLabels
	for range 200 {
		labels := map[string]string{}
		for _, key := range []string{"a", "b", "c"} {
			if random.IntN(4) > 0 {
				labels[key] = []string{"", "x", "y"}[random.IntN(3)]
			}
		}
		all = append(all, labels)
		shared = append(shared, table.Share(maps.Clone(labels)))
	}
	for i, s := range shared {
		if !maps.Equal(s.Map(), all[i]) {
			t.Fatalf("%v became %v", all[i], s.Map())
		}
		for _, other := range all {
			if s.Equal(other) != maps.Equal(all[i], other) {
				t.Fatalf("Equal is %v for %v and %v", s.Equal(other), all[i], other)
			}
		}
	}
	if len(table.byKeys) > 7 {
		t.Errorf("three keys make %d maps", len(table.byKeys))
	}
}
