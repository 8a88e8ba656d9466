package secret_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func parse(t *testing.T, text string) *values.Value {
	t.Helper()
	tree, err := values.ParseYAML(diag.Pos{File: "values.yaml", Line: 1, Column: 1}, []byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return tree
}

func TestRemoveTakesOutAndNamesACredential(t *testing.T) {
	for _, c := range []struct{ text, path, name string }{
		{`driver: {env: [{name: A, value: b}, {name: HTTPS_PROXY, value: "http://u:hunter2@proxy:3128"}]}`, "driver.env[1].value", "HTTPS_PROXY"},
		{`env: [{name: https_proxy, value: "u:hunter2@proxy:3128"}]`, "env[0].value", "https_proxy"},
		{`env: [{value: hunter2, name: NGC_API_KEY}]`, "env[0].value", "NGC_API_KEY"},
		{`env: [{name: PGPASSWORD, value: hunter2}]`, "env[0].value", "PGPASSWORD"},
		{`env: {DB_PASSWORD_PROD: hunter2}`, "env.DB_PASSWORD_PROD", "DB_PASSWORD_PROD"},
		{`env: {PASSWORD_FOR_PROXY: hunter2}`, "env.PASSWORD_FOR_PROXY", "PASSWORD_FOR_PROXY"},
		{`env: {PASSWORD_EU_WEST: hunter2}`, "env.PASSWORD_EU_WEST", "PASSWORD_EU_WEST"},
		{`env: {PROXY_PW: $hunter2}`, "env.PROXY_PW", "PROXY_PW"},
		{`data: {client_configuration_token.tok: hunter2}`, `data.client_configuration_token\.tok`, "client_configuration_token.tok"},
		{`env: {SECRET_KEY_BASE: hunter2}`, "env.SECRET_KEY_BASE", "SECRET_KEY_BASE"},
		{`a: "--proxy-user svc:hunter2"`, "a", "a"},
		{`a: "docker login nvcr.io -u bot -p hunter2"`, "a", "a"},
		{`a: "machine mirror login bot password hunter2"`, "a", "a"},
		{`env: {MIRROR_SECRET: hunter2}`, "env.MIRROR_SECRET", "MIRROR_SECRET"},
		{`url: "https://u:p/hunter2@host/x"`, "url", "url"},
		{`url: "https://u:p@hunter2@host/${PATH}"`, "url", "url"},
		{`url: "https://hunter2hunter2hunter2@host/x"`, "url", "url"},
		{`url: "https://host/x?a=b&sig=hunter2"`, "url", "url"},
		{`url: "https://host/x?access_token=hunter2"`, "url", "url"},
		{`oidc: {clientSecret: hunter2}`, "oidc.clientSecret", "clientSecret"},
		{`registryPassword: 20240229`, "registryPassword", "registryPassword"},
		{`password: {value: hunter2}`, "password.value", "password"},
		{`webhookSecret: "X_hunter2"`, "webhookSecret", "webhookSecret"},
		{`pull: {.dockerconfigjson: hunter2}`, `pull.\.dockerconfigjson`, ".dockerconfigjson"},
		{`pem: "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----"`, "pem", "pem"},
		{`url: "git::ssh://host/x?sshkey=hunter2"`, "url", "url"},
		{`ngc_key: hunter2`, "ngc_key", "ngc_key"},
		{`args: [-v, --api-token=hunter2]`, "args[1]", "args"},
		{`args: [--password, hunter2]`, "args[1]", "--password"},
		{`command: [sh, -c, "export HF_TOKEN='hunter2'; run"]`, "command[2]", "command"},
		{`header: "Authorization: Bearer hunter2"`, "header", "header"},
		{`extraObjects: [{kind: Secret, stringData: {licence: hunter2}}]`, "extraObjects[0].stringData.licence", "licence"},
		{`extraObjects: ["kind: Secret\nmetadata:\n  name: {{ .Release.Name }}-x\ndata:\n  a: hunter2\n"]`, "extraObjects[0]", "extraObjects"},
		{`config: "a: 1\n---\nenv:\n- name: TOKEN\n  value: hunter2\n"`, "config", "config"},
		{`config: '{"auths":{"nvcr.io":{"password":"hunter2"}}}'`, "config", "config"},
		{`config: "version: v1\n# password: hunter2\n"`, "config", "config"},
		{`repo: "[mirror]\nusername=bot\npassword=hunter2\n"`, "repo", "repo"},
		{`patch: [{op: add, path: /spec/password, value: hunter2}]`, "patch[0].value", "value"},
		{`parameters: [{name: "env[0].value", value: hunter2}, {name: "env[0].name", value: TOKEN}]`, "parameters[0].value", "env[0].value"},
	} {
		clean, found := secret.Remove(parse(t, c.text))
		if len(found) != 1 || found[0].Path.String() != c.path || found[0].Name != c.name || found[0].Pos.Column == 0 {
			t.Errorf("%s: found %+v, want %s named %s", c.text, found, c.path, c.name)
			continue
		}
		if strings.Contains(string(clean.YAML()), "hunter2") {
			t.Errorf("%s: left %s", c.text, clean.YAML())
		}
		if missing := secret.Missing(clean); len(missing) != 1 || missing[0].Path.String() != c.path || missing[0].Pos != found[0].Pos {
			t.Errorf("%s: missing %+v, want %s", c.text, missing, c.path)
		}
		if _, again := secret.Remove(clean); len(again) > 0 {
			t.Errorf("%s: what is left has %+v", c.text, again)
		}
	}
}

func TestRemoveKeepsLookAlikes(t *testing.T) {
	for _, text := range []string{
		`env: [{name: HTTPS_PROXY, value: "http://proxy:3128"}, {name: NO_PROXY, value: "a,.b,10.0.0.0/8"}]`,
		`env: [{name: PASS_DEVICE_SPECS, value: "true"}, {name: USE_TOKEN, value: "1"}, {name: TOKEN_FILE, value: t}, {name: TAINT_KEY, value: gpu}]`,
		`env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: ngc, key: token}}}, {name: TOKEN, value: /var/run/secrets/token}]`,
		`env: [{name: TOKEN, value: "secret://ngc/token"}, {name: HTTP_PROXY, value: "http://u:$(PASSWORD)@proxy"}]`,
		`{secretName: a, imagePullSecrets: [a], secretEnv: a, existingSecret: a, pullSecret: a, tlsSecret: a, secret: a, existingSecretKey: a}`,
		`{secretName: a, secretKey: token, passwordKey: a, automountServiceAccountToken: false, auth: none}`,
		`{password: "", token: "${TOKEN}", apiKey: "{{ .Values.key }}", clientSecret: <yours>, authorization: "Bearer ${T}"}`,
		`tolerations: [{key: example.org/token, value: shared}]`,
		`{kind: SealedSecret, spec: {encryptedData: {password: AgBy3i4OJSWK}}}`,
		`{password: "vault:secret/data/gpu#ngc", .dockerconfigjson: e30=, headers: "Authorization=Bearer ${T}"}`,
		`{nodeSelector: {example.org/token: a}, podLabels: {password: b}}`,
		`{a: "oci://registry:5000/chart@sha256:0123", b: "driver:580@sha256:0123abcd", c: "ssh://git@host:22/x", d: "git@host:org/x.git"}`,
		`{a: "https://host/x?ref=main&depth=1", b: "http://a:80,http://user@b", c: "https://host:8443/people/me@example.org"}`,
		`args: [--token-file=/x, --secret-name=a, --use-token, --verbose, --tls-key=/etc/tls/tls.key]`,
		`extraObjects: [{kind: Secret, metadata: {name: a}, stringData: {a: "${A}"}}, {kind: ConfigMap, data: {a: b}}]`,
		`extraObjects: ["kind: Secret\nmetadata:\n  name: {{ .Release.Name }}-x\ndata:\n  a: {{ .Values.a }}\n"]`,
		`config: "version: v1\nflags:\n  migStrategy: mixed # as before\n"`,
	} {
		tree := parse(t, text)
		if clean, found := secret.Remove(tree); len(found) > 0 || clean != tree {
			t.Errorf("%s: found %+v", text, found)
		}
	}
}

func TestMaskLeavesTheRestOfALine(t *testing.T) {
	for text, want := range map[string]string{
		"helm repo add x https://bot:hunter2@host/x":    "helm repo add x https://bot:REDACTED@host/x",
		"  registryPassword: two words # note":          "  registryPassword: REDACTED # note",
		`{"a":1,"token":"x\"y","b":2}`:                  `{"a":1,"token":"REDACTED","b":2}`,
		"env: [{name: TOKEN, value: hunter2}, {a: b}]":  "env: [{name: TOKEN, value: REDACTED}, {a: b}]",
		"- name: TOKEN\n  value: 'hunter2'":             "- name: TOKEN\n  value: 'REDACTED'",
		"--set a.password=hunter2,b=1":                  "--set a.password=REDACTED,b=1",
		"  secretName: licence":                         "  secretName: licence",
		"- {key: nvidia.com/gpu, operator: Exists}":     "- {key: nvidia.com/gpu, operator: Exists}",
		"cannot read the token: the file is not there.": "cannot read the token: the file is not there.",
	} {
		if got := secret.Mask(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPublishedValuesHaveNoCredential(t *testing.T) {
	shared := need.Shared(t)
	folders := []string{"../../../examples", shared + "/upstream/chart-values", shared + "/cases/wild"}
	for _, folder := range folders {
		err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".yaml" {
				return err
			}
			data, err := os.ReadFile(path)
			_, found := secret.Remove(values.NewString(diag.Pos{}, string(data)))
			if len(found) > 0 {
				t.Errorf("%s: found %+v", path, found)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestHideMasksATokenAndNotItsSchemeOrProse(t *testing.T) {
	for text, want := range map[string]string{
		"Authorization=Bearer abc123":          "Authorization=Bearer " + secret.Masked,
		"--tls-cert and --tls-key go together": "--tls-cert and --tls-key go together",
	} {
		if got := secret.Hide(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
