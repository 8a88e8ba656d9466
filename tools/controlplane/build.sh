#!/bin/sh
# Prints the folder that holds etcd, kube-apiserver, kube-scheduler and
# kube-controller-manager, building them first if this user has not yet.
set -eu

if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
	echo "$KUBEBUILDER_ASSETS"
	exit
fi

cd "$(dirname "$0")"
version=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' go.mod)
etcd=$(awk '$1 == "go.etcd.io/etcd/server/v3" && NF > 1 { print $2 }' go.mod)
dir="${XDG_CACHE_HOME:-$HOME/.cache}/gpufleet/kubernetes-$version-etcd-$etcd"

build() {
	[ -x "$dir/$1" ] && return
	if [ -z "${announced:-}" ]; then
		announced=yes
		echo "Building Kubernetes $version and etcd $etcd into $dir." >&2
		echo "This happens once, and takes about 10 minutes on two cores." >&2
	fi
	echo "  $1" >&2
	# Without a version the servers call themselves v0.0.0. The rename keeps an
	# interrupted build from leaving half a program behind.
	CGO_ENABLED=0 GOWORK=off go build -o "$dir/$1.$$" \
		-ldflags="-s -w -X k8s.io/component-base/version.gitVersion=$version" "$2"
	mv "$dir/$1.$$" "$dir/$1"
}

mkdir -p "$dir"
build kube-apiserver k8s.io/kubernetes/cmd/kube-apiserver
build kube-scheduler k8s.io/kubernetes/cmd/kube-scheduler
build kube-controller-manager k8s.io/kubernetes/cmd/kube-controller-manager
build etcd go.etcd.io/etcd/server/v3
echo "$dir"
