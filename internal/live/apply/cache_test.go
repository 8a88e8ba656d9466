package apply

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/rollout"
)

func nodeAt(version string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", ResourceVersion: version}}
}

func TestALateReplyDoesNotBringBackADeletedNode(t *testing.T) {
	m := newNodeCache(nil)
	m.Put(nodeAt("8"))
	m.Remove(nodeAt("11"))
	if m.wrote(nodeAt("10")); m.observe("n").Node != nil {
		t.Error("the cache has the node")
	}
}

func TestALateEventDoesNotUndoOurOwnWrite(t *testing.T) {
	m := newNodeCache(nil)
	m.Put(nodeAt("8"))
	m.wrote(nodeAt("10"))
	m.Put(nodeAt("9"))
	if got := m.observe("n").Node.ResourceVersion; got != "10" {
		t.Errorf("the cache has version %s", got)
	}
}

func TestAPodOfTheSameNameOnAnotherNodeReplacesTheFirst(t *testing.T) {
	m := newNodeCache([]rollout.Target{{Node: "a"}, {Node: "b"}})
	for _, node := range []string{"a", "b"} {
		m.takeDirty()
		m.Put(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trainer-0"}, Spec: corev1.PodSpec{NodeName: node}})
	}
	if a, b, dirty := m.observe("a").Pods, m.observe("b").Pods, m.takeDirty(); len(a) != 0 || len(b) != 1 || len(dirty) != 2 {
		t.Errorf("a has %d pods and b has %d, and %v changed", len(a), len(b), dirty)
	}
}

func TestLimit(t *testing.T) {
	for text, of9 := range map[string]int{"3": 3, "25%": 3, "1%": 1, "100%": 9, "0": 0, "0%": 0, "101%": 0, "-1": 0, "2.5%": 0, "": 0} {
		var l Limit
		if err := l.Set(text); (err != nil) != (of9 == 0) || l.Of(9) != of9 {
			t.Errorf("%q of 9 nodes is %d, with %v; want %d", text, l.Of(9), err, of9)
		}
	}
}
