#!/bin/sh
# Builds the server's image. Run it through make image, which sets LDFLAGS, VERSION and ARCHES.
# Usage: image.sh OUTPUT_DIR
set -eu
. packaging/common.sh
name=highwater-server_${version}.oci.tar
shown=$1/$name

set --
for arch in $ARCHES; do
	echo "Building for $arch (the first build takes some minutes)"
	# With no paths in the program, every checkout of a commit gives the same image.
	GOOS=linux GOARCH=$arch go build -trimpath -ldflags "$LDFLAGS -X main.version=$version" -o "$work/$arch" ./cmd/highwater-server
	set -- "$@" "$arch=$work/$arch"
done
go -C packaging/tools run ./image "$version" "$PWD/LICENSE" "$work/$name" "$@"
rm -f "$dist"/highwater-server_*.oci.tar
mv "$work/$name" "$dist"
echo "$shown"
