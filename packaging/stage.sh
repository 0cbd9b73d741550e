#!/bin/sh
# Lays out one package's files, for make install and for every format alike.
# Usage: stage.sh agent|server BIN HOST_BIN PREFIX DESTDIR
# BIN holds the programs to install, and HOST_BIN the same ones built for this machine.
set -eu
package=$1 bin=$2 host_bin=$3 prefix=${4%/} root=$5${4%/}
umask 022

case $package in
agent) programs='highwater-agent agentctl' units='highwater-agent.service highwater-mount@.service' doc=highwater ;;
# dpkg lets no two packages own one file, so the server has its own copy of the manual.
server) programs=highwater-server units=highwater-server.service doc=highwater-server ;;
*) echo "There is no package \"$package\": use agent or server" >&2 && exit 1 ;;
esac
case $4 in
'' | [!/]* | *[!A-Za-z0-9/._+-]*)
	echo "PREFIX is \"$4\": the units need an absolute path of letters, digits and / . _ + -" >&2 && exit 1
	;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# put PATH COMMAND... installs what the command prints, and nothing if it fails.
put() {
	path=$1 && shift
	"$@" >"$work/file"
	install -D -m 644 "$work/file" "$root/$path"
}

zsh=site-functions
# Debian's zsh looks there only under /usr/local.
if [ "$prefix" = /usr ] && [ "${FORMAT:-deb}" = deb ]; then zsh=vendor-completions; fi

for program in $programs; do
	install -D -m 755 "$bin/$program" "$root/bin/$program"
	"$host_bin/$program" manual man >"$work/page"
	sed -i "s,/usr/share/doc/,$prefix/share/doc/\\\\:," "$work/page" # a line may break there, for a long prefix
	put "share/man/man8/$program.8.gz" gzip -9nc "$work/page"
	put "share/bash-completion/completions/$program" "$host_bin/$program" manual bash
	put "share/zsh/$zsh/_$program" "$host_bin/$program" manual zsh
	put "share/fish/vendor_completions.d/$program.fish" "$host_bin/$program" manual fish
done
for unit in $units; do
	put "lib/systemd/system/$unit" sed -E -e "s,/usr/bin/(highwater-|agentctl),$prefix/bin/\\1," \
		-e "s,file:///usr/share/doc/highwater/,file://$prefix/share/doc/$doc/," "systemd/$unit"
done
put "share/highwater/$package.yaml" cat "packaging/settings/$package.yaml"

# The same places as in the checkout, so that the manual's links hold.
mkdir -p "$root/share/doc/$doc"
find ./*.md LICENSE openapi.json docs packaging/cloud-init packaging/cloudformation packaging/iam packaging/kubernetes packaging/prometheus \
	packaging/grafana packaging/helm packaging/terraform -name '.terraform*' -prune -o -type f ! -name '*.go' ! -name '*.tfstate*' ! -name '*.tfvars' -print >"$work/list"
tar -cf "$work/doc.tar" --mode=u=rw,go=r -T "$work/list"
tar -xf "$work/doc.tar" --no-same-owner -C "$root/share/doc/$doc"
