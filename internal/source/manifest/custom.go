package manifest

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
	"gpufleet.dev/gpufleet/internal/upstream/workload"
)

// CustomKinds are the kinds of autoscalers, queues and runtimes that are read.
var CustomKinds = slices.Concat(autoscaler.Kinds, queue.Kinds, workload.Kinds)

// CustomKind returns the one of CustomKinds with that group and kind, or nil.
func CustomKind(group, kind string) *site.CustomKind {
	for _, k := range CustomKinds {
		if k.Kind == kind && k.Group == group {
			return k
		}
	}
	return nil
}

// misspeltKind returns the one of CustomKinds that differs from a kind of its group only in case or in punctuation around it, or "".
func misspeltKind(group, kind string) string {
	letters := strings.TrimFunc(kind, unicode.IsPunct)
	for _, k := range CustomKinds {
		if k.Group == group && strings.EqualFold(k.Kind, letters) {
			return k.Kind
		}
	}
	return ""
}

func (o *objects) addCustom(kind *site.CustomKind, doc *values.Value, live bool) {
	o.noteKind(kind.Name(), CameFromServer(doc))
	o.custom = append(o.custom, site.CustomObject{Kind: kind, Tree: doc, Live: live})
}

// addKueueConfig adds Kueue's Configuration, if a ConfigMap has it.
func (o *objects) addKueueConfig(configMap *values.Value, live bool) {
	if config := queue.ConfigIn(configMap.Get("data", queue.ConfigMapKey)); config != nil {
		o.custom = append(o.custom, site.CustomObject{Kind: queue.ConfigKind, Tree: config, Live: live})
	}
}

// customObjects returns the objects of those kinds. A proposed one replaces the dump's of the same name.
func customObjects(kinds []*site.CustomKind, dump, proposed *objects) []site.CustomObject {
	wanted := slices.DeleteFunc(slices.Concat(dump.custom, proposed.custom), func(o site.CustomObject) bool { return !slices.Contains(kinds, o.Kind) })
	wanted = lastOfEach(wanted, customIdentity)
	slices.SortStableFunc(wanted, func(a, b site.CustomObject) int {
		return cmp.Or(cmp.Compare(a.Kind.Name(), b.Kind.Name()), cmp.Compare(a.Namespace(), b.Namespace()), cmp.Compare(a.Name(), b.Name()))
	})
	return wanted
}

func customIdentity(o site.CustomObject) identity {
	return identity{o.Kind.Name(), o.Namespace(), o.Name()}
}

// addScalingAndQueues needs a Site that is otherwise whole.
func (in *Input) addScalingAndQueues(s *site.Site, proposed *objects) {
	s.Scaling = autoscaler.Read(customObjects(autoscaler.Kinds, &in.dump, proposed), in.Measurements, s)
	s.Queues = queue.Read(slices.Concat(in.dump.custom, proposed.custom), s)
}

// HasQueues reports whether a file that the user named has an object of a queueing system.
func (in *Input) HasQueues() bool {
	return slices.ContainsFunc(in.proposed.custom, func(o site.CustomObject) bool {
		return !o.FromDirectory && o.Kind != queue.ConfigKind && slices.Contains(queue.Kinds, o.Kind)
	})
}
