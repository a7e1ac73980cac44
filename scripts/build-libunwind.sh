#!/bin/sh
# Builds a static, position-independent libunwind into the folder $1.
#
# Distributions' libunwind.a cannot go into a shared library, and their libunwind.so would replace
# the traced program's C++ exception runtime. The source is the distribution's own source package,
# or the unpacked release named by LIBUNWIND_SOURCE.
set -eu

prefix=$1
[ ! -f "$prefix/lib/libunwind.a" ] || exit 0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
log=$work/log

# Gives apt a private list of source repositories, so that the system's stays as it is.
fetch_source_package() {
    mkdir -p "$work/lists/partial" "$work/parts"
    cat /etc/apt/sources.list /etc/apt/sources.list.d/*.list 2>/dev/null |
        sed -nE '/debian|ubuntu/s/^deb /deb-src /p' >"$work/sources.list"
    for file in /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list.d/ubuntu.sources; do
        [ ! -f "$file" ] || sed 's/^Types:.*/Types: deb-src/' "$file" >"$work/parts/${file##*/}"
    done
    set -- -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts" \
        -o "Dir::State::Lists=$work/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
    apt-get "$@" update || true # one unreachable repository need not be the one that matters
    (cd "$work" && apt-get "$@" source libunwind) && mv "$work"/libunwind-*/ "$work/source"
}

build() {
    cd "$work/source" && autoreconf -fi &&
        ./configure --prefix="$prefix" --libdir="$prefix/lib" --with-pic --disable-shared \
            --disable-cxx-exceptions --disable-minidebuginfo --disable-zlibdebuginfo \
            --disable-coredump --disable-ptrace --disable-setjmp --disable-weak-backtrace \
            --disable-tests --disable-documentation CFLAGS='-O2 -g -ftls-model=initial-exec' &&
        make -j"$(nproc)" && make install
}

fail() {
    tail -n 20 "$log" >&2
    echo "vlmtrace: $1" >&2
    exit 1
}

echo "building libunwind in $prefix"
if [ -n "${LIBUNWIND_SOURCE:-}" ]; then
    cp -R "$LIBUNWIND_SOURCE" "$work/source"
elif ! fetch_source_package >"$log" 2>&1; then
    fail "cannot fetch libunwind's source package. Unpack a release and set LIBUNWIND_SOURCE."
fi
build >"$log" 2>&1 || fail "libunwind did not build; the end of its log is above."
