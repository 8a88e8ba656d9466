# The checks of install.sh, which reads this file. They change nothing in the cluster.
# It sets "context" first, to a kubeconfig context or to nothing.

set -f
force=
case "$*" in
'') ;;
--force) force=yes ;;
*) echo "usage: install.sh [--force]" >&2 && exit 2 ;;
esac

# Helm's values and the contents of Secrets pass through this folder, which only its owner can read.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT PIPE TERM

run_kubectl() { kubectl ${context:+"--context=$context"} "$@"; }
run_helm() { helm ${context:+"--kube-context=$context"} "$@"; }

# stop LINE...
stop() {
	printf 'install.sh: %s\n' "$@" 'nothing was changed' >&2
	exit 1
}

[ ! -e INCOMPLETE.gpufleet ] || stop 'gpufleet render was interrupted while it wrote this folder; run it again'

# among WORD WORD... succeeds if the first word is one of the others.
among() {
	wanted=$1
	shift
	case " $* " in *" $wanted "*) return 0 ;; esac
	return 1
}

# require_cluster NAME UID stops on any cluster but the fleet's. The UID is empty for a fleet that is not tied yet.
require_cluster() {
	if [ -n "${HELM_KUBEAPISERVER:-}" ] || { [ -z "$context" ] && [ -n "${HELM_KUBECONTEXT:-}" ]; }; then
		stop 'HELM_KUBECONTEXT or HELM_KUBEAPISERVER is set, so helm and kubectl may reach different clusters; unset it'
	fi
	found=$(run_kubectl get namespace kube-system --output 'jsonpath={.metadata.uid} {.metadata.annotations.gpufleet\.dev/cluster}')
	uid=${found%% *}
	name=${found#* }
	if [ -n "$2" ] && [ "$2" != "$uid" ]; then
		stop "wrong cluster: $1 is tied to the cluster whose kube-system has the UID $2, and this one has $uid" \
			"choose the context of $1; or, if it was rebuilt, write the new UID as kubeSystemUID in fleet/$1.yaml and render again"
	fi
	if [ -z "$2" ] && [ -n "$name" ] && [ "$name" != "$1" ]; then
		stop "wrong cluster: this one was adopted as $name, and these files are for $1" \
			"choose the context of $1; or, if it is this cluster, add kubeSystemUID: $uid to fleet/$1.yaml and render again"
	fi
}

# require_file FILE is for one that is kept out of Git.
require_file() {
	[ -f "$1" ] || stop "$1 is missing. It has a credential, so Git ignores it: run gpufleet render on this machine"
}

# read_secret NAMESPACE NAME KEY FILE
read_secret() {
	run_kubectl get secret "$2" --namespace "$1" --output name >/dev/null ||
		stop "the values refer to Secret $1/$2, which cannot be read; create it with the key $3"
	# On an error kubectl prints the whole Secret.
	run_kubectl get secret "$2" --namespace "$1" --output "go-template={{index .data \"$3\" | base64decode}}" >"$4" 2>/dev/null ||
		stop "the values refer to the key $3 of Secret $1/$2, which lacks it"
}

# find_release RELEASE NAMESPACE sets "revision" to Helm's record of the one that an upgrade starts from, or to nothing.
find_release() {
	release=$1
	namespace=$2
	if ! run_helm history "$release" --namespace "$namespace" --output json >"$work/history" 2>"$work/error"; then
		grep -q 'release: not found' "$work/error" || stop "$(cat "$work/error")"
	fi
	tr '{' '\n' <"$work/history" | sed -n '/^"revision":/p' >"$work/revisions"
	# A later one that failed has removed nothing.
	revision=$(grep '"status":"deployed"' "$work/revisions" | tail -n 1)
	[ -n "$revision" ] || revision=$(tail -n 1 "$work/revisions")
}

# require_owner KIND [FLAG...] stops unless those objects belong to the release, and Helm alone installs it.
require_owner() {
	objects=$(run_kubectl get "$@" --output 'jsonpath={range .items[*]}{.kind}/{.metadata.name}|{.metadata.annotations.meta\.helm\.sh/release-namespace}/{.metadata.annotations.meta\.helm\.sh/release-name}|{.metadata.labels.helm\.toolkit\.fluxcd\.io/name}{.metadata.labels.argocd\.argoproj\.io/instance}{.metadata.annotations.argocd\.argoproj\.io/tracking-id}{"\n"}{end}')
	while IFS='|' read -r object owner controller; do
		if [ -z "$object" ]; then
			continue
		elif [ -n "$controller" ]; then
			stop "Argo CD or Flux owns $object, and Helm would be a second owner; render with --target argocd or --target flux"
		elif [ "$owner" = / ] || { [ "$owner" = "$namespace/$release" ] && [ -z "$revision" ]; }; then
			stop "Helm does not own $object, so this would install a second copy beside it" \
				'give the values to the tool that installed it, or uninstall it first'
		elif [ "$owner" != "$namespace/$release" ]; then
			stop "$object belongs to the Helm release $owner, and the fleet installs $namespace/$release" \
				"give the component namespace: ${owner%/*} and release: ${owner#*/}, and render again"
		fi
	done <<-END
		$objects
	END
}

# require_operator_owner also sets "policy" to the ClusterPolicy, or to nothing.
require_operator_owner() {
	policy=
	require_owner deployments --all-namespaces --field-selector metadata.name=gpu-operator
	served=$(run_kubectl get customresourcedefinition clusterpolicies.nvidia.com --ignore-not-found --output name)
	if [ -n "$served" ]; then
		require_owner clusterpolicies.nvidia.com
		policy=$(run_kubectl get clusterpolicies.nvidia.com --output name)
	fi
}

# fetch_chart NAME SUBCHART CHART... sets "chart" to the unpacked chart, and "folder" to the folder for the release's files.
# There it writes "crds", without those of the subchart, and "flags" for helm upgrade.
fetch_chart() {
	folder=$work/$1
	skipped=$2
	shift 2
	mkdir "$folder"
	helm pull "$@" --untar --untardir "$folder/chart" >/dev/null
	# Helm 3 leaves an empty folder beside the chart's.
	chart=$(dirname "$(find "$folder/chart" -maxdepth 2 -name Chart.yaml)")
	[ "$chart" != . ] || stop "helm pull gave no chart for $release"
	(cd "$chart" && find . -type f -path '*/crds/*' ! -path '*/templates/*' ! -path "./charts/$skipped/*" \( -name '*.yaml' -o -name '*.yml' \) \
		-exec sh -c 'printf "\n---\n" && cat "$1"' sh {} \;) >"$folder/crds"
	: >"$folder/flags"
	# Server-side apply stops halfway at a field that another tool wrote. Whether one may be overwritten is for these checks to say.
	if applies_on_server; then
		echo --server-side=true --force-conflicts >>"$folder/flags"
	fi
}

# applies_on_server succeeds under Helm 4, unless the release was installed in another way, which an upgrade keeps.
applies_on_server() {
	case $(helm upgrade --help) in *--force-conflicts*) ;; *) return 1 ;; esac
	[ -n "$revision" ] || return 0
	case $(run_helm get metadata "$release" --namespace "$namespace" --output json) in *'"applyMethod":"ssa"'*) ;; *) return 1 ;; esac
}

