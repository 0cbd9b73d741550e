#!/bin/sh
# Installs what the lab needs, where this machine lacks it.
exec "$(dirname "$0")/apt-install.sh" qemu-system-x86 qemu-utils mmdebstrap e2fsprogs xfsprogs fdisk debian-archive-keyring
