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

// A Snapshot is the record of a cluster, of some hosts, or of both. It has no timestamp, so
// that the same cluster gives the same bytes.
type Snapshot struct {
	Measurements Measurements
	// Kinds are the kinds that were listed completely: an object of such a kind that is not in
	// Objects does not exist. Unknown are the other kinds that gpufleet reads from a cluster.
	Kinds, Unknown []string
	Objects        []runtime.Object
}

// envelope is the snapshot document without its objects and its digest.
type envelope struct {
	APIVersion string `json:"apiVersion"`
	// EndsWith comes before Kind, so that any truncated file that is recognised as a snapshot has it.
	EndsWith     string       `json:"endsWith"`
	Kind         string       `json:"kind"`
	Measurements Measurements `json:"measurements"`
	Kinds        []string     `json:"kinds"`
	Unknown      []string     `json:"unknown,omitempty"`
}

// YAML returns the snapshot as a YAML document.
func (s *Snapshot) YAML() ([]byte, error) {
	head, items, digest, err := s.encode(func(object *values.Value) []byte {
		return openEnded(values.NewList(diag.Pos{}, object))
	})
	if err != nil {
		return nil, err
	}
	text := openEnded(head)
	if len(items) > 0 {
		text = append(text, keyObjects+":\n"...)
	}
	return slices.Concat(text, bytes.Join(items, nil), []byte(keyDigest+": "+digest+"\n")), nil
}

// JSON returns the snapshot as JSON, with one object on each line. It is much faster than YAML to write and to read.
func (s *Snapshot) JSON() ([]byte, error) {
	head, items, digest, err := s.encode(func(object *values.Value) []byte {
		text, _ := object.MarshalJSON() // A tree always encodes.
		return text
	})
	if err != nil {
		return nil, err
	}
	text, _ := head.MarshalJSON()
	text = fmt.Appendf(bytes.TrimSuffix(text, []byte("}")), ",%q:[\n", keyObjects)
	return slices.Concat(text, bytes.Join(items, []byte(",\n")), fmt.Appendf(nil, "\n],%q:%q}\n", keyDigest, digest)), nil
}

// encode writes the objects one at a time, since the tree of a large cluster would be many times the size of its text.
func (s *Snapshot) encode(write func(object *values.Value) []byte) (head *values.Value, items [][]byte, digest string, err error) {
	head, err = values.From(diag.Pos{}, envelope{
		APIVersion: APIVersion, EndsWith: keyDigest, Kind: Kind,
		Measurements: append(Measurements{}, s.Measurements...), Kinds: append([]string{}, s.Kinds...), Unknown: s.Unknown,
	})
	if err != nil {
		return nil, nil, "", err
	}
	items = make([][]byte, len(s.Objects))
	sums := make([]sum, len(s.Objects))
	var group errgroup.Group
	group.SetLimit(goruntime.GOMAXPROCS(0))
	for i, object := range s.Objects {
		group.Go(func() error {
			tree, err := values.From(diag.Pos{}, object)
			if err != nil {
				return err
			}
			sums[i] = sumOf(tree)
			items[i] = write(tree)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, "", err
	}
	return head, items, digestOf(head, sums), nil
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

// A ConfigMap names the ConfigMap in which a snapshot is stored in a cluster.
type ConfigMap struct{ Namespace, Name string }

func (c ConfigMap) String() string { return configMapScheme + c.Namespace + "/" + c.Name }

// InConfigMap reports whether a path begins with cm://, and so refers to a ConfigMap.
func InConfigMap(path string) bool { return strings.HasPrefix(path, configMapScheme) }

// ParseConfigMap reads cm://namespace/name.
func ParseConfigMap(path string) (ConfigMap, error) {
	namespace, name, _ := strings.Cut(strings.TrimPrefix(path, configMapScheme), "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return ConfigMap{}, fmt.Errorf("%q is not the name of a ConfigMap; write it as cm://namespace/name", path)
	}
	return ConfigMap{namespace, name}, nil
}
