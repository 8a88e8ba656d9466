// Package queue reads the objects of Kueue, KAI and Volcano, and says what they make of a workload.
// It follows the source of Kueue v0.19.2, KAI v0.17.0 and Volcano v1.15.1.
package queue

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Kinds are the kinds that Read takes.
var Kinds = []*site.CustomKind{
	flavorKind, clusterQueueKind, localQueueKind, cohortKind, checkKind, topologyKind, ConfigKind,
	kaiQueueKind, shardKind, volcanoQueueKind,
}

// Read returns the queues that the objects of Kinds describe, and ignores others. A manifest replaces the live object of
// its name. An object is unknown if it has a placeholder, or if its manifests differ.
func Read(objects []site.CustomObject, s *site.Site) site.Queues {
	if len(objects) == 0 {
		return site.Queues{}
	}
	r := &reader{site: s, byKind: map[*site.CustomKind][]site.CustomObject{}}
	for _, o := range objects {
		r.byKind[o.Kind] = append(r.byKind[o.Kind], o)
	}
	queues := site.Queues{Kueue: r.kueue(), KAI: r.kai(), Volcano: r.volcano()}
	queues.Invalid = r.invalid
	return queues
}

// IsReadAnnotation reports whether an annotation of a workload or a pod decides what a queue makes of it.
func IsReadAnnotation(key string) bool {
	return slices.Contains(kueueAnnotations, key) || slices.Contains(kaiAnnotations, key) || key == annotationVolcanoQueue
}

type reader struct {
	site    *site.Site
	byKind  map[*site.CustomKind][]site.CustomObject
	invalid []diag.Note
}

func (r *reader) has(kinds ...*site.CustomKind) bool {
	return slices.ContainsFunc(kinds, func(k *site.CustomKind) bool { return len(r.byKind[k]) > 0 })
}

// list reads the objects of one kind.
func list[K comparable, V any](r *reader, kind *site.CustomKind, key func(site.CustomObject) K, read func(site.CustomObject) (*V, error)) site.Listed[K, V] {
	listed := site.Listed[K, V]{ByName: map[K]*V{}, Whole: r.site.HasAll(kind.Name())}
	var names []K
	versions := map[K][]site.CustomObject{}
	for _, o := range r.byKind[kind] {
		if versions[key(o)] == nil {
			names = append(names, key(o))
		}
		versions[key(o)] = append(versions[key(o)], o)
	}
	for _, name := range names {
		o, decided := inEffect(versions[name])
		if !decided || hasPlaceholder(o.Tree.Pick("metadata.name", "metadata.namespace")) || hasPlaceholder(kind.Record(o.Tree)) {
			listed.Whole = false
			continue
		}
		object, err := read(o)
		if err != nil {
			problem := diag.NoteOf(err)
			r.invalid = append(r.invalid, diag.Notef(problem.Pos, "%s: %s", strings.TrimSpace(kind.Kind+" "+o.Name()), problem.Message))
			listed.Whole = false
			continue
		}
		listed.ByName[name] = object
	}
	return listed
}

// inEffect returns the version of an object that counts, and whether the input decides that.
func inEffect(versions []site.CustomObject) (site.CustomObject, bool) {
	manifests := slices.DeleteFunc(slices.Clone(versions), func(o site.CustomObject) bool { return o.Live })
	if len(manifests) > 0 {
		versions = manifests
	}
	last := versions[len(versions)-1]
	differs := func(o site.CustomObject) bool { return !values.Equal(o.Kind.Record(o.Tree), o.Kind.Record(last.Tree)) }
	// Of two dumps the later counts. A Configuration has no name, so two may belong to different installs.
	mayConflict := len(manifests) > 0 || last.Kind == ConfigKind
	return last, !mayConflict || !slices.ContainsFunc(versions[:len(versions)-1], differs)
}

func hasPlaceholder(v *values.Value) bool {
	return v.IsPlaceholder() || slices.ContainsFunc(v.Items(), hasPlaceholder) ||
		slices.ContainsFunc(v.Fields(), func(f values.Field) bool { return isPlaceholder(f.Key) || hasPlaceholder(f.Value) })
}

func isPlaceholder(text string) bool { return values.NewString(diag.Pos{}, text).IsPlaceholder() }

func identify(o site.CustomObject) site.QueueObject {
	return site.QueueObject{Kind: o.Kind.Kind, Name: o.Name(), Pos: o.Tree.Locate("metadata", "name"), Live: o.Live}
}

// textAt returns the text under keys, which is "" if it is absent.
func textAt(tree *values.Value, keys ...string) site.Fact[string] {
	return site.Given(tree.Get(keys...).Text(), strings.Join(keys, "."), tree.Locate(keys...))
}

func texts(list *values.Value) []string {
	var all []string
	for _, item := range list.Items() {
		all = append(all, item.Text())
	}
	return all
}

// picking returns a CustomKind's Record that keeps the values at those paths.
func picking(paths ...string) func(*values.Value) *values.Value {
	return func(object *values.Value) *values.Value { return object.Pick(paths...) }
}
