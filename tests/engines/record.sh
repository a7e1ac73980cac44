#!/bin/sh
# Records the fixtures in NAME/recorded again, after `make all sim`. Traces hold paths and the host's
# name, so the engine runs under /srv on "gpu-host", on the system's Python, from a cache of its own.
#
# usage: record.sh NAME [ARGUMENT...]
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
cache=${ENGINE_CACHE:-$HOME/.cache/vlmtrace/recording}
mkdir -p "$cache"
exec unshare --map-root-user --mount --uts sh -euc '
    hostname gpu-host
    mount -t tmpfs tmpfs /mnt
    mkdir /mnt/vlmtrace /mnt/engines
    mount --rbind "$1" /mnt/vlmtrace
    mount --rbind "$2" /mnt/engines
    mount --rbind /mnt /srv
    module=tests.engines.$3.record
    shift 3
    cd /srv/vlmtrace
    ENGINE_CACHE=/srv/engines exec /usr/bin/python3 -m "$module" "$@"
' sh "$root" "$cache" "$@"
