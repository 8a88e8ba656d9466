package values

import (
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// awkward has a field for each rule of encoding/json that Kubernetes' types do not use.
type awkward struct {
	Untagged string
	Skipped  string `json:"-"`
	Bytes    []byte
	Float    float64
	Small    int8
	Unsigned uint
	Raw      json.RawMessage
	Address  *netip.Addr
	Number   *json.Number
	ByNumber map[int]string
	Pair     *[2]int
	Self     *awkward
	Quoted   *struct {
		N int `json:"n,string"`
	}
	Hiding *struct {
		metav1.TypeMeta
		Kind int `json:"kind"`
	}
	Optional *struct{ *metav1.TypeMeta }
}

// damaged returns v with a few keys and values replaced, and others left out.
func damaged(r *rand.Rand, v *Value, oneIn int) *Value {
	if r.IntN(oneIn) == 0 {
		return []*Value{randomValue(r, 1), NewString(v.pos, "\xff"), NewInt(v.pos, 1<<r.IntN(40))}[r.IntN(3)]
	}
	changed := &Value{kind: v.kind, text: v.text}
	for _, item := range v.items {
		changed.items = append(changed.items, damaged(r, item, oneIn))
	}
	for _, f := range v.fields {
		if r.IntN(oneIn) == 0 {
			f.Key = []string{strings.ToUpper(f.Key), "Skipped", "\xff"}[r.IntN(3)]
		}
		if r.IntN(3) > 0 && changed.Get(f.Key) == nil {
			changed.fields = append(changed.fields, F(f.Key, damaged(r, f.Value, oneIn)))
		}
	}
	return changed
}

func TestIntoDecodesWhatEncodingJSONDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	filler := randfill.NewWithSeed(1).NilChance(0.5).NumElements(0, 2).MaxDepth(9).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewMilliQuantity(c.Int63n(1e6), resource.DecimalSI)
		},
		func(*metav1.FieldsV1, randfill.Continue) {},
		func(*runtime.RawExtension, randfill.Continue) {},
		func(m *json.RawMessage, _ randfill.Continue) { *m = json.RawMessage(`{"a":[1]}`) },
		func(n *json.Number, _ randfill.Continue) { *n = "1" },
	)
	for _, of := range []reflect.Type{reflect.TypeFor[corev1.Node](), reflect.TypeFor[corev1.Pod](), reflect.TypeFor[resourcev1.ResourceSlice](), reflect.TypeFor[awkward]()} {
		const rounds = 600
		assigned := 0
		for range rounds {
			object := reflect.New(of).Interface()
			filler.Fill(object)
			v, err := From(diag.Pos{}, object)
			if err != nil {
				t.Fatal(err)
			}
			if v = damaged(r, v, 5<<r.IntN(8)); of == reflect.TypeFor[awkward]() && len(v.fields) > 0 {
				v = NewMap(v.pos, v.fields[r.IntN(len(v.fields))])
			}
			got, want := reflect.New(of), reflect.New(of)
			if assign(v, got.Interface()) {
				assigned++
				err = v.unmarshal(want.Interface())
			}
			if err != nil || !reflect.DeepEqual(got.Interface(), want.Interface()) {
				t.Fatalf("%s of %s:\n got %+v\nwant %+v, %v", of, v.appendJSON(nil), got, want, err)
			}
		}
		if assigned < rounds/4 || assigned == rounds {
			t.Errorf("%s: %d of %d were decoded directly", of, assigned, rounds)
		}
	}
}

func TestIntoLaysOverWhatTheTargetHolds(t *testing.T) {
	got := map[string]int{"a": 1}
	if err := Nest([]string{"b"}, NewInt(diag.Pos{}, 2)).Into(&got); err != nil || got["a"] != 1 || got["b"] != 2 {
		t.Errorf("got %v, %v", got, err)
	}
}
