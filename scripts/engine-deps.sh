#!/bin/sh
# Installs what `make test-engines` runs, unless it is there: Trino, Kubernetes' control plane, etcd, Helm, Prometheus, moto and OpenTofu
# from conda-forge, which take about 4 GB in the user's cache folder, and the aws CLI, promtool and cloud-init from Debian.
set -eu

root=${HIGHWATER_ENGINES:-${XDG_CACHE_HOME:-$HOME/.cache}/highwater-engines}

# provide FOLDER PACKAGE=VERSION...
provide() {
	folder=$root/$1
	shift
	[ "$(cat "$folder/.installed" 2>/dev/null)" = "$*" ] && return
	if ! command -v micromamba >/dev/null; then
		echo "engine-deps: micromamba is not on PATH, and is needed to install $* from conda-forge." >&2
		echo "Install micromamba and run this again. 'make test' needs none of it." >&2
		exit 1
	fi
	echo "Installing $* in $folder"
	rm -rf "$folder"
	micromamba create -q -y -p "$folder" -c conda-forge "$@"
	echo "$*" >"$folder/.installed"
}

provide trino trino-server=434
provide kubernetes kubernetes-server=1.34.3 etcd=3.4.16
provide helm kubernetes-helm=4.2.0
provide prometheus prometheus=2.34.0
provide moto moto=5.1.22
provide opentofu opentofu=1.11.5 terraform-provider-aws=6.46.0

# unpack PACKAGE: takes a Debian package's files without installing it, since that would set up a service.
unpack() {
	folder=$root/debian-$1
	[ -e "$folder/.installed" ] && return
	echo "Unpacking $1 in $folder"
	rm -rf "$folder"
	mkdir -p "$folder"
	(cd "$folder" && apt-get -qq download "$1" && dpkg-deb -x ./*.deb . && rm ./*.deb && touch .installed)
}

"$(dirname "$0")/apt-install.sh" awscli
unpack prometheus # for promtool, which conda-forge's build lacks
unpack cloud-init # for its schema
