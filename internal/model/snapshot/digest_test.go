package snapshot

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func written(t *testing.T, objects int) string {
	t.Helper()
	s := Snapshot{Measurements: Server("v1.34.0"), Kinds: []string{"ConfigMap"}}
	s.Objects = append(s.Objects, &unstructured.Unstructured{Object: map[string]any{"kind": "X", "spec": []any{1.5, 1e21, int64(7), true, nil, "1.10", "no"}}})
	for i := range objects {
		c := &corev1.ConfigMap{Data: map[string]string{"a": strings.Repeat("é line\n", 20), "b": "crlf\r\n\ufeff\t \u2028", "c": "kept\n\n"}}
		c.Name = fmt.Sprint("c", i)
		s.Objects = append(s.Objects, c)
	}
	text, err := s.YAML()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// verified reports whether the text is read as a snapshot.
func verified(text string) (isSnapshot bool, err error) {
	var v Verifier
	for doc, err := range input.Documents("cluster.yaml", strings.NewReader(text)) {
		if err != nil {
			return false, err
		}
		tree, err := values.Parse(doc)
		err = v.Check(doc, tree, err)
		if err != nil {
			return false, err
		}
		isSnapshot = isSnapshot || tree.Get("kind").Text() == Kind
	}
	return isSnapshot, nil
}

// long is enough objects that a snapshot is read item by item.
const long = 900

func TestASnapshotThatIsTruncatedAnywhereIsRefused(t *testing.T) {
	for objects, tries := range map[int]int{1: 1 << 20, long: 12} {
		text := written(t, objects)
		step := 1 + objects/30
		for end := len(text) - 2; end > 0 && tries > 0; end -= step {
			tries--
			if isSnapshot, err := verified(text[:end]); isSnapshot {
				t.Fatalf("%d objects, truncated at %d of %d: it is read, with %v", objects, end, len(text), err)
			}
		}
	}
}

func TestASnapshotSurvivesBeingSavedAgain(t *testing.T) {
	for _, objects := range []int{1, long} {
		text := written(t, objects)
		var wide bytes.Buffer
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			wide.Write([]byte{byte(unit), byte(unit >> 8)})
		}
		sortedJSON, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		for name, saved := range map[string]string{
			"as written": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "BOM": "\ufeff" + text, "UTF-16": wide.String(),
			"no last line end": strings.TrimSpace(text), "a comment": "# prod\n" + text, "JSON": string(sortedJSON), "twice": text + "---\n" + text,
		} {
			if isSnapshot, err := verified(saved); !isSnapshot {
				t.Errorf("%d objects, %s: %v", objects, name, err)
			}
		}
	}
}

func TestAnEditedSnapshotIsReadOnceItsLineIsDeleted(t *testing.T) {
	for _, objects := range []int{1, long} {
		edited := strings.Replace(written(t, objects), "name: c0", "name: d0", 1)
		const line = "endsWith: digest"
		if _, err := verified(edited); err == nil || !strings.Contains(err.Error(), line) {
			t.Errorf("got %v, want an error that names the line to delete", err)
		}
		older := strings.Replace(edited[:strings.LastIndex(edited, "digest:")], line+"\n", "", 1)
		if isSnapshot, err := verified(older); !isSnapshot {
			t.Errorf("without a digest: %v", err)
		}
		if _, err := verified(older[:len(older)-4]); err == nil || !strings.Contains(err.Error(), "middle of a line") {
			t.Errorf("without a digest, and truncated: got %v", err)
		}
	}
}