# adopt_own_configmap NAME lets the chart take over a ConfigMap that gpufleet made for an older chart, which could not.
adopt_own_configmap() {
	maker=$(run_kubectl get configmap "$1" --namespace "$namespace" --ignore-not-found --output 'jsonpath={.metadata.labels.app\.kubernetes\.io/managed-by}')
	[ "$maker" != gpufleet ] || echo --take-ownership >>"$folder/flags"
}

# The checks below note what the install would take away, and stop_on_losses ends them.

# evaluate FUNCTION ARGUMENT... has Helm fill in the template that a function prints, in the work folder, into the file "result".
evaluate() {
	mkdir -p "$work/compare/templates"
	printf 'apiVersion: v2\nname: compare\nversion: 0.1.0\n' >"$work/compare/Chart.yaml"
	"$1" >"$work/compare/templates/compare.yaml"
	shift
	(cd "$work" && helm template ./compare "$@" >result)
}

# compare_policy GUARDED VALUES... finds the fields of the ClusterPolicy that were changed by hand, and that the install
# changes again. It writes their new values to "patch". GUARDED lists those whose use by nodes the other checks look at.
# It also notes such fields of the chart's NVIDIADriver.
compare_policy() {
	[ -n "$policy" ] && [ -n "$revision" ] || return 0
	printf '%s' "$1" >"$work/guarded"
	shift
	number=${revision#*:}
	run_kubectl get "$policy" --show-managed-fields --output yaml >"$work/live"
	run_helm get manifest "$release" --namespace "$namespace" --revision "${number%%,*}" >"$work/was"
	helm template "$release" "$chart" --namespace "$namespace" "$@" >"$work/now"
	evaluate hand_edits --set kind=ClusterPolicy --set-file live=live,was=was,now=now,guarded=guarded
	sed -n 's/^# patch //p' "$work/result" >"$folder/patch"
	sed -n "s/^# guarded \\(.*\\)/install.sh: the ClusterPolicy's \\1 was changed by hand, and the fleet decides it/p" "$work/result" >&2
	note_hand_edits "$policy"
	# NVIDIA's manual upgrades a driver by patching its NVIDIADriver, and server-side apply would take that back.
	grep -q '^kind: NVIDIADriver$' "$work/was" || return 0
	run_kubectl get nvidiadrivers.nvidia.com default --ignore-not-found --show-managed-fields --output yaml >"$work/driver"
	[ -s "$work/driver" ] || return 0
	evaluate hand_edits --set kind=NVIDIADriver,guarded= --set-file live=driver,was=was,now=now
	note_hand_edits nvidiadriver.nvidia.com/default
}

# note_hand_edits OBJECT notes the fields that hand_edits found, and that no other check guards.
note_hand_edits() {
	sed -n 's/^# undoes /  /p' "$work/result" >"$work/undoes"
	if [ -s "$work/undoes" ]; then
		{
			echo "install.sh: these fields of $1 were changed by hand, and the install would overwrite them:"
			cat "$work/undoes"
			echo "install.sh: give the fleet the values that they have now, under gpu.components, and render again"
		} >>"$work/losses"
	fi
}

# compare_values DESCRIPTION FILE EXEMPT compares the release's values with the file, unless
# the description shows that this fleet installed them. EXEMPT has a line for each path that the fleet decides.
compare_values() {
	case $revision in '' | *"\"$1\""*) return ;; esac
	shift
	number=${revision#*:}
	cp "$1" "$work/fleet"
	printf '%s' "$2" >"$work/exempt"
	run_helm get values "$release" --namespace "$namespace" --revision "${number%%,*}" --output yaml >"$work/installed"
	cp "$chart/values.yaml" "$work/defaults"
	evaluate comparison --set-file installed=installed,fleet=fleet,defaults=defaults,exempt=exempt
	sed -n 's/^# lacks /  /p' "$work/result" >"$work/lacks"
	if [ -s "$work/lacks" ]; then
		{
			echo "install.sh: the release $namespace/$release has values that the fleet lacks, and would lose them:"
			cat "$work/lacks"
			echo "install.sh: add them under gpu.components and render again; gpufleet import takes the output of"
			echo "  helm get values $release --namespace $namespace --revision ${number%%,*} --output yaml"
		} >>"$work/losses"
	fi
}

# setting PATH prints a field of the ClusterPolicy's spec.
setting() {
	[ -z "$policy" ] || run_kubectl get clusterpolicies.nvidia.com --output "jsonpath={.items[0].spec.$1}"
}

# nodes SELECTOR [FIELD] prints NAME=FIELD for each node.
nodes() {
	run_kubectl get nodes --selector "$1" --output "jsonpath={range .items[*]}{.metadata.name}={${2:-.metadata.uid}}{\"\\n\"}{end}"
}

# in_use WHAT NODE... notes that nodes use something which these files lack.
in_use() {
	[ $# -gt 1 ] || return 0
	printf 'install.sh: %s is in use on %s node(s), such as %s, and these files lack it; render again with --live\n' "$1" $(($# - 1)) "${2%%=*}" >>"$work/losses"
}

# keep_plugin_configs KEY...
keep_plugin_configs() {
	configmap=$(setting devicePlugin.config.name)
	[ -n "$configmap" ] || return 0
	installed=$(run_kubectl get configmap "$configmap" --namespace "$namespace" --ignore-not-found --output 'go-template={{range $key, $_ := .data}}{{$key}} {{end}}')
	labelled=$(nodes 'nvidia.com/device-plugin.config,nvidia.com/gpu.deploy.device-plugin!=false' '.metadata.labels.nvidia\.com/device-plugin\.config')
	for key in $installed; do
		among "$key" "$@" || in_use "the plugin config $key" $(with_value "$key" $labelled)
	done
}

# with_value VALUE NAME=VALUE... prints the entries that have that value.
with_value() {
	value=$1
	shift
	for entry; do
		[ "${entry#*=}" != "$value" ] || echo "$entry"
	done
}

# keep_plugin_default is for values that give no default config.
keep_plugin_default() {
	default=$(setting devicePlugin.config.default)
	[ -n "$default" ] || return 0
	users=$(nodes 'nvidia.com/gpu.deploy.device-plugin=true,!nvidia.com/device-plugin.config,!gpufleet.dev/pool')
	in_use "the default plugin config $default" $users
}

# keep_plugin is for values that turn the device plugin off.
keep_plugin() {
	enabled=$(setting devicePlugin.enabled)
	[ -n "$policy" ] && [ "$enabled" != false ] || return 0
	users=$(nodes nvidia.com/gpu.deploy.device-plugin=true)
	in_use 'the device plugin' $users
}

# keep_mig_configs KEY... takes no key for the built-in configs, whose names begin with "all-".
keep_mig_configs() {
	[ -n "$policy" ] || return 0
	labelled=$(nodes 'nvidia.com/mig.config,nvidia.com/mig.config.state,nvidia.com/mig.config.state!=failed' '.metadata.labels.nvidia\.com/mig\.config')
	for key in $(printf '%s\n' "$labelled" | sed 's/^[^=]*=//' | sort -u); do
		case $#:$key in 0:all-*) continue ;; esac
		among "$key" "$@" || in_use "the MIG config $key" $(with_value "$key" $labelled)
	done
}

# keep_mig_strategy STRATEGY
keep_mig_strategy() {
	strategy=$(setting mig.strategy)
	among "$strategy" single mixed && [ "$strategy" != "$1" ] || return 0
	users=$(nodes 'nvidia.com/gpu.deploy.device-plugin=true,nvidia.com/mig.config,nvidia.com/mig.config!=all-disabled,nvidia.com/mig.config.state=success')
	in_use "the MIG strategy $strategy" $users
}

# keep_tolerations KEY...
keep_tolerations() {
	tolerated=$(setting 'daemonsets.tolerations[*].key')
	for key in $tolerated; do
		among "$key" "$@" && continue
		case $key in node.kubernetes.io/* | node.cloudprovider.kubernetes.io/*) continue ;; esac
		tainted=$(run_kubectl get nodes --selector nvidia.com/gpu.present=true --output "go-template={{range .items}}{{\$node := .metadata.name}}{{range .spec.taints}}{{if and (eq .key \"$key\") (ne .effect \"PreferNoSchedule\")}}{{\$node}} {{end}}{{end}}{{end}}")
		in_use "the toleration of $key" $tainted
	done
}

# keep_dra_nodes [SELECTOR] is for values under which the DRA driver serves only those nodes, or none.
keep_dra_nodes() {
	[ -n "$revision" ] || return 0
	served=$(run_kubectl get resourceslices --field-selector spec.driver=gpu.nvidia.com --output 'jsonpath={.items[?(@.spec.devices)].spec.nodeName}')
	selected=
	[ $# -eq 0 ] || selected=$(run_kubectl get nodes --selector "$1" --output 'jsonpath={.items[*].metadata.name}')
	dropped=
	for node in $served; do
		among "$node" $selected $dropped || dropped="$dropped $node"
	done
	in_use 'the DRA driver' $dropped
}

# keep_dra_name NAME is for values that give the DRA driver's objects that name.
keep_dra_name() {
	[ -n "$revision" ] || return 0
	daemons=$(run_kubectl get daemonsets --namespace "$namespace" --selector "app.kubernetes.io/instance=$release" --output 'jsonpath={.items[*].metadata.name}')
	for daemon in $daemons; do
		case $daemon in
		"$1-kubelet-plugin") ;;
		*-kubelet-plugin)
			echo "install.sh: these files would replace DaemonSet $daemon by one of another name;" \
				"render again with --live, or give the DRA driver the value nameOverride: ${daemon%-kubelet-plugin}" >>"$work/losses"
			;;
		esac
	done
}

# keep_resources CLASSES RESOURCE... notes each resource name that one of the classes would lose while a workload asks for it.
keep_resources() {
	classes=$1
	shift
	names=$(run_kubectl get deviceclasses $classes --ignore-not-found --output 'jsonpath={..spec.extendedResourceName}')
	for resource in $names; do
		among "$resource" "$@" && continue
		run_kubectl get pods --all-namespaces --field-selector status.phase!=Succeeded,status.phase!=Failed --output 'jsonpath={..resources.limits}' >"$work/limits"
		run_kubectl get deployments,statefulsets,cronjobs --all-namespaces --output 'jsonpath={..resources.limits}' >>"$work/limits"
		if grep -qF "\"$resource\"" "$work/limits"; then
			echo "install.sh: workloads ask for $resource, and these files take that name from its DeviceClass; render again with --live" >>"$work/losses"
		fi
	done
}

# keep_claims NAMESPACE/CLASS... notes each DeviceClass that a quota would close while a claim or a template there names it.
# That covers a pod which asks for the class's resource, since the scheduler makes a claim for it.
keep_claims() {
	run_kubectl get resourceclaimtemplates,resourceclaims --all-namespaces \
		--output 'jsonpath={range .items[*]}{.metadata.namespace} {.kind}/{.metadata.name} {.spec..deviceClassName}{"\n"}{end}' >"$work/claims"
	noted=
	while read -r space claim named; do
		for class in $named; do
			among "$space/$class" "$@" && ! among "$space/$class" $noted || continue
			noted="$noted $space/$class"
			limits=$(run_kubectl get resourcequotas --namespace "$space" --output 'jsonpath={.items[*].spec.hard}')
			case $limits in *"\"$class.deviceclass.resource.k8s.io/devices\":\"0\""*) continue ;; esac
			echo "install.sh: the quota of $space would close DeviceClass $class, which $claim asks for; first make it name one of the fleet's classes" >>"$work/losses"
		done
	done <"$work/claims"
}

stop_on_losses() {
	[ -s "$work/losses" ] || return 0
	cat "$work/losses" >&2
	[ -n "$force" ] || stop 'to install all the same, pass --force'
}

# hand_edits prints the Helm template of compare_policy.
hand_edits() {
	cat <<'END'
{{- /* owned is a manager's part of managedFields. live, was and now are the cluster's map, the installed manifest's and the new one's. */}}
{{- define "edits" }}
  {{- range $key, $now := .now }}
    {{- $owned := index $.owned (print "f:" $key) }}
    {{- $live := index $.live $key }}
    {{- $was := index $.was $key }}
    {{- $path := append $.path $key }}
    {{- if or (kindIs "invalid" $owned) (kindIs "invalid" $live) }}
    {{- else if and (kindIs "map" $now) (kindIs "map" $live) }}
      {{- include "edits" (dict "found" $.found "path" $path "owned" $owned "live" $live "now" $now "was" (ternary $was dict (kindIs "map" $was))) }}
    {{- else if not (has (toJson $live) (list (toJson $was) (toJson $now))) }}
      {{- $_ := set $.found (join "." $path | replace "\n" " ") (dict "path" $path "now" $now) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $live := fromYaml .Values.live }}
{{- $all := dict "found" dict "path" list "live" $live.spec "was" dict "now" dict }}
{{- range $role := list "was" "now" }}
  {{- range $document := splitList "\n---\n" (index $.Values $role) }}
    {{- if regexMatch (print "(?m)^kind: " $.Values.kind "$") $document }}{{ $_ := set $all $role (fromYaml $document).spec }}{{ end }}
  {{- end }}
{{- end }}
{{- range $live.metadata.managedFields }}
  {{- if ne .manager "helm" }}{{ include "edits" (set $all "owned" (dig "fieldsV1" "f:spec" dict .)) }}{{ end }}
{{- end }}
apiVersion: v1
kind: List
{{- $patch := dict }}
{{- range $name, $edit := $all.found }}
# {{ ternary "guarded" "undoes" (has $name (splitList " " $.Values.guarded)) }} {{ $name }}
  {{- $parent := $patch }}
  {{- range $key := initial $edit.path }}
    {{- $parent = get (set $parent $key (default dict (get $parent $key))) $key }}
  {{- end }}
  {{- $_ := set $parent (last $edit.path) $edit.now }}
{{- end }}
{{- if $patch }}
# patch {{ toJson (dict "spec" $patch) }}
{{- end }}
END
}

# comparison prints a Helm template that lists the installed values which the fleet lacks, by their paths alone.
comparison() {
	cat <<'END'
{{- /* The name of an item of a list: a variable's, a toleration's key, or an object's kind and name. */}}
{{- define "name" }}
  {{- $item := .item }}
  {{- if and (kindIs "string" $item) (contains "kind:" (toString $item)) }}{{ $item = fromYaml $item }}{{ end }}
  {{- if not (kindIs "map" $item) }}
  {{- else if $item.kind }}{{ $item.kind }} {{ (default dict $item.metadata).name }}
  {{- else }}{{ default (default "" $item.key) $item.name }}
  {{- end }}
{{- end }}

{{- define "lacks" }}
  {{- if not (has .path .exempt) }}{{ print "\n# lacks " (replace "\n" " " .path) }}{{ end }}
{{- end }}

{{- /* was, now and usual are the installed map, the fleet's and the chart's. */}}
{{- define "map" }}
  {{- range $key, $was := .was }}
    {{- $path := trimPrefix "." (print $.path "." $key) }}
    {{- $stated := hasKey $.now $key }}
    {{- $now := index $.now $key }}
    {{- $usual := index $.usual $key }}
    {{- $below := dict "path" $path "exempt" $.exempt "was" $was "stated" $stated }}
    {{- if or (has $path $.exempt) (has (print $path "=" $was) $.exempt) }}
    {{- else if and $stated (or (ne (kindOf $now) (kindOf $was)) (not (has (kindOf $was) (list "map" "slice")))) }}
    {{- else if kindIs "map" $was }}
      {{- $_ := set $below "now" (default dict $now) }}
      {{- include "map" (set $below "usual" (ternary $usual dict (kindIs "map" $usual))) }}
    {{- else if kindIs "slice" $was }}
      {{- $list := ternary $now $usual $stated }}
      {{- include "list" (set $below "now" (ternary $list list (kindIs "slice" $list))) }}
    {{- else if and (not $usual) (has (toJson $was) (list "null" `""`)) }}
    {{- else if ne (toString $was) (toString $usual) }}
      {{- include "lacks" $below }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* now is the fleet's list if it states one, and else the chart's. */}}
{{- define "list" }}
  {{- if and (not .stated) (gt (len .now) (len .was)) }}{{ include "lacks" . }}{{ end }}
  {{- range $i, $was := .was }}
    {{- $name := include "name" (dict "item" $was) }}
    {{- $below := dict "path" (print $.path "[" (default $i $name) "]") "exempt" $.exempt "was" $was "usual" dict }}
    {{- $found := has $was $.now }}
    {{- range $j, $now := ternary $.now list $.stated }}
      {{- if $found }}
      {{- else if and (eq $i $j) (not $name) (regexMatch "secret://|removed by gpufleet" (toJson $now)) }}
        {{- $found = true }}
      {{- else if and $name (eq $name (include "name" (dict "item" $now))) }}
        {{- $found = true }}
        {{- if and (kindIs "map" $was) (kindIs "map" $now) }}{{ include "map" (set $below "now" $now) }}{{ end }}
      {{- end }}
    {{- end }}
    {{- if not $found }}{{ include "lacks" $below }}{{ end }}
  {{- end }}
{{- end }}

{{- $all := dict "path" "" "exempt" (splitList "\n" .Values.exempt) }}
{{- range $role, $file := dict "was" "installed" "now" "fleet" "usual" "defaults" }}
  {{- $tree := default dict (fromYaml (index $.Values $file)) }}
  {{- if hasKey $tree "Error" }}{{ fail (print "the " $file " values cannot be read") }}{{ end }}
  {{- $_ := set $all $role $tree }}
{{- end }}
apiVersion: v1
kind: List
{{- include "map" $all }}
END
}
