#!/bin/sh
# Checks the formatting and the static analysis of all C and Python. Takes the compiler's flags.
set -eu

sources() {
    find analyzer common include interpose sim tests -type f \( "$@" \) | sort
}

sources -name '*.[ch]' -o -name '*.cpp' | xargs clang-format --dry-run -Werror

# The probes for a real GPU are written against NVIDIA's own headers.
toolkit=${CUDA_HOME:-/usr/local/cuda}/include
skipped='^$'
if [ ! -f "$toolkit/cuda.h" ]; then
    echo "lint: there is no CUDA toolkit, so clang-tidy skips tests/gpu"
    skipped='^tests/gpu/'
fi
sources -name '*.c' | grep -v "$skipped" | xargs -P "$(nproc)" -I FILE \
    clang-tidy --quiet FILE -- "$@" -Isim/include -isystem "$toolkit" -fno-caret-diagnostics

ruff check .
ruff format --check .
product_python=$(find . -name '*.py' -not -path './tests/*' -not -path './build/*' -not -path './.*')
# shellcheck disable=SC2086
[ -z "$product_python" ] || mypy --strict $product_python
