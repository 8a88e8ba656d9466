package fleet

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestALoginGoesOnlyToItsRepository(t *testing.T) {
	const general = "secretRef: {name: general}"
	const byURL = "repositories: {'https://a.example': {secretRef: {name: a}}, 'https://a.example/gpu/': {secretRef: {name: a-gpu}}}"
	for name, c := range map[string]struct {
		flux, operator, dra, stronger string
		// want has the Secrets of the operator and of the DRA driver, or a part of the problem.
		want string
	}{
		"not to NVIDIA":                 {flux: general, dra: "derived: {repository: https://a.example}", want: "- general"},
		"nor if the fleet spells it":    {flux: general, operator: "repository: https://helm.ngc.nvidia.com/nvidia/", dra: "repository: oci://a.example/x", want: "- general"},
		"to two folders of one server":  {flux: general, operator: "repository: oci://a.example/x", dra: "repository: oci://a.example/y", want: "general general"},
		"two servers":                   {flux: general, operator: "repository: https://a.example", dra: "repository: https://b.example", want: "does not say which server"},
		"a mirror and a derived chart":  {flux: general, dra: "repository: https://a.example, derived: {repository: https://b.example}", want: "does not say which server"},
		"a layer that moves the chart":  {flux: general, dra: "repository: https://a.example", stronger: "repository: https://b.example", want: "does not say which server"},
		"the longest URL":               {flux: byURL, operator: "repository: https://a.example/gpu", dra: "repository: https://a.example/gpus", want: "a-gpu a"},
		"not to a longer host, or http": {flux: byURL, operator: "repository: https://a.example.org", dra: "repository: http://a.example", want: "- -"},
		"not in the clear":              {flux: general, dra: "derived: {repository: http://a.example}", want: "unencrypted"},
		"unless the key says so":        {flux: "repositories: {'http://a.example': {secretRef: {name: a}}}", dra: "repository: http://a.example", want: "- a"},
		"a Secret without a name":       {flux: "certSecretRef: {}", want: "the Secret's name"},
		"a key that is no URL":          {flux: "repositories: {a.example: {}}", want: "must be a URL"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, err := New("lab",
				values.MustParse(fmt.Sprintf("gpu: {flux: {%s}, components: {gpu-operator: {version: v26.7.0, %s}, nvidia-dra-driver-gpu: {version: 0.4.1, %s}}}", c.flux, c.operator, c.dra)),
				values.MustParse("gpu: {components: {nvidia-dra-driver-gpu: {"+c.stronger+"}}}"))
			if err != nil {
				t.Fatal(err)
			}
			secretOf := func(chart site.Chart, component *Component) string {
				if secret := cluster.FluxLogin(cluster.releaseOf(chart, component)).SecretRef; secret != nil {
					return secret.Name
				}
				return "-"
			}
			if len(cluster.Problems) > 0 {
				if got := cluster.Problems[0].Message; !strings.Contains(got, c.want) {
					t.Errorf("the problem is %q, want %q", got, c.want)
				}
			} else if got := secretOf(site.OperatorChart, cluster.Operator()) + " " + secretOf(site.DRAChart, cluster.DRA()); got != c.want {
				t.Errorf("the Secrets are %q, want %q", got, c.want)
			}
		})
	}
}
