package kustomize

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// remote matches the URLs of api/internal/git/repospec.go. It only chooses a message: no path reaches the library.
var remote = regexp.MustCompile(`(?i)^([a-z]+://|git::|[a-z][a-z0-9-]*@|github\.com[:/])`)

// errAbsent is for a path within the given folders. Unlike one that was not given, it has no content that could matter.
var errAbsent = errors.New("does not exist")

var errOutside = errors.New("was not given; give a folder that holds it too")

// locate returns the file or directory that a kustomization in dir names. The error says how it could be read.
func locate(r *repo.Repo, dir, name string) (string, error) {
	path, given := r.Path(filepath.Join(dir, name))
	switch {
	case remote.MatchString(name):
		return "", fmt.Errorf("%s is remote; check the output of kustomize build", secret.Mask(name))
	case given && name != "" && !filepath.IsAbs(name):
		return path, nil
	case r.Covers(path) && !filepath.IsAbs(name):
		return "", fmt.Errorf("%s %w", name, errAbsent)
	}
	return "", fmt.Errorf("%s %w", name, errOutside)
}

func (c *cursor) locate(name string) (string, error) { return locate(c.repo, c.dir, name) }

// documents takes in the file that an entry names.
func (c *cursor) documents(entry *values.Value) ([]*values.Value, error) {
	path, err := c.locate(entry.Text())
	if err != nil {
		return nil, err
	}
	c.taken = append(c.taken, path)
	documents, err := c.repo.Documents(path)
	if err != nil && c.repo.Mentions(path) {
		c.fail(err)
	}
	return documents, err
}

// firstUnseen returns the first resource that cannot be read, in a kustomization that is otherwise left out.
func firstUnseen(r *repo.Repo, file string) diag.Note {
	type key string
	found := repo.Memo(r, key(file), func() **diag.Note { return new(*diag.Note) })
	if *found != nil {
		return **found
	}
	note := &diag.Note{}
	*found = note // This also ends a cycle.
	k, _ := load(r, file)
	for _, entry := range slices.Concat(k.Get("resources").Items(), k.Get("bases").Items()) {
		path, err := locate(r, filepath.Dir(file), entry.Text())
		if err != nil {
			*note = diag.Notef(entry.Pos(), "%v", err)
		} else if sub, isBase := File(r, path); isBase {
			*note = firstUnseen(r, sub)
		}
		if note.Message != "" {
			break
		}
	}
	return *note
}

// chartAt returns the component of NVIDIA's that a resource installs, by its path or URL.
func chartAt(name string) (site.Chart, bool) {
	name, _, _ = strings.Cut(strings.ToLower(name), "?")
	switch {
	case strings.Contains(name, "crd") || strings.Contains(name, "dashboard"):
		return "", false
	case strings.Contains(name, "gpu-operator-certified/instance"):
		return site.OperatorChart, true
	}
	for _, element := range slices.Backward(strings.Split(name, "/")) {
		if chart, named := helm.ChartNamed(strings.TrimSuffix(element, filepath.Ext(element))); named {
			return chart, true
		}
	}
	return "", false
}

// chartOf returns the component of NVIDIA's that an object, or a patch of it, configures.
func chartOf(ref repo.Ref, object *values.Value) (site.Chart, bool) {
	switch ref.Kind {
	case site.KindClusterPolicy, "NVIDIADriver", "GPUCluster":
		// Kyverno has a ClusterPolicy too, whose fields are its own.
		isKyverno := slices.ContainsFunc([]string{"rules", "validationFailureAction", "background"}, func(key string) bool { return object.Get("spec", key) != nil })
		return site.OperatorChart, ref.Group == "nvidia.com" || ref.Group == "" && !isKyverno
	case site.KindConfigMap:
		return "", slices.ContainsFunc(object.Get("data").Fields(), func(f values.Field) bool { return helm.IsPluginConfigText(f.Value) })
	case "HelmRelease", "HelmChart", "Application", site.KindDaemonSet:
		if chart, named := helm.ChartNamed(object.At("spec.chart.spec.chart").Text()); named {
			return chart, true
		}
		if spec := object.Get("spec"); ref.Kind == "HelmRelease" && spec.At("chart.spec.chart") == nil {
			if releases := helm.Bare(spec.Get("values"), true); len(releases) > 0 {
				return releases[0].Chart, true
			}
		}
		return helm.ChartNamed(strings.TrimSuffix(ref.Name, "-daemonset"))
	}
	return "", false
}
