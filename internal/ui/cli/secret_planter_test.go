package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// object and list build documents of any shape.
type (
	object = map[string]any
	list   = []any
)

// A planter makes input that contains secrets. Each secret begins and ends with a
// marker, so that a partial leak is found too.
type planter struct {
	*rand.Rand
	t   *testing.T
	dir string
}

var planted = regexp.MustCompile(`.{0,80}zq\d{3}.{0,40}`)

func oneOf[T any](p planter, choices ...T) T { return choices[p.IntN(len(choices))] }

func (p planter) mark() string { return fmt.Sprintf("zq%03d", p.IntN(1000)) }

// word is a secret that needs no quotes in a URL or on a command line.
func (p planter) word() string {
	return oneOf(p, p.mark(), p.mark()+"-"+p.mark(), p.mark()+"Xy9_Lm4Tt7.Rr2"+p.mark())
}

func (p planter) password() string {
	return oneOf(p, p.word(), p.mark()+oneOf(p, " ", `"`, "'", ", ", " #", `\`, "@/:", "}]", "<&>", "é", "=;", ": ")+p.mark())
}

func (p planter) url() string {
	return oneOf(p, "https://bot:"+p.word()+"@mirror.example.org/x", "https://mirror.example.org/x?a=1&token="+p.word(), "oci://u:"+p.word()+"@mirror.example.org:5000/x")
}

func (p planter) key() string {
	return oneOf(p, "password", "registryPassword", "clientSecret", "apiKey", "api_token", "ngc-api-key", "secretAccessKey", "passphrase")
}

func (p planter) env() list {
	return list{
		object{"name": oneOf(p, "NGC_API_KEY", "HF_TOKEN", "PGPASSWORD", "MIRROR_SECRET", "RHSM_PASS"), "value": p.password()},
		object{"name": oneOf(p, "HTTPS_PROXY", "MIRROR"), "value": p.url()},
	}
}

func (p planter) args() list {
	return list{"--" + oneOf(p, "token", "db-password") + "=" + p.word(), "--password", p.word()}
}

func (p planter) secretObject() object {
	pem := "-----BEGIN PRIVATE KEY-----\n" + p.mark() + "MIIEvQIBADANBgkqhkiG9w0BAQ" + p.mark() + "\n-----END PRIVATE KEY-----\n"
	return object{"apiVersion": "v1", "kind": "Secret", "metadata": object{"name": "s"}, "stringData": object{"licence": p.password(), "tls.key": pem}}
}

// values returns GPU Operator values with credentials that can be recognised by their name or their form.
func (p planter) values() object {
	return object{
		"driver":       object{"enabled": false, "env": p.env(), "args": p.args()},
		"toolkit":      object{"enabled": false, "env": p.env()},
		"extraObjects": list{p.secretObject(), p.text(p.secretObject())},
	}
}

// badValues returns invalid values, with each credential in or beside something that a finding quotes.
func (p planter) badValues() object {
	return object{
		"driver": object{
			p.key(): p.password(), "enabled": p.url(), "repository": p.url(), "version": object{p.key(): p.password()},
			"manager": object{"env": object{"NGC_API_KEY": p.password(), "HTTPS_PROXY": p.url()}},
		},
		"toolkit":      object{"enabled": p.env(), "env": list{object{"name": "API_TOKEN", "value": list{p.password()}}}},
		"mig":          object{"strategy": p.args()},
		"cdi":          object{"enabled": p.secretObject()},
		"devicePlugin": object{"args": "--token=" + p.word(), "config": object{"create": true, "name": "c", "data": object{"a": "version: v2 # password: " + p.word() + "\n"}}},
		"daemonsets":   list{object{p.key(): p.password()}},
		p.key():        p.password(),
	}
}

// hiddenValues returns values that also have secrets that cannot be recognised.
func (p planter) hiddenValues() object {
	all := p.values()
	all["validator"] = object{"env": list{object{"name": "ACTIVATION", "value": p.password()}}, "args": list{p.password(), "--id=" + p.word()}}
	all["daemonsets"] = object{"annotations": p.notes()}
	all["sidecar"] = object{"greeting": p.password(), "script": "#!/bin/sh\nlogin " + p.password() + "\n"}
	all["extraObjects"] = append(all["extraObjects"].(list), object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": object{"name": "c"}, "data": p.notes()})
	return all
}

func (p planter) notes() object { return object{"note": p.password(), "link": p.url()} }

func (p planter) metadata(namespace, name string) object {
	return object{"namespace": namespace, "name": name, "annotations": p.notes()}
}

// podSpec asks for a resource that no node has.
func (p planter) podSpec(image string) object {
	return object{"containers": list{object{"name": "main", "image": image, "env": p.env(), "args": p.args(), "resources": object{"limits": object{"nvidia.com/none": 1}}}}}
}

func (p planter) hiddenPodSpec(image string) object {
	return object{
		"volumes":   list{object{"name": "v", "csi": object{"driver": "d", "volumeAttributes": p.notes()}}},
		"dnsConfig": object{"searches": list{p.word()}},
		"containers": list{object{
			"name": "main", "image": image, "command": list{"sh", "-c", p.password()}, "args": list{p.password()},
			"env":           list{object{"name": "GREETING", "value": p.password()}},
			"livenessProbe": object{"httpGet": object{"port": 80, "httpHeaders": list{object{"name": "X", "value": p.password()}}}},
		}},
	}
}

func (p planter) application(helm object) object {
	return object{"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": object{"name": "gpu", "namespace": "argocd"}, "spec": object{
		"destination": object{"namespace": "gpu-operator", "server": "https://kubernetes.default.svc"},
		"source":      object{"repoURL": p.url(), "chart": "gpu-operator", "targetRevision": "v26.7.0", "helm": helm},
	}}
}

func helmRelease(values object) object {
	return object{"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": object{"name": "gpu-operator", "namespace": "gpu-operator"}, "spec": object{
		"chart": object{"spec": object{"chart": "gpu-operator", "version": "v26.7.0"}}, "values": values,
	}}
}

// wrappings returns the values in each form in which they can reach a cluster: plain,
// in a HelmRelease and in an Application.
func (p planter) wrappings(values func() object) []object {
	parameters := list{object{"name": "gfd.env[0].value", "value": p.word()}, object{"name": "gfd.env[0].name", "value": "TOKEN"}, object{"name": "gfd." + p.key(), "value": p.word()}}
	return []object{
		values(),
		helmRelease(values()),
		p.application(object{"values": p.text(values()), "parameters": parameters}),
		p.application(object{"valuesObject": values()}),
	}
}

// hiddenObjects returns objects for a dump, with a secret in every field of free text.
func (p planter) hiddenObjects() list {
	item := func(apiVersion, kind, namespace string, spec object) object {
		return object{"apiVersion": apiVersion, "kind": kind, "metadata": p.metadata(namespace, "planted"), "spec": spec}
	}
	template := func(image string) object {
		return object{"template": object{"metadata": object{"annotations": p.notes()}, "spec": p.hiddenPodSpec(image)}}
	}
	opaque := object{"devices": object{"config": list{object{"opaque": object{"driver": "example.org", "parameters": p.notes()}}}}}

	application := p.application(object{"values": "# " + p.word() + "\n" + p.text(p.hiddenValues()), "parameters": list{object{"name": "greeting", "value": p.password()}}})
	application["spec"].(object)["info"] = list{object{"name": "login", "value": p.password()}}
	release := helmRelease(p.hiddenValues())
	release["spec"].(object)["postRenderers"] = list{object{"kustomize": object{"patches": list{object{"patch": p.text(p.notes())}}}}}
	release["spec"].(object)["valuesFrom"] = list{
		object{"kind": "ConfigMap", "name": "planted"},
		object{"kind": "ConfigMap", "name": "planted", "valuesKey": "one", "targetPath": "driver.greeting"},
	}
	given := item("v1", "ConfigMap", "gpu-operator", nil)
	given["data"] = object{"values.yaml": p.text(p.hiddenValues()), "one": p.password(), "unread": p.password(), "config": "version: v1 # " + p.word() + "\nflags: {migStrategy: none}\n"}
	pod := item("v1", "Pod", "ml", p.hiddenPodSpec("app"))
	pod["status"] = object{"message": p.password(), "conditions": list{object{"type": "Ready", "status": "False", "message": p.password()}}}
	job := item("batch/v1", "Job", "ml", template("app"))
	job["status"] = object{"conditions": list{object{"type": "Failed", "status": "True", "message": p.password()}}}

	return append(p.hiddenCustomObjects(),
		application, release, given, pod, job, p.secretObject(),
		item("apps/v1", "Deployment", "ml", template("app")),
		item("apps/v1", "DaemonSet", "ml", template("nvcr.io/nvidia/dcgm-exporter")),
		item("batch/v1", "CronJob", "ml", object{"jobTemplate": object{"metadata": object{"annotations": p.notes()}, "spec": template("app")}}),
		item("policy/v1", "PodDisruptionBudget", "ml", object{}),
		item("v1", "PersistentVolume", "", object{"mountOptions": list{p.password()}, "csi": object{"volumeAttributes": p.notes()}}),
		item("v1", "PersistentVolumeClaim", "ml", object{}),
		item("resource.k8s.io/v1", "ResourceClaim", "ml", opaque),
		item("resource.k8s.io/v1", "ResourceClaimTemplate", "ml", object{"metadata": object{"annotations": p.notes()}, "spec": opaque}),
	)
}

// hiddenCustomObjects returns an object of each of manifest.CustomKinds, and Kueue's ConfigMap. Each has
// every field in which one of those kinds keeps free text, and an unknown field in each map on the way.
func (p planter) hiddenCustomObjects() list {
	var all list
	for _, kind := range manifest.CustomKinds {
		version := append(slices.Clip(kind.Versions), "v1")[0]
		fields := p.freeText()
		maps.Copy(fields, object{"apiVersion": kind.Group + "/" + version, "kind": kind.Kind, "metadata": p.metadata("", "planted")})
		if kind.Kind == "ClusterQueue" {
			fields["status"] = p.notes() // An inactive one is an error. Kueue's other kinds have the condition.
		}
		all = append(all, fields)
		if kind == queue.ConfigKind {
			config := object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": p.metadata(queue.Namespaces[0], queue.ConfigMapName)}
			config["data"] = object{queue.ConfigMapKey: "# " + p.word() + "\n" + p.text(fields), "other": p.password()}
			all = append(all, config)
		}
	}
	return all
}

func (p planter) freeText() object {
	with := func(fields object) object {
		maps.Copy(fields, p.notes())
		return fields
	}
	machine := func() object {
		return with(object{"userData": p.password(), "tags": p.notes(), "additionalTags": p.notes(), "sshKeyName": p.word(), "parameters": p.notes()})
	}
	pod := func() object {
		spec := machine()
		maps.Copy(spec, p.hiddenPodSpec("app"))
		return spec
	}
	template := func(spec object) object {
		return with(object{"metadata": object{"annotations": p.notes()}, "spec": spec})
	}
	inner := pod()
	inner["providerSpec"] = with(object{"value": machine()})
	inner["bootstrap"] = p.notes()
	inner["infrastructureRef"] = p.notes()
	inner["replicatedJobs"] = list{with(object{"name": "node", "template": template(with(object{"template": template(pod())}))})}
	spec := pod()
	spec["template"] = template(inner)
	spec["awsLaunchTemplate"] = machine()
	spec["amiSelectorTerms"] = list{object{"name": p.word(), "tags": p.notes()}}
	spec["supportedModelFormats"] = list{with(object{"name": "onnx"})}
	spec["mlPolicy"] = with(object{"mpi": p.notes()})
	spec["disruption"] = p.notes()
	spec["namespaceSelector"] = object{}
	spec["clusterQueue"] = "planted"
	group := with(object{"name": "g", "tags": p.notes(), "preBootstrapCommands": list{p.password()}, "overrideBootstrapCommand": p.password()})
	conditions := list{object{"type": "Active", "status": "False", "reason": "Stopped", "message": p.password()}}
	return with(object{
		"spec": spec, "status": with(object{"conditions": conditions}), "managedNodeGroups": list{group}, "integrations": p.notes(), "resources": p.notes(),
	})
}

func (p planter) text(doc any) string {
	text, err := yaml.Marshal(doc)
	p.must(err)
	return string(text)
}

func (p planter) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p planter) read(name string) object {
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	p.must(err)
	var doc object
	p.must(yaml.Unmarshal(text, &doc))
	return doc
}

// write saves a document as YAML, or as JSON of one line or of many, and returns its name.
func (p planter) write(name string, doc any) string {
	oneLine, err := json.Marshal(doc)
	p.must(err)
	indented, err := json.MarshalIndent(doc, "", "  ")
	p.must(err)
	return p.writeText(name, oneOf(p, p.text(doc), p.text(doc), string(oneLine), string(indented)))
}

func (p planter) writeText(name, text string) string {
	p.must(os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
	return name
}
