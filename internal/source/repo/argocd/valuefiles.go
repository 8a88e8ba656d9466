package argocd

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A reference is a path that a source names.
type reference struct {
	pos diag.Pos
	// in is the source whose repository has it, and name its path from the top of that.
	in   *values.Value
	name string
	// file is the file, if it was given.
	file string
	// inChart is set for a path within a published chart, and remote for a URL.
	inChart, remote bool
}

func (a *application) reference(source *values.Value, dir string, written *values.Value) reference {
	ref := reference{pos: written.Pos(), in: source}
	name := written.Text()
	first, rest, _ := strings.Cut(name, "/")
	switch {
	case strings.HasPrefix(first, "$") && !strings.HasPrefix(first, "${") && !strings.HasPrefix(first, "$ARGOCD_"):
		ref.in = nil
		if i := slices.IndexFunc(a.sources, func(s *values.Value) bool { return s.Get("ref").Text() == first[1:] }); i >= 0 {
			ref.in = a.sources[i]
		}
		name = a.expand(source, rest)
	case strings.Contains(name, "://"):
		// The rest of a URL may have a token.
		scheme, _, _ := strings.Cut(name, "://")
		ref.name = scheme + "://…/" + path.Base(strings.Split(name, "?")[0])
		ref.remote = true
		return ref
	default:
		name = a.expand(source, name)
		ref.inChart = source.Get("chart") != nil || strings.HasPrefix(source.Get("repoURL").Text(), "oci://") || isNVIDIAs(source.Get("repoURL").Text())
		if !strings.HasPrefix(name, "/") && dir != "" {
			if file, given := a.Path(filepath.Join(dir, filepath.FromSlash(name))); given {
				ref.file = file
			}
		}
		if !strings.HasPrefix(name, "/") && !ref.inChart {
			name = path.Join(source.Get("path").Text(), name)
		}
	}
	ref.name = strings.TrimPrefix(path.Clean(name), "/")
	// No file of the repository is within a published chart, but the user may name a copy of one.
	if file, found := a.checkout.locate(ref.in, ref.name); found && ref.file == "" && (!ref.inChart || !a.Covers(file)) {
		ref.file = file
	}
	return ref
}

func (r reference) isUnknown() bool { return unknownPart.MatchString(r.name) }

// isVague reports whether so little of a path is known that it could be any file.
func (r reference) isVague() bool {
	known := unknownPart.ReplaceAllString(r.name, "")
	return r.isUnknown() && strings.Trim(strings.TrimSuffix(strings.TrimSuffix(known, path.Ext(known)), "values"), "/") == ""
}

func (r reference) isPattern() bool { return !r.remote && strings.ContainsAny(r.name, "*?[") }

// valueFiles returns the layers of a source's files. A file counts once, and one that is named keeps its place if a pattern matches it too.
func (a *application) valueFiles(source *values.Value, dir string) (layers []helm.Layer, err error) {
	var refs []reference
	named := map[string]bool{}
	for _, written := range listed(source.At("helm.valueFiles")) {
		ref := a.reference(source, dir, written)
		refs = append(refs, ref)
		named[ref.file] = true
	}
	optional, _ := source.At("helm.ignoreMissingValueFiles").Bool()
	done := map[string]bool{}
	for _, ref := range refs {
		files := a.filesOf(ref)
		mayBeAbsent := optional && len(files) == 0
		if ref.isUnknown() {
			// Each of these may be the layer, and none is a release by itself.
			a.Take(slices.DeleteFunc(files, func(file string) bool { return len(a.Objects(file)) > 0 })...)
			files = nil
		}
		repeatsDefaults := ref.inChart && ref.name == "values.yaml" && len(layers) == 0
		setsNothing := repeatsDefaults || mayBeAbsent && a.isAbsent(ref, refs)
		if len(files) == 0 && !setsNothing {
			layers = append(layers, ref.missing())
		}
		for _, file := range files {
			if done[file] || ref.isPattern() && named[file] {
				continue
			}
			done[file] = true
			layer, invalid := a.ValuesFile(ref.pos, file)
			err = cmp.Or(err, invalid)
			layers = append(layers, layer)
			if why := otherRevision(ref.in); why.Message != "" && ref.in != source {
				layers = append(layers, helm.Layer{Missing: why})
			}
		}
	}
	return layers, err
}

// valuesFile returns the layer of one file that may not have been given.
func (a *application) valuesFile(source *values.Value, dir string, written *values.Value) helm.Layer {
	ref := a.reference(source, dir, written)
	if layer, err := a.ValuesFile(ref.pos, ref.file); ref.file != "" && err == nil {
		return layer
	}
	return ref.missing()
}

func (r reference) missing() helm.Layer {
	switch {
	case r.isUnknown():
		return helm.Missing(r.pos, "the values file %s is picked by a parameter that the input does not settle", unknownPart.ReplaceAllString(r.name, "*"))
	case r.inChart:
		return helm.Missing(r.pos, "the values file %s was not given: Argo CD looks for it within the chart, unless it begins with the $ref of another source", r.name)
	}
	return helm.Missing(r.pos, "the values file %s was not given", r.name)
}

// filesOf returns the files that a reference may mean, in Argo CD's order.
func (a *application) filesOf(ref reference) []string {
	if a.IsFile(ref.file) && ref.file != "" {
		return []string{ref.file}
	}
	if ref.inChart || !ref.isPattern() && !ref.isUnknown() {
		return nil
	}
	if ref.isVague() {
		return nil
	}
	pattern := unknownPart.ReplaceAllString(ref.name, "**")
	top, found := a.checkout.top(ref.in, fixedPrefix(pattern))
	if !found {
		return nil
	}
	names := matching(strings.ReplaceAll(pattern, "**/", "{**/,}"), a.checkout.namesBelow(top, fixedPrefix(pattern)))
	slices.SortFunc(names, func(x, y string) int {
		return cmp.Or(slices.Compare(strings.Split(path.Dir(x), "/"), strings.Split(path.Dir(y), "/")), strings.Compare(x, y))
	})
	return a.checkout.filesAt(top, names)
}

// isAbsent reports whether the input shows that a repository lacks a file. It must show that the
// repository is this one: by a folder on the way to the file, or by another file from there.
func (a *application) isAbsent(ref reference, others []reference) bool {
	if ref.remote || ref.isVague() || a.Live {
		return false
	}
	if ref.inChart {
		_, isNVIDIAs := helm.ChartNamed(ref.in.Get("chart").Text())
		return isNVIDIAs && ref.name != "values.yaml" && !ref.isUnknown()
	}
	if otherRevision(ref.in).Message != "" {
		return false
	}
	for dir := path.Dir(ref.name); dir != "." && dir != "/"; dir = path.Dir(dir) {
		if found, given := a.checkout.locate(ref.in, dir); given && a.Covers(found) {
			return true
		}
	}
	for _, other := range others {
		if other.in == ref.in && other.file != "" {
			top := strings.TrimSuffix(filepath.ToSlash(other.file), other.name)
			return a.Covers(filepath.Join(top, ref.name))
		}
	}
	top, found := a.checkout.locate(ref.in, ".")
	return found && a.Covers(top) && votesOf(a.Repo)[repositoryKey(ref.in)].found > 0
}
