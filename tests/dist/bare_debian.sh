#!/bin/sh
# Runs the README's commands to build and to test, on the last commit, in a minimal Debian with only
# make and git added. DEBIAN_MIRROR and DEBIAN_SUITE choose another than the usual.
set -eu

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=make,git "${DEBIAN_SUITE:-bookworm}" "$root" \
    ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
cp /etc/hosts "$root/etc"
git clone -q . "$root/vlmtrace"

# A chroot may not make user namespaces, which some tests need; a pivoted root may.
# shellcheck disable=SC2016
unshare --mount --pid --fork sh -ec '
    mount --bind "$0" "$0" && cd "$0"
    mount -t proc proc proc && mount --rbind /dev dev && mount --rbind /sys sys
    pivot_root . mnt && cd /vlmtrace
    env -i HOME=/root MAKEFLAGS=-j"$(nproc)" PATH=/usr/local/bin:/usr/sbin:/usr/bin sh -ec \
        "make deps && make install; vlmtrace doctor; make deps demo; make deps test"
' "$root"
