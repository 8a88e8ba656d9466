package snapshot

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func parse(t *testing.T, s string) (m Measurements) {
	t.Helper()
	if err := json.Unmarshal([]byte(s), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestMeasurementsKeepTheirSpelling(t *testing.T) {
	const stored = `[{"type":"OS","subtypes":[{"subtype":"release","data":{"a":24.10,"b":"24.10","c":true,"d":9007199254740993},` +
		`"context":{"by":"hand"},"items":[{"context":{"k":"\"v\""},"data":{"n":1}}]}]}]`
	if got, err := json.Marshal(parse(t, stored)); string(got) != stored || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAMeasurementIsAScalar(t *testing.T) {
	var d Data
	if err := json.Unmarshal([]byte(`{"a": null, "b": ""}`), &d); err != nil || !cmp.Equal(d, Data{"b": {}}) {
		t.Errorf("got %v, %v", d, err)
	}
	if err := json.Unmarshal([]byte(`{"a": [1]}`), &d); err == nil || !strings.Contains(err.Error(), `"a"`) {
		t.Errorf("got %v", err)
	}
}

func TestWithReplacesWholeSubtypes(t *testing.T) {
	const before = `[{"type":"K8s","subtypes":[{"subtype":"server","data":{"version":"1","platform":"x"}},{"subtype":"node"}]}]`
	m := parse(t, before)
	got := m.With(Server("2")).With(parse(t, `[
		{"type":"OS","subtypes":[{"subtype":"kmod"}]},
		{"type":"K8s","subtypes":[{"subtype":"image"},{"subtype":"image","data":{"repeated":1}}]},
		{"type":"K8s","subtypes":[{"subtype":"repeated"}]}]`))
	want := parse(t, `[
		{"type":"K8s","subtypes":[{"subtype":"server","data":{"version":"2"}},{"subtype":"node"},{"subtype":"image"}]},
		{"type":"OS","subtypes":[{"subtype":"kmod"}]}]`)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(parse(t, before), m); diff != "" {
		t.Errorf("With changed its receiver:\n%s", diff)
	}
}

func TestCheckVersion(t *testing.T) {
	for _, v := range []string{"gpufleet.dev/v1alpha1", "aicr.run/v1", "aicr.run/v1alpha2", "aicr.nvidia.com/v1alpha1"} {
		if err := CheckVersion(v); err != nil {
			t.Error(err)
		}
	}
	for v, foreign := range map[string]bool{"": false, "gpufleet.dev/v2": false, "aicr.run/v2": false, "longhorn.io/v1beta2": true, "v1": true} {
		if err := CheckVersion(v); err == nil || !strings.Contains(err.Error(), v) || errors.Is(err, ErrForeign) != foreign {
			t.Errorf("CheckVersion(%q) = %v", v, err)
		}
	}
}
