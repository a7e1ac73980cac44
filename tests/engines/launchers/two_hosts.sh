#!/bin/sh
# Runs ranks.py under one torchrun for each of two pretended hosts. Each has its own name, GPU and
# folder of traces. The first one's clock is wrong.
#
# usage: two_hosts.sh PYTHON TRACER WRONG_CLOCK_LIBRARY SECONDS_BEHIND
python=$1
ranks=$(dirname "$0")/ranks.py

start() {
    node=$1
    shift
    # shellcheck disable=SC2016
    unshare --uts sh -c 'hostname "$0" && exec "$@"' "node$node" \
        env "$@" CUDA_VISIBLE_DEVICES="$node" \
        VLMTRACE_DIR="$PWD/traces/node$node" VLMTRACE_LAUNCH=job-42 \
        "$python" -m torch.distributed.run --nnodes 2 --node-rank "$node" --master-addr 127.0.0.1 \
        "$ranks" take-over &
}

start 0 LD_PRELOAD="$2:$3" CLOCK_ERROR_S="$4"
start 1 LD_PRELOAD="$2"
wait
