#!/bin/sh
# Builds the packages. Run it through make package, which sets LDFLAGS, VERSION, ARCHES, FORMATS and PACKAGES.
# Usage: package.sh OUTPUT_DIR
set -eu
umask 022
checkout=$PWD

. packaging/common.sh
among FORMATS "$FORMATS" 'deb rpm tar'
among PACKAGES "$PACKAGES" 'agent server'
mkdir "$work/out"

# The commit's time on every file, so that one commit gives the same bytes each time.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
# A tilde sorts 1.2.0-rc1 before 1.2.0.
PACKAGE_VERSION=$(echo "$version" | tr - '~')
export SOURCE_DATE_EPOCH PACKAGE_VERSION

commands=
for package in $PACKAGES; do
	commands="$commands ./cmd/highwater-$package"
	if [ "$package" = agent ]; then commands="$commands ./cmd/agentctl"; fi
done
host=$(go env GOHOSTARCH)
for arch in $host $ARCHES; do
	[ ! -d "$work/$arch" ] || continue
	echo "Building for $arch (the first build takes some minutes)"
	# shellcheck disable=SC2086
	GOOS=linux GOARCH=$arch go build -ldflags "$LDFLAGS -X main.version=$version" -o "$work/$arch/" $commands
done

# nfpm is pinned in a module of its own, which keeps its dependencies out of the programs' module.
if [ "$FORMATS" != tar ]; then nfpm=$(go -C packaging/tools tool -n nfpm); fi

for package in $PACKAGES; do
	for arch in $ARCHES; do
		for format in $FORMATS; do
			name=highwater-${package}_${version}_$arch
			stage=$work/$name-$format
			if [ "$format" = tar ]; then
				packaging/stage.sh "$package" "$work/$arch" "$work/$host" /usr/local "$stage"
				mv "$stage/usr/local" "$stage/$name"
				tar -czf "$work/out/$name.tar.gz" -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" "$name"
			else
				FORMAT=$format packaging/stage.sh "$package" "$work/$arch" "$work/$host" /usr "$stage"
				for script in postinstall preremove postremove; do
					{
						printf '#!/bin/sh\nset -e\npackage=%s\n\n' "$package"
						cat packaging/nfpm/common.sh "packaging/nfpm/$script.sh"
					} >"$stage/$script"
				done
				find "$stage" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
				(cd "$stage" && ARCH=$arch "$nfpm" package --config "$checkout/packaging/nfpm/$package.yaml" --packager "$format" --target "$work/out" >/dev/null)
			fi
			rm -r "$stage"
		done
	done
done

# Earlier packages go only now, so that a failed build leaves them, and a glob never finds two versions.
(cd "$work/out" && sha256sum highwater-* >SHA256SUMS)
for package in agent server; do
	rm -f "$dist/highwater-$package"_*.deb "$dist/highwater-$package"_*.tar.gz "$dist/highwater-$package"-*.rpm
done
mv "$work/out"/* "$dist"
awk -v dir="$1" '{ print dir "/" $2 }' "$dist/SHA256SUMS"
