#!/bin/bash
# Records this folder's traces again, on a real GPU with PyTorch and transformers 5. Beside each
# trace go the program's own figures. usage, from the built tree: tests/gpu/recorded/record.sh DIR
set -u
out=$(realpath "$1")
troubles=tests/gpu/troubles.py generate=tests/engines/transformers/generate.py

record() {
    mkdir -p "$out/$1"
    LD_PRELOAD=$PWD/build/libvlmtrace.so VLMTRACE_DIR=$out/$1 python3 "${@:2}" >"$out/$1/figures.txt"
}

for name in fragmentation leak autograd attention graphs pinned stack_limit unexplained; do
    record $name $troubles $name
done
PYTORCH_ALLOC_CONF=expandable_segments:True record expandable $troubles fragmentation
record healthy $generate 800x600
record limit $generate --limit-gib 17 800x600 4000x3000

coproc python3 $troubles neighbour
read -r _ <&"${COPROC[0]}"
record neighbour $generate 800x600
nvidia-smi --query-compute-apps=used_memory --format=csv,noheader,nounits |
    sed 's/^/neighbour_mib /' >"$out/neighbour/figures.txt"
kill "$COPROC_PID"
