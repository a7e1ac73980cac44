#!/bin/sh
# Records the fixtures in recorded/ again, after `make all sim`: all, or those named (0.10.2-eager).
# Traces hold paths and the host's name, so vLLM runs under /srv on "gpu-host", on the system's Python.
set -eu

root=$(cd "$(dirname "$0")/../../.." && pwd)
cache=${ENGINE_CACHE:-$HOME/.cache/vlmtrace/recording}
mkdir -p "$cache"
exec unshare --map-root-user --mount --uts sh -euc '
    hostname gpu-host
    mount -t tmpfs tmpfs /mnt
    mkdir /mnt/vlmtrace /mnt/engines
    mount --rbind "$1" /mnt/vlmtrace
    mount --rbind "$2" /mnt/engines
    mount --rbind /mnt /srv
    shift 2
    cd /srv/vlmtrace
    ENGINE_CACHE=/srv/engines exec /usr/bin/python3 -m tests.engines.vllm.record "$@"
' sh "$root" "$cache" "$@"
