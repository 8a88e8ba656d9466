package argocd

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A cluster is one that Argo CD may deploy to.
type cluster struct {
	name, server, project, labels, annotations *values.Value
}

const secretType = "argocd.argoproj.io/secret-type"

type clusterSecretsKey struct{}

// clusterSecrets returns the Refs of the Secrets in the repository that register a cluster.
func clusterSecrets(r *repo.Repo) []repo.Ref {
	return repo.Memo(r, clusterSecretsKey{}, func() []repo.Ref {
		var refs []repo.Ref
		for _, file := range r.Files() {
			for _, object := range r.Objects(file) {
				if ref := repo.RefOf(object); isClusterSecret(object) && !slices.Contains(refs, ref) {
					refs = append(refs, ref)
				}
			}
		}
		return refs
	})
}

func isClusterSecret(object *values.Value) bool {
	return object.Get("kind").Text() == "Secret" && object.Get("metadata", "labels", secretType).Text() == "cluster"
}

// registeredClusters asks for each Secret by its name, since asking for all would have every file with a Secret built.
func registeredClusters(d *repo.Deployment) []cluster {
	var clusters []cluster
	for _, ref := range clusterSecrets(d.Repo) {
		secret := d.Find(ref)
		if !isClusterSecret(secret) {
			continue
		}
		data := repo.Data(secret)
		name := data.Get("name")
		if name == nil || name.IsPlaceholder() {
			name = helm.Unknown(secret.Pos(), "the cluster of "+ref.String())
		}
		server := data.Get("server")
		if server == nil || server.IsPlaceholder() {
			server = name
		}
		clusters = append(clusters, cluster{name, server, data.Get("project"), secret.At("metadata.labels"), secret.At("metadata.annotations")})
	}
	return clusters
}

// clusters gives the clusters that the repository registers. Where none of those matches, one unknown cluster stands for all that do.
func (s *set) clusters(generator *values.Value) ([]*values.Value, error) {
	selector := generator.Get("selector")
	pos := generator.Pos()
	if flat, _ := generator.Get("flatList").Bool(); flat {
		return []*values.Value{unknownParameters(pos, "the list of clusters")}, nil
	}
	registered := registeredClusters(s.d)
	matches := slices.DeleteFunc(slices.Clone(registered), func(c cluster) bool { return !mayMatch(selector, c.labels) })
	isLocal := func(c cluster) bool { return c.server.Text() == inClusterServer }
	switch {
	case len(registered) == 0, len(matches) == 0 && !s.overriding:
		matches = []cluster{s.unknownCluster(pos, selector)}
	case len(requirements(selector)) == 0 && !slices.ContainsFunc(registered, isLocal):
		matches = append(matches, cluster{name: values.NewString(pos, InCluster), server: values.NewString(pos, inClusterServer)})
	}
	var sets []*values.Value
	for _, c := range matches {
		sets = append(sets, s.inStyle(values.NewMap(pos,
			values.F("name", c.name), values.F("nameNormalized", normalized(c.name)), values.F("server", c.server),
			values.F("project", cmp.Or(c.project, values.NewString(pos, ""))),
			values.F("metadata", values.NewMap(pos, values.F("labels", c.labels), values.F("annotations", c.annotations))),
		)))
	}
	return s.withValues(generator, sets)
}

// metadataUse matches a label or an annotation of the cluster in a template, as JSON writes that.
var metadataUse = regexp.MustCompile(`metadata\.(label|annotation)s(?:\.|\s+\\")([\w./-]+)`)

// unknownCluster is named after the selector, so that the sets with one selector deploy to one cluster. It has the labels that the selector settles.
func (s *set) unknownCluster(pos diag.Pos, selector *values.Value) cluster {
	name := "each cluster"
	if required := requirements(selector); len(required) > 0 {
		name += " with " + strings.NewReplacer("${", "", "{", "", "}", "").Replace(strings.Join(required, ", "))
	}
	var known, annotations []values.Field
	spec, _ := s.spec.MarshalJSON()
	for _, m := range metadataUse.FindAllSubmatch(spec, -1) {
		key := string(m[2])
		if string(m[1]) == "annotation" {
			annotations = append(annotations, values.F(key, helm.Unknown(pos, "the cluster's annotation "+key)))
			continue
		}
		label := helm.Unknown(pos, "the label "+key+" of "+name)
		s.traits[label.Text()] = trait{key, selector}
		known = append(known, values.F(key, label))
	}
	known = append(known, selector.Get("matchLabels").Fields()...)
	for _, e := range selector.Get("matchExpressions").Items() {
		if options := e.Get("values").Items(); e.Get("operator").Text() == "In" && len(options) == 1 {
			known = append(known, values.F(e.Get("key").Text(), options[0]))
		}
	}
	unknown := helm.Unknown(pos, name)
	s.traits[unknown.Text()] = trait{selector: selector}
	return cluster{
		name: unknown, server: unknown, project: helm.Unknown(pos, "the cluster's project"),
		labels:      gotemplate.Open(values.NewMap(pos, known...), "a label of the cluster"),
		annotations: gotemplate.Open(values.NewMap(pos, annotations...), "an annotation of the cluster"),
	}
}

// requirements returns those of a selector as kubectl writes them, sorted.
func requirements(selector *values.Value) []string {
	var found []string
	for _, f := range selector.Get("matchLabels").Fields() {
		found = append(found, f.Key+"="+f.Value.Text())
	}
	for _, e := range selector.Get("matchExpressions").Items() {
		var options []string
		for _, option := range e.Get("values").Items() {
			options = append(options, option.Text())
		}
		key := e.Get("key").Text()
		switch operator := e.Get("operator").Text(); {
		case operator == "Exists":
			found = append(found, key)
		case operator == "DoesNotExist":
			found = append(found, "!"+key)
		case operator == "In" && len(options) == 1:
			found = append(found, key+"="+options[0])
		default:
			found = append(found, key+" "+strings.ToLower(operator)+" ("+strings.Join(options, ",")+")")
		}
	}
	slices.Sort(found)
	return found
}
