# Read by nfpm, in the folder that package.sh has laid out.
name: highwater-agent
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
maintainer: Highwater maintainers <maintainers@highwater.invalid>
license: Apache-2.0
description: |-
  Grows filesystems on EC2 before they fill
  The agent watches filesystems and adds EBS capacity as they need it.
  This package also holds agentctl, which controls the agent and the server.
contents:
  - {src: usr/bin/, dst: /usr/bin/}
  - {src: usr/lib/systemd/system/, dst: /usr/lib/systemd/system/}
  - {src: usr/share/man/man8/, dst: /usr/share/man/man8/}
  - {src: usr/share/bash-completion/completions/, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/fish/vendor_completions.d/, dst: /usr/share/fish/vendor_completions.d/}
  - {src: usr/share/zsh/vendor-completions/, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: usr/share/zsh/site-functions/, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: usr/share/highwater, dst: /usr/share/highwater, type: tree}
  - {src: usr/share/doc/highwater, dst: /usr/share/doc/highwater, type: tree}
  - {src: usr/share/doc/highwater/LICENSE, dst: /usr/share/doc/highwater-agent/copyright, packager: deb}
scripts:
  postinstall: postinstall
  preremove: preremove
  postremove: postremove
rpm:
  buildhost: localhost
overrides:
  deb:
    depends: [ca-certificates, e2fsprogs, lvm2, mount, systemd, udev, util-linux, xfsprogs]
    recommends: [rsync]
    suggests: [btrfs-progs]
  rpm:
    depends: [ca-certificates, coreutils, e2fsprogs, glibc-common, lvm2, systemd, udev, util-linux, xfsprogs]
    recommends: [rsync]
    suggests: [btrfs-progs]
