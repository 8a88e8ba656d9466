#!/bin/sh
# Prints the folder that holds Flux's source-controller and helm-controller and
# their CRDs, building them first if this user has not yet.
set -eu

cd "$(dirname "$0")"
# The controllers need a newer Go than gpufleet does.
export GOTOOLCHAIN=go1.27.3 GOWORK=off CGO_ENABLED=0

version() {
	awk -v module="github.com/fluxcd/$1" '$1 == module && NF > 1 { print $2 }' go.mod
}
dir="${XDG_CACHE_HOME:-$HOME/.cache}/gpufleet/flux-source-$(version source-controller)-helm-$(version helm-controller)"

build() {
	[ -x "$dir/$1" ] && return
	echo "Building Flux's $1 $(version "$1") into $dir." >&2
	echo "This happens once. Both controllers take about 10 minutes on two cores." >&2
	# Without optimisation the build is shorter, and the tests are no slower.
	go build -o "$dir/$1.$$" -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' "github.com/fluxcd/$1"
	cat "$(go list -m -f '{{.Dir}}' "github.com/fluxcd/$1")"/config/crd/bases/*.yaml >"$dir/$1.crds.yaml"
	# The rename keeps an interrupted build from leaving half a program behind.
	mv "$dir/$1.$$" "$dir/$1"
}

mkdir -p "$dir"
build source-controller
build helm-controller
echo "$dir"
