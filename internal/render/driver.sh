
# keep_gpu_pods KIND FIELDS notes the pods that the operator would evict, if one of those fields of the
# chart's ClusterPolicy or NVIDIADriver changes. It reads the files that compare_policy wrote.
keep_gpu_pods() {
	[ -n "$policy" ] && [ -n "$revision" ] && [ "$(setting driver.enabled)" != false ] || return 0
	unheld=$(run_kubectl get nodes --selector 'nvidia.com/gpu.deploy.driver=true,nvidia.com/gpu-driver-upgrade.skip!=true' --output 'jsonpath={.items[*].metadata.name}')
	[ -n "$unheld" ] || return 0
	[ "$1" = ClusterPolicy ] || run_kubectl get nvidiadrivers.nvidia.com default --ignore-not-found --output yaml >"$work/live"
	printf '%s' "$2" >"$work/fields"
	evaluate driver_changes --set "kind=$1" --set-file live=live,was=was,now=now,fields=fields
	changed=$(sed -n 's/^# changes //p' "$work/result" | tr '\n' ' ')
	[ -n "$changed" ] || return 0
	run_kubectl get pods --all-namespaces --field-selector status.phase!=Succeeded,status.phase!=Failed \
		--output 'jsonpath={range .items[*]}{.spec.nodeName}|{.metadata.namespace}/{.metadata.name}|{.spec.containers[*].resources.limits}|{.spec.resourceClaims}{"\n"}{end}' >"$work/pods"
	grep -e '"nvidia\.com/' -e '\]$' "$work/pods" | while IFS='|' read -r node pod _; do
		if [ -n "$node" ] && among "$node" "$unheld"; then
			echo "  $pod on $node"
		fi
	done >"$work/evicted"
	[ -s "$work/evicted" ] || return 0
	{
		echo "install.sh: the change to ${changed% } makes the operator reload the driver under $(grep -c '' "$work/evicted") GPU pod(s), on nodes that are not held:"
		head -n 10 "$work/evicted"
		echo "install.sh: run gpufleet apply --hold-drivers first, which holds the nodes of every pool; label any other node nvidia.com/gpu-driver-upgrade.skip=true"
	} >>"$work/losses"
}

# driver_changes prints the Helm template of keep_gpu_pods. A field is compared with the installed manifest
# as well as with the cluster, since the API server fills in defaults and drops what it does not know.
driver_changes() {
	cat <<'END'
{{- $specs := dict }}
{{- range $role := list "live" "was" "now" }}
  {{- range $document := splitList "\n---\n" (toString (index $.Values $role)) }}
    {{- if regexMatch (print "(?m)^kind: " $.Values.kind "$") $document }}{{ $_ := set $specs $role (fromYaml $document).spec }}{{ end }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: List
{{- range $field := splitList " " .Values.fields }}
  {{- $found := dict }}
  {{- range $role := list "live" "was" "now" }}
    {{- $value := index $specs $role }}
    {{- range $key := splitList "." $field }}{{ $value = index (ternary $value dict (kindIs "map" $value)) $key }}{{ end }}
    {{- $_ := set $found $role (toJson (default "" $value)) }}
  {{- end }}
  {{- if and $specs.now (ne $found.now $found.was) (ne $found.now $found.live) }}
# changes {{ $field }}
  {{- end }}
{{- end }}
END
}
