#!/bin/sh
# Puts the root filesystem on a disk that is laid out like Amazon Linux's: two small partitions, and the root, numbered 1, last.
# Usage: rootvolume.sh ROOT_FILESYSTEM OUTPUT_DIR BYTES
set -eu
source=$1 disk=$2/root.img part=$2/part.img bytes=$3
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
start=24576
sectors=$((bytes / 512 - start - 33))

truncate -s "$bytes" "$disk"
sfdisk --quiet "$disk" <<END
label: gpt
${disk}127: start=22528, size=2048, type=21686148-6449-6E6F-744E-656564454649, name="BIOS Boot Partition"
${disk}128: start=2048, size=20480, type=C12A7328-F81F-11D2-BA4B-00A0C93EC93B, name="EFI System Partition"
${disk}1: start=$start, size=$sectors, type=0FC63DAF-8483-4772-8E79-3D69D8477DE4, name="Linux"
END
cp --sparse=always "$source" "$part"
resize2fs -f "$part" $((sectors / 8)) >/dev/null 2>&1
dd if="$part" of="$disk" bs=1M seek=$((start / 2048)) conv=sparse,notrunc status=none
rm "$part"
