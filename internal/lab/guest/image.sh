#!/bin/sh
# Builds the guest's kernel, initrd, root disk and SSH keys. Runs as root.
# Usage: image.sh OUTPUT_DIR OWNER RELEASE
set -eu
out=$1 owner=$2 suite=$3
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C.UTF-8
umask 022
tree=$out/tree
trap 'rm -rf --one-file-system "$tree"; chown -R "$owner" "$out"' EXIT
trap 'exit 130' INT TERM

# The guest comes from this machine's mirrors and proxy, whatever its own release.
# shellcheck disable=SC1091
own=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016
apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' \
	'Origin: Debian' 'Identifier: Packages' 'Component: main' |
	sed -nE "s/ $own(-updates|-security)? main$/ $suite\1 main/p" | sort -u >"$out/sources.list"
apt-config dump | grep -iE '^Acquire::(Check-|https?::Proxy)' >"$out/apt.conf" || true
set --
if [ -s "$out/sources.list" ]; then set -- "$out/sources.list"; fi
# Compiling the SELinux policy is slow, so only one release has it.
if [ "$suite" = trixie ]; then set -- --include=selinux-policy-default,policycoreutils "$@"; fi
# The other has PostgreSQL, with no cluster and without the compiler for its queries.
if [ "$suite" = bookworm ]; then
	# shellcheck disable=SC2016
	set -- --include=postgresql-15 --dpkgopt='path-exclude=/usr/lib/postgresql/15/lib/bitcode/*' --dpkgopt='path-exclude=*/libLLVM*' \
		--essential-hook='mkdir -p "$1/etc/postgresql-common/createcluster.d"' \
		--essential-hook='echo "create_main_cluster = false" >"$1/etc/postgresql-common/createcluster.d/lab.conf"' "$@"
fi

# shellcheck disable=SC2016
mmdebstrap --mode=root --variant=minbase --architectures=amd64 --aptopt="$out/apt.conf" \
	--include=linux-image-cloud-amd64,systemd,systemd-sysv,udev,dbus,kmod,busybox-static \
	--include=lvm2,dmsetup,thin-provisioning-tools,e2fsprogs,xfsprogs,btrfs-progs,util-linux,fdisk \
	--include=iproute2,openssh-server,procps,curl,strace,cloud-init,rpm,dnf \
	--include=rsync,attr,acl,quota \
	--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
	--dpkgopt=force-unsafe-io \
	--essential-hook='chroot "$1" dpkg-divert --quiet --local --no-rename /usr/sbin/update-initramfs' \
	--essential-hook='ln -s /bin/true "$1/usr/sbin/update-initramfs"' \
	"$suite" "$tree" "$@" </dev/null
rm -f "$out/sources.list" "$out/apt.conf"

echo "I: configuring the guest" >&2
cd "$tree"
rm -f etc/resolv.conf etc/apt/apt.conf.d/99mmdebstrap etc/apt/sources.list etc/apt/sources.list.d/*
echo node >etc/hostname
echo '127.0.0.1 localhost node' >etc/hosts
echo '/dev/vda / ext4 defaults 0 0' >etc/fstab
echo 4869676877617465724c61624e6f6465 >etc/machine-id
mkdir -p var/log/journal

ssh_dir=etc/ssh
chroot . ssh-keygen -q -t ed25519 -N '' -C lab -f /root/key
install -D -m 600 root/key.pub root/.ssh/authorized_keys
mv root/key "$out/key"
rm root/key.pub
cp $ssh_dir/ssh_host_ed25519_key.pub "$out/host.pub"
cat >$ssh_dir/sshd_config <<'END'
HostKey /etc/ssh/ssh_host_ed25519_key
AuthenticationMethods publickey
UsePAM no
MaxSessions 100
LoginGraceTime 0
END
chroot . usermod --shell /bin/sh --password '*' root

# An address and no route: the guest reaches the host's loopback and nothing else.
units=etc/systemd/system
cat >$units/lab-network.service <<'END'
[Unit]
Description=Lab network
DefaultDependencies=no
Wants=network.target
Before=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/busybox ifconfig eth0 10.0.2.15 netmask 255.255.255.0 up
[Install]
WantedBy=multi-user.target
END
cat >$units/lab-ready.service <<'END'
[Unit]
Description=Tell the lab that the guest has booted
After=multi-user.target ssh.service
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'echo lab-guest-ready >/dev/ttyS0'
[Install]
WantedBy=multi-user.target
END
chroot . systemctl --quiet enable lab-network.service lab-ready.service

# cloud-init runs only once a test adds its target to the boot. It then reads a seed from the disk,
# asks no metadata address, and leaves the lab's network and keys alone.
cat >etc/cloud/cloud.cfg.d/99-lab.cfg <<'END'
datasource_list: [NoCloud]
datasource: {NoCloud: {fs_label: null}}
network: {config: disabled}
cloud_init_modules: [bootcmd, write-files]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts-user]
END
rm -f etc/init.d/cloud-* etc/rc?.d/*cloud-* etc/profile.d/Z99-cloud* lib/udev/rules.d/66-azure-*

# Every process is dear under emulation, and generators run again on each daemon-reload.
for unit in lib/systemd/system/*.timer getty.target getty-static.service serial-getty@.service \
	systemd-logind.service postgresql.service e2scrub_reap.service systemd-pstore.service systemd-binfmt.service \
	systemd-update-utmp.service systemd-update-utmp-runlevel.service systemd-random-seed.service \
	systemd-sysusers.service systemd-firstboot.service systemd-repart.service ldconfig.service \
	systemd-journal-catalog-update.service systemd-hwdb-update.service modprobe@.service \
	proc-sys-fs-binfmt_misc.automount dev-hugepages.mount dev-mqueue.mount sys-kernel-debug.mount \
	sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount; do
	ln -sf /dev/null "$units/${unit##*/}"
done
find lib/systemd/system-generators -mindepth 1 ! -name systemd-fstab-generator -delete

# Debian's own initramfs takes longer to run than the rest of the boot; this one only mounts the root.
version=$(ls lib/modules)
mkdir -p initrd/bin initrd/dev initrd/root initrd/modules
cp bin/busybox initrd/bin/
n=10
for module in $(chroot . modprobe -S "$version" --show-depends -a virtio_pci virtio_blk virtio_net virtio_rng ext4 |
	awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
	cp ".$module" "initrd/modules/$n-${module##*/}"
	n=$((n + 1))
done
cat >initrd/init <<'END'
#!/bin/busybox sh
busybox mount -t devtmpfs dev /dev
for module in /modules/*; do busybox insmod "$module"; done
until [ -b /dev/vda ]; do busybox sleep 0.1; done
root=/dev/vda
[ ! -b /dev/vda1 ] || root=/dev/vda1
busybox mount -t ext4 $root /root
busybox umount /dev
exec busybox switch_root /root /sbin/init
END
chmod +x initrd/init
chroot . sh -c 'cd /initrd && find . | busybox cpio -o -H newc' >"$out/initrd" 2>/dev/null
rm -r initrd
mv "boot/vmlinuz-$version" "$out/kernel"

if [ -d etc/selinux/default ]; then
	sed -i 's/^SELINUX=.*/SELINUX=enforcing/' etc/selinux/config
	chroot . setfiles -F /etc/selinux/default/contexts/files/file_contexts /
fi

cd "$out"
mkfs.ext4 -q -L root -E lazy_itable_init=0 -d "$tree" root.img 3G >/dev/null
