package manifest

import (
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func lowerWords(text string) []string { return strings.Fields(strings.ToLower(text)) }

var (
	// settingKeys are the keys whose text is kept, because gpufleet reads it or import
	// needs it for an ordinary install: images, versions, names and directories.
	settingKeys = lowerWords(`
		enabled enable create deployCR deployDefaultCR usePrecompiled useNvidiaDriverCRD nriPluginEnabled gpuResourcesEnabledOverride
		apiVersion kind name namespace nameOverride fullnameOverride namespaceOverride
		repository registry image tag version digest imagePullPolicy pullPolicy imagePullSecrets
		secretEnv pullSecret tlsSecret existingSecret existingSecretKey configMapName priorityClassName runtimeClass runtimeClassName serviceAccountName
		defaultMode level timeEncoding failurePolicy isolation issuerType httpEndpoint gpuHttpEndpoint computeDomainHttpEndpoint metricsPath hostSocketPath
		default strategy mode type defaultRuntime defaultWorkload driverType kernelModuleType resourceApiVersion internalTrafficPolicy podSelector
		root rootFS installDir driverInstallDir kubeletRootDir artifactsDir directory nvidiaDriverRoot nvidiaCDIHookPath
		kubeletRegistrarDirectoryPath kubeletPluginsDirectoryPath
		migStrategy deviceListStrategy deviceIDStrategy deviceDiscoveryStrategy fallbackStrategies
		deviceClassWhitelist deviceLabelFields extraLabelNs podLabelAllowlistRegex`)
	// typedKeys are the keys whose value is a Kubernetes type with no place for free text.
	typedKeys = lowerWords(`
		tolerations nodeSelector affinity nodeAffinity labels podLabels additionalLabels matchLabels selectorLabelsOverride
		limits requests securityContext podSecurityContext updateStrategy featureGates valueFrom envFrom
		secretRef secretKeyRef configMapKeyRef topologySpreadConstraints virtualTopology`)
	// configKeys are the keys whose text the device plugin and the MIG manager read.
	configKeys = lowerWords(`
		version name rename pattern devices replicas renameByDefault failRequestsGreaterThanOne channelIDs required
		migStrategy failOnInitError nvidiaDriverRoot nvidiaDevRoot mpsRoot gdsEnabled gdrcopyEnabled mofedEnabled useNodeFeatureAPI
		deviceDiscoveryStrategy passDeviceSpecs deviceListStrategy deviceIDStrategy sharedDevicesAllocationPolicy cdiAnnotationPrefix
		nvidiaCTKPath containerDriverRoot oneshot noTimestamp sleepInterval outputFile machineTypeFile device-filter mig-enabled`)

	// readVariables are the environment variables that affect allocation, besides the plugin's flags.
	readVariables = strings.Fields(`
		NVIDIA_VISIBLE_DEVICES NVIDIA_DRIVER_ROOT FEATURE_GATES CONFIG_FILE DEFAULT_CONFIG FALLBACK_STRATEGIES
		CONTAINERD_SOCKET RUNTIME_SOCKET NODE_LABEL_FOR_GPU_POD_EVICTION WITH_REBOOT
		KUBELET_REGISTRAR_DIRECTORY_PATH KUBELET_PLUGINS_DIRECTORY_PATH`)
	// usualVariables are the environment variables that NVIDIA's charts and guides set, and that import copies.
	usualVariables = strings.Fields(`
		CONTAINERD_CONFIG CONTAINERD_RUNTIME_CLASS RUNTIME_CONFIG RUNTIME_CONFIG_SOURCE RUNTIME_DROP_IN_CONFIG NVIDIA_DRIVER_CAPABILITIES
		DRAIN_POD_SELECTOR_LABEL DCGM_EXPORTER_LISTEN DCGM_EXPORTER_COLLECTORS`)

	// plainText matches a boolean, a small number, a percentage or a duration. No password is that short.
	plainText = regexp.MustCompile(`^((?i:true|false|on|off|yes|no)|\d{0,3}|\d{1,5}(%|ms|s|m|h))$`)
	// wholePlaceholder matches text that is only a reference to a variable or a Secret.
	wholePlaceholder = regexp.MustCompile(`^(\$\{\w+\}|secret://[\w.-]+/[\w.-]+)$`)
	flagName         = regexp.MustCompile(`^(--[a-z][a-z0-9-]*|-[a-zA-Z])$`)
)

// removedText replaces text where secret.Removed alone would not do. That is a placeholder,
// so it would make the surrounding values unknown, or hide a problem from a rule.
const removedText = "text " + secret.Removed

func hasKey(keys []string, key string) bool { return slices.Contains(keys, strings.ToLower(key)) }

// recordSettings returns chart values, or a custom resource's spec, with
// secret.Removed in place of the text that gpufleet does not read.
func recordSettings(tree *values.Value) *values.Value {
	clean, _ := secret.Remove(recordSetting("", tree))
	return clean
}

func recordSetting(key string, v *values.Value) *values.Value {
	switch {
	case !v.IsSet():
		return v
	case hasKey(typedKeys, key):
		return recordURLs(v)
	case key == "env":
		return recordEnv(v)
	case (key == "args" || key == "extraArgs") && v.Kind() == values.List:
		return recordArguments(v)
	case key == "extraObjects" && v.Kind() == values.List:
		return changeEach(v, recordExtraObject)
	case (key == "data" || key == "map") && v.Kind() == values.Map:
		return changeEach(v, func(_ string, entry *values.Value) *values.Value { return recordEntry(entry) })
	case key == "data":
		return recordEntry(v)
	case key == "stringData" || key == "binaryData" || strings.HasSuffix(strings.ToLower(key), "annotations"):
		return recordUnread("", v)
	case v.Kind() == values.Map && secret.MayName(key):
		return changeEach(v, recordCredentialEntry)
	case v.Kind() == values.Map:
		return changeEach(v, recordSetting)
	case v.Kind() == values.List:
		return changeEach(v, func(_ string, item *values.Value) *values.Value { return recordSetting(key, item) })
	case hasKey(settingKeys, key), strings.HasSuffix(strings.ToLower(key), "secretname"):
		return recordURLs(v)
	case v.Kind() == values.Number && len(v.Text()) <= longestPlainNumber:
		return v
	}
	return recordUnread("", v)
}

// longestPlainNumber is the most digits that a kept number may have: enough for a port or a timeout.
const longestPlainNumber = 5

// recordCredentialEntry records an entry of a map with a name such as "passwords". In
// such a map, keys like root and default are not settings, and their text is removed.
func recordCredentialEntry(key string, v *values.Value) *values.Value {
	if slices.Contains([]string{"name", "namespace", "secretName", "existingSecret", "existingSecretKey", "secretRef", "secretKeyRef"}, key) {
		return recordSetting(key, v)
	}
	return recordUnread("", v)
}

// recordUnread keeps the shape of a tree, and the scalars that are too plain to be a secret.
func recordUnread(_ string, v *values.Value) *values.Value {
	switch {
	case !v.IsScalar():
		return changeEach(v, recordUnread)
	case v.Kind() == values.Bool, plainText.MatchString(v.Text()), wholePlaceholder.MatchString(v.Text()):
		return v
	}
	return withText(v, secret.Removed)
}

// recordEnv records environment variables, written as a list of {name, value} or as a map.
func recordEnv(env *values.Value) *values.Value {
	if env.IsScalar() {
		return recordUnread("", env)
	}
	return changeEach(env, func(name string, entry *values.Value) *values.Value {
		if entry.Kind() != values.Map {
			return recordVariable(name, entry)
		}
		return changeEach(entry, func(key string, v *values.Value) *values.Value {
			if key == "value" {
				return recordVariable(entry.Get("name").Text(), v)
			}
			return recordSetting(key, v)
		})
	})
}

func recordVariable(name string, value *values.Value) *values.Value {
	if isReadVariable(name) || slices.Contains(usualVariables, name) {
		return recordURLs(value)
	}
	return recordUnread("", value)
}

func isReadVariable(name string) bool {
	for _, flag := range pluginFlags {
		if flag.variable == name {
			return true
		}
	}
	return slices.Contains(readVariables, name)
}

// isReadArgument reports whether the word at i is one of the plugin's flags, or its value.
func isReadArgument(words []string, i int) bool {
	name, _, _ := strings.Cut(words[i], "=")
	for _, flag := range pluginFlags {
		if flag.argument == name || i > 0 && flag.argument == words[i-1] {
			return true
		}
	}
	return false
}

func recordArguments(list *values.Value) *values.Value {
	words, _ := textList(list)
	kept := make([]*values.Value, len(words))
	for i, item := range list.Items() {
		name, value, _ := strings.Cut(words[i], "=")
		switch {
		case !item.IsScalar() || item.IsPlaceholder():
			kept[i] = recordUnread("", item)
		case isReadArgument(words, i), plainText.MatchString(words[i]), flagName.MatchString(name) && plainText.MatchString(value):
			kept[i] = item
		case flagName.MatchString(name):
			kept[i] = withText(item, name+"="+secret.Removed)
		default:
			kept[i] = withText(item, removedText)
		}
	}
	return values.NewList(list.Pos(), kept...)
}

// recordExtraObject keeps only an object's apiVersion, kind and metadata, unless it is a ConfigMap.
func recordExtraObject(_ string, object *values.Value) *values.Value {
	if object.Kind() == values.String {
		return recordYAML(object, func(doc *values.Value) *values.Value { return recordExtraObject("", doc) })
	}
	return changeEach(object, func(key string, v *values.Value) *values.Value {
		if slices.Contains([]string{"apiVersion", "kind", "metadata"}, key) || object.Get("kind").Text() == "ConfigMap" {
			return recordSetting(key, v)
		}
		return recordUnread("", v)
	})
}
