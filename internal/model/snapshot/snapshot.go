package snapshot

import (
	"bytes"
	"fmt"
	goruntime "runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Snapshot is the record of a cluster, of some hosts, or of both. It holds no
// time, so that the same cluster gives the same bytes.
type Snapshot struct {
	Measurements Measurements
	// Kinds were read whole, so that what Objects lacks of them does not exist.
	// Unknown are the other kinds that a cluster is read for.
	Kinds, Unknown []string
	Objects        []runtime.Object
}

// envelope is all of the document but its objects and its digest.
type envelope struct {
	APIVersion string `json:"apiVersion"`
	// EndsWith precedes Kind, so that no part of the file is a snapshot without it.
	EndsWith     string       `json:"endsWith"`
	Kind         string       `json:"kind"`
	Measurements Measurements `json:"measurements"`
	Kinds        []string     `json:"kinds"`
	Unknown      []string     `json:"unknown,omitempty"`
}

// YAML returns the document. Objects are encoded one at a time, since the tree
// of a large cluster would be many times the size of its text.
func (s *Snapshot) YAML() ([]byte, error) {
	head, err := values.From(diag.Pos{}, envelope{APIVersion, keyDigest, Kind, append(Measurements{}, s.Measurements...), append([]string{}, s.Kinds...), s.Unknown})
	if err != nil {
		return nil, err
	}
	text := openEnded(head)
	if len(s.Objects) > 0 {
		text = append(text, keyObjects+":\n"...)
	}
	const batch = 100
	texts := make([][]byte, (len(s.Objects)+batch-1)/batch)
	sums := make([]sum, len(s.Objects))
	var group errgroup.Group
	group.SetLimit(goruntime.GOMAXPROCS(0))
	for i := range texts {
		group.Go(func() (err error) {
			texts[i], err = listItems(s.Objects[i*batch:min((i+1)*batch, len(s.Objects))], sums[i*batch:])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	texts = append(texts, []byte(keyDigest+": "+digestOf(head, sums)+"\n"))
	return slices.Concat(slices.Insert(texts, 0, text)...), nil
}

// listItems also puts the sum of each object in sums.
func listItems(objects []runtime.Object, sums []sum) (text []byte, err error) {
	var parser values.Parser
	var summer summer
	for i, object := range objects {
		tree, err := parser.From(object)
		if err != nil {
			return nil, err
		}
		sums[i] = summer.sum(tree)
		text = append(text, openEnded(values.NewList(diag.Pos{}, tree))...)
		parser.Recycle()
	}
	return text, nil
}

// openEnded returns YAML without the marker that ends a document, so that more can follow.
func openEnded(v *values.Value) []byte {
	text := v.YAML()
	if bytes.HasSuffix(text, []byte("\n...\n")) {
		return bytes.TrimSuffix(text, []byte("...\n"))
	}
	return text
}

const configMapScheme = "cm://"

// A ConfigMap is the place of a snapshot that is kept in a cluster.
type ConfigMap struct{ Namespace, Name string }

func (c ConfigMap) String() string { return configMapScheme + c.Namespace + "/" + c.Name }

// InConfigMap reports whether a path is meant as cm://namespace/name.
func InConfigMap(path string) bool { return strings.HasPrefix(path, configMapScheme) }

// ParseConfigMap reads cm://namespace/name.
func ParseConfigMap(path string) (ConfigMap, error) {
	namespace, name, _ := strings.Cut(strings.TrimPrefix(path, configMapScheme), "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return ConfigMap{}, fmt.Errorf("%q is not the name of a ConfigMap; write it as cm://namespace/name", path)
	}
	return ConfigMap{namespace, name}, nil
}
