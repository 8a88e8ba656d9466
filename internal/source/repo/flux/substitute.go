package flux

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxOperand limits an expression that searches or replaces, and its variables, since its work is their product. Past it the outcome is unknown.
const maxOperand = 256

// variables are those of one Kustomization's postBuild.
type variables struct {
	known map[string]*values.Value
	// open is set if a source that cannot be seen may define any other variable.
	open bool
	// written counts the bytes that were put in.
	written int
}

// substitute returns the objects as the postBuild of a Kustomization leaves them.
func substitute(d *repo.Deployment, kustomization *values.Value, objects []*values.Value) []*values.Value {
	postBuild := kustomization.Get("spec", "postBuild")
	if postBuild == nil || len(objects) == 0 {
		return objects
	}
	v := &variables{known: map[string]*values.Value{}}
	namespace := repo.RefOf(kustomization).Namespace
	for _, entry := range postBuild.Get("substituteFrom").Items() {
		source := d.Find(dataRef(entry, namespace))
		if source != nil || !isSkipped(d, entry, namespace) {
			v.define(variablesIn(source))
		}
	}
	if inline := postBuild.Get("substitute"); inline.IsSet() {
		v.define(inline)
	}
	if len(v.known) == 0 && postBuild.Get("substituteStrategy").Text() != "Always" {
		return objects
	}
	for i, object := range objects {
		const key = kustomizeGroup + "/substitute"
		if meta := object.Get("metadata"); meta.Get("labels", key).Text() != "disabled" && meta.Get("annotations", key).Text() != "disabled" {
			objects[i] = v.tree(object)
		}
	}
	if v.written > input.MaxDocument {
		d.Fail(diag.Errorf(postBuild.Pos(), "the variables expand past the limit of %d MiB", input.MaxDocument>>20))
		return nil
	}
	return objects
}

// variablesIn returns the variables of a ConfigMap or a Secret. A credential stays unknown, since no rule could tell it once it is part of another value.
func variablesIn(source *values.Value) *values.Value {
	entries := data(source)
	if source.Get("kind").Text() != "Secret" {
		return entries
	}
	fields := slices.Clone(entries.Fields())
	for i, f := range fields {
		if repo.MayBeCredential(f.Key, f.Value) {
			fields[i].Value = helm.Unknown(f.Value.Pos(), f.Key)
		}
	}
	return values.NewMap(entries.Pos(), fields...)
}

// define lays variables over the earlier ones. Where they cannot all be seen, any of the earlier ones may be overridden.
func (v *variables) define(entries *values.Value) {
	if entries.Kind() != values.Map || helm.HasUnknownKeys(entries) {
		clear(v.known)
		v.open = true
	}
	for _, f := range entries.Fields() {
		v.known[f.Key] = f.Value
	}
}

func (v *variables) tree(tree *values.Value) *values.Value {
	if tree.Kind() == values.String {
		return v.scalar(tree)
	}
	tree = tree.Rewrite(v.tree)
	if !helm.HasUnknownKeys(tree) {
		return tree
	}
	var fields []values.Field
	for _, f := range tree.Fields() {
		f.Key, _ = v.expand(f.Key)
		fields = append(fields, f)
	}
	return values.NewMap(tree.Pos(), fields...)
}

// scalar substitutes a string. Flux does so in the built YAML, which has quotes only where it needs them, and parses that again.
func (v *variables) scalar(s *values.Value) *values.Value {
	text, _ := v.expand(s.Text())
	if text == s.Text() {
		return s
	}
	made := values.NewString(s.Pos(), text)
	if isPlain(s.Text()) {
		doc, err := values.ParseYAML(s.Pos(), []byte("value: "+text))
		made = doc.Get("value").MovedTo(s.Pos())
		if err != nil || made == nil {
			made = helm.Unknown(s.Pos(), "not valid YAML")
		}
	}
	return values.Trace(made, v.origins(s))
}

func isPlain(text string) bool {
	if strings.Contains(text, "\n") {
		return false
	}
	written, err := yaml.Marshal(text)
	return err == nil && !strings.ContainsAny(string(written[:1]), `"'|>!`)
}

// origins returns a tree with each scalar at the position of its variable, if it has just one.
func (v *variables) origins(tree *values.Value) *values.Value {
	text := tree.Text()
	if !strings.Contains(text, "${") {
		return tree.Rewrite(v.origins)
	}
	if strings.Contains(text, ": ") {
		if doc, err := tree.Document(); err == nil && doc.Kind() >= values.List {
			return values.WithDocument(tree.Pos(), text, v.origins(doc))
		}
	}
	if _, used := v.expand(text); len(used) == 1 {
		return tree.MovedTo(used[0].Pos())
	}
	return tree
}

var (
	// expression matches an escaped dollar, or an expression with those nested in it.
	expression = regexp.MustCompile(`\$\$|\$\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]*\})*\})*\}`)
	// computed matches an expression that does more than take a variable or its default.
	computed = regexp.MustCompile(`\$\{\w*[/#%]`)
)

// expand returns a text with its variables put in, and those variables. An expression that the input does not settle stays a placeholder.
func (v *variables) expand(text string) (expanded string, used []*values.Value) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	expanded = expression.ReplaceAllStringFunc(text, func(e string) string {
		outcome, variables, settled := v.evaluate(e)
		if !settled {
			return e
		}
		used = append(used, variables...)
		return outcome
	})
	return expanded, used
}

// evaluate leaves an undefined variable without a default unsettled. It is empty before kustomize-controller 1.9, and an error from then on.
func (v *variables) evaluate(e string) (outcome string, used []*values.Value, settled bool) {
	operations := len(computed.FindAllString(e, 2))
	if operations > 1 || operations == 1 && len(e) > maxOperand {
		return "", nil, false
	}
	settled = true
	outcome, err := envsubst.Eval(e, func(name string) (string, bool) {
		value, defined := v.known[name]
		v.written += len(value.Text()) * (1 + operations*maxOperand)
		tooLong := v.written > input.MaxDocument || operations > 0 && len(value.Text()) > maxOperand
		if tooLong || value.IsPlaceholder() || !defined && v.open {
			settled = false
			return "", true
		}
		if value.Text() != "" {
			used = append(used, value)
		}
		return strings.ReplaceAll(value.Text(), "\n", ""), defined
	})
	return outcome, used, settled && err == nil
}
