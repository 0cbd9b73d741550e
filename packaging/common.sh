# Read by package.sh and image.sh: checks ARCHES and VERSION, and sets version, dist and work.
refuse() { echo "$1" >&2 && exit 1; }
# among NAME WORDS CHOICES
among() {
	[ -n "$2" ] || refuse "$1 is empty: use any of $3"
	for word in $2; do
		case " $3 " in *" $word "*) ;; *) refuse "$1 has \"$word\": use any of $3, with spaces between" ;; esac
	done
}
among ARCHES "$ARCHES" 'amd64 arm64'
version=${VERSION#v}
case $version in '' | [!0-9]* | *[!A-Za-z0-9.+~-]*) refuse "VERSION is \"$VERSION\": write it like 1.2.0 or 1.2.0-rc1" ;; esac

mkdir -p "$1"
dist=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
