package kube_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/source/manifest"
)

func TestTheRolesListEveryCustomKind(t *testing.T) {
	for file, name := range map[string]string{"rbac.yaml": "gpufleet-read", "serve.yaml": "gpufleet-serve"} {
		var rules []rbacv1.PolicyRule
		for doc := range strings.SplitSeq(string(must(os.ReadFile("../../deploy/"+file))), "\n---\n") {
			var role rbacv1.ClusterRole
			if err := yaml.Unmarshal([]byte(doc), &role); err != nil {
				t.Fatal(err)
			}
			if role.Kind == "ClusterRole" && role.Name == name {
				rules = role.Rules
			}
		}
		for _, k := range manifest.CustomKinds {
			lists := func(r rbacv1.PolicyRule) bool {
				return slices.Contains(r.APIGroups, k.Group) && slices.Contains(r.Resources, k.Resource) && slices.Contains(r.Verbs, "list")
			}
			if k.Resource != "" && !slices.ContainsFunc(rules, lists) {
				t.Errorf("ClusterRole %s of deploy/%s cannot list %s.%s", name, file, k.Resource, k.Group)
			}
		}
	}
}
