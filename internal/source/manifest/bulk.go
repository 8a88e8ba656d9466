package manifest

import (
	"bytes"
	"errors"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// IsBulk reports whether the kind is one that a large dump has thousands of: Node, Pod or ResourceSlice.
func IsBulk(apiVersion, kind string) bool {
	if kind == site.KindResourceSlice {
		return apiVersion == resourcev1.SchemeGroupVersion.String()
	}
	return apiVersion == "v1" && (kind == site.KindNode || kind == site.KindPod)
}

// A BulkItem is an item of a JSON dump that was decoded without building a values
// tree, which would take several times as much memory as the text.
type BulkItem struct {
	kind   string
	pos    diag.Pos
	node   *site.Node
	object runtime.Object
}

// DecodeBulk decodes a list item without a tree. It returns nil if the caller must use AddItem instead:
// the kind is not one that IsBulk accepts, or the item has a problem, whose line only a tree can give.
func DecodeBulk(doc input.Document) *BulkItem {
	if !doc.JSON || !doc.Item || input.CheckEntries(doc.Pos(), doc.Data) != nil {
		return nil
	}
	item := &BulkItem{kind: bulkKind(doc.Data), pos: doc.Pos()}
	var err error
	switch item.kind {
	case "":
		return nil
	case site.KindNode:
		item.node, err = unmarshalNode(doc)
	default:
		item.object = kinds[item.kind].typed()
		err = json.Unmarshal(doc.Data, item.object, bulkOptions)
		item.object.(metav1.Object).SetManagedFields(nil)
	}
	if err != nil {
		return nil
	}
	return item
}

// AddBulk is like AddItem, for an item that DecodeBulk returned.
func (in *Input) AddBulk(item *BulkItem) {
	in.listed++
	o := &in.items
	if item.node != nil {
		o.noteKind(item.kind, true)
		o.nodes = append(o.nodes, item.node)
		return
	}
	meta := item.object.(metav1.Object)
	o.noteKind(item.kind, item.kind == site.KindResourceSlice || meta.GetUID() != "" || meta.GetResourceVersion() != "")
	o.addTyped(item.object, values.NewMap(item.pos))
}

// bulkKind reads the first two keys, where Kubernetes writes apiVersion and kind.
func bulkKind(data []byte) string {
	const tokens = 5 // A brace, and two keys with their values.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	var texts [tokens]string
	for i := range texts {
		token, err := decoder.ReadToken()
		if err != nil {
			return ""
		}
		texts[i] = token.String()
	}
	head := map[string]string{texts[1]: texts[2], texts[3]: texts[4]}
	if texts[0] != "{" || !IsBulk(head["apiVersion"], head["kind"]) {
		return ""
	}
	return head["kind"]
}

var bulkOptions = json.JoinOptions(values.Matching, json.WithUnmarshalers(json.UnmarshalFunc(unmarshalQuantity)))

func unmarshalQuantity(text []byte, q *resource.Quantity) error {
	if err := checkQuantitySize(string(bytes.Trim(text, `"`))); err != nil {
		return err
	}
	return q.UnmarshalJSON(text)
}

// nodeStatus is the part of a Node's status that gpufleet reads. The rest is mostly the list of images.
type nodeStatus struct {
	Allocatable corev1.ResourceList    `json:"allocatable"`
	Capacity    corev1.ResourceList    `json:"capacity"`
	Conditions  []corev1.NodeCondition `json:"conditions"`
	NodeInfo    corev1.NodeSystemInfo  `json:"nodeInfo"`
}

func (s nodeStatus) full() corev1.NodeStatus {
	return corev1.NodeStatus{Allocatable: s.Allocatable, Capacity: s.Capacity, Conditions: s.Conditions, NodeInfo: s.NodeInfo}
}

var errNoName = errors.New("a Node has no metadata.name")

func unmarshalNode(doc input.Document) (*site.Node, error) {
	var read struct {
		Metadata struct {
			Name            string      `json:"name,case:strict"`
			UID             types.UID   `json:"uid,case:strict"`
			ResourceVersion string      `json:"resourceVersion,case:strict"`
			Labels          locatedText `json:"labels,case:strict"`
			Annotations     locatedText `json:"annotations,case:strict"`
		} `json:"metadata,case:strict"`
		Spec   corev1.NodeSpec `json:"spec,case:strict"`
		Status nodeStatus      `json:"status,case:strict"`
	}
	if err := json.Unmarshal(doc.Data, &read, bulkOptions); err != nil {
		return nil, err
	}
	meta := read.Metadata
	if meta.Name == "" {
		return nil, errNoName
	}
	node := &corev1.Node{Spec: read.Spec, Status: read.Status.full(), ObjectMeta: metav1.ObjectMeta{
		Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion,
		Labels: meta.Labels.entries(), Annotations: meta.Annotations.entries(),
	}}
	return site.NewNode(node, doc.Pos(), func(label string) diag.Pos {
		return values.Locator(doc.Pos(), doc.Data)(meta.Labels.offset(label))
	}), nil
}

// A locatedText is a JSON object of strings, with the offset of each value.
type locatedText []locatedEntry

type locatedEntry struct {
	key, value string
	offset     int
}

// textPool has string caches, about one per core, so that nodes share the strings that they have in common.
var textPool = sync.Pool{New: func() any { return texts{} }}

var errNotText = errors.New("expected an object of strings")

func (l *locatedText) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return errNotText
	}
	shared := textPool.Get().(texts)
	defer textPool.Put(shared)
	for decoder.PeekKind() != '}' {
		key, _, err := readShared(decoder, shared)
		if err != nil {
			return err
		}
		value, offset, err := readShared(decoder, shared)
		if err != nil {
			return err
		}
		*l = append(*l, locatedEntry{key, value, offset})
	}
	_, err := decoder.ReadToken()
	return err
}

func readShared(decoder *jsontext.Decoder, shared texts) (text string, offset int, err error) {
	quoted, err := decoder.ReadValue()
	if err != nil {
		return "", 0, err
	}
	offset = int(decoder.InputOffset()) - len(quoted)
	text, known := shared[string(quoted)]
	if !known {
		unquoted, err := jsontext.AppendUnquote(nil, quoted)
		if err != nil {
			return "", 0, err
		}
		text = string(unquoted)
		shared[string(quoted)] = text
	}
	return text, offset, nil
}

func (l locatedText) entries() map[string]string {
	m := make(map[string]string, len(l))
	for _, e := range l {
		m[e.key] = e.value
	}
	return m
}

func (l locatedText) offset(key string) int {
	for _, e := range l {
		if e.key == key {
			return e.offset
		}
	}
	return 0
}
