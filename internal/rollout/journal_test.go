package rollout

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

func journalled(text string) *corev1.Node {
	var n corev1.Node
	n.Annotations = map[string]string{site.AnnotationJournal: text}
	return &n
}

// Nodes keep this text from one release of gpufleet to the next.
const journalOfVersion1 = `{"version":1,"cordon":"ours",` +
	`"before":{"advertiser":"device-plugin","labels":{"nvidia.com/mig.config":"all-disabled"},` +
	`"guards":{"karpenter.sh/do-not-disrupt":"false"},"devices":{"plugin":{"nvidia.com/gpu":2},"dra":{}}},` +
	`"reshaped":true,"rediscover":true,"recut":true,"manager":"1234","restarted":true,` +
	`"failure":{"step":"verify","reason":"why","retrying":true}}`

const journalOfVersion2 = `{"version":2,"cordon":"ours",` +
	`"before":{"advertiser":"dra","labels":{},"guards":{},"devices":{"plugin":{},"dra":{"":2}}},` +
	`"reshaped":true,"undrained":true,"turn":"open","template":"nvidia-driver-daemonset/2"}`

func TestAJournalIsWrittenAsItWasRead(t *testing.T) {
	for _, text := range []string{journalOfVersion1, journalOfVersion2} {
		j, err := ReadJournal(journalled(text))
		if err != nil {
			t.Fatal(err)
		}
		var n corev1.Node
		j.writeTo(&n)
		if n.Annotations[site.AnnotationJournal] != text {
			t.Errorf("it was written as %s", n.Annotations[site.AnnotationJournal])
		}
	}
}

func TestAJournalThatCannotBeReadIsRefusedAndNeverWritten(t *testing.T) {
	edited := func(old, replacement string) string { return strings.Replace(journalOfVersion1, old, replacement, 1) }
	for text, want := range map[string]string{
		"":                                "corrupt",
		"null":                            "no version",
		journalOfVersion1 + "}":           "corrupt",
		`{"version":1,"cordon":"ours"}`:   "how the node was",
		edited(`"ours"`, `"mine"`):        "whose cordon",
		edited(`"recut"`, `"other"`):      `unknown field "other"`,
		`{"version":4,"cordon":{"by":1}}`: "has version 4",
		strings.Replace(journalOfVersion2, "open", "ajar", 1): "the driver's turn",
	} {
		o := Observed{Node: journalled(text)}
		if a := Next(o, Target{Drain: true}, Options{}); a.Verb != Refuse || !strings.Contains(a.Reason, want) {
			t.Errorf("%q gives %+v, want a refusal with %q", text, a, want)
		}
		if _, due := Abandon(o, Target{}, Failure{}); due {
			t.Errorf("%q would be overwritten with a failure", text)
		}
	}
}
