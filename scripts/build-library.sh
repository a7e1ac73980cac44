#!/bin/sh
# usage: build-library.sh NAME PREFIX
#
# Builds a static, position-independent library into PREFIX, with its licence, using $CC.
# NAME is libunwind, libzstd, jansson, libyaml, zlib, libarchive, libevent or libpng. The source is
# the distribution's own source package, or the unpacked release that LIBUNWIND_SOURCE, ZLIB_SOURCE and so on name.
#
# Every build needs this for libunwind: distributions' libunwind.a cannot go into a shared library,
# and their libunwind.so would replace the traced program's C++ exception runtime.
set -eu

name=$1 prefix=$2
licence=$prefix/share/licenses/$name.txt
[ ! -f "$licence" ] || exit 0
package=$name
[ "$name" != libpng ] || package=libpng1.6
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
log=$work/log
variable=$(echo "$name" | tr a-z A-Z)_SOURCE
export CC="${CC:-cc}" CFLAGS='-O2 -fPIC -ffunction-sections -fdata-sections'
export CPPFLAGS="-I$prefix/include" LDFLAGS="-L$prefix/lib"
unset MAKEFLAGS DESTDIR PREFIX

# Gives apt a private list of source repositories, so that the system's stays as it is.
fetch_source_package() {
    mkdir -p "$work/lists/partial" "$work/parts" "$work/fetched"
    cat /etc/apt/sources.list /etc/apt/sources.list.d/*.list 2>/dev/null |
        sed -nE '/debian|ubuntu/s/^deb /deb-src /p' >"$work/sources.list"
    for file in /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list.d/ubuntu.sources; do
        [ ! -f "$file" ] || sed 's/^Types:.*/Types: deb-src/' "$file" >"$work/parts/${file##*/}"
    done
    set -- -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts" \
        -o "Dir::State::Lists=$work/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
    apt-get "$@" update || true # one unreachable repository need not be the one that matters
    for version in $(apt-cache "$@" madison "$package" | awk '/Sources/ { print $3 }'); do
        if (cd "$work/fetched" && apt-get "$@" source "$package=$version"); then
            mv "$work"/fetched/*/ "$work/source"
            return
        fi
        echo "vlmtrace: the mirror lacks the source of $name $version; trying an older one" >&3
    done
    return 1
}

with_autotools() {
    autoreconf -fi && ./configure --prefix="$prefix" --libdir="$prefix/lib" --with-pic \
        --host="$($CC -dumpmachine)" --disable-shared --disable-dependency-tracking "$@" &&
        make -j"$(nproc)" && make install
}

build() {
    case $name in
    libunwind)
        CFLAGS='-O2 -g -ftls-model=initial-exec'
        with_autotools --disable-cxx-exceptions --disable-minidebuginfo --disable-zlibdebuginfo \
            --disable-coredump --disable-ptrace --disable-setjmp --disable-weak-backtrace \
            --disable-tests --disable-documentation
        ;;
    libzstd)
        make -C lib -j"$(nproc)" PREFIX="$prefix" ZSTD_LEGACY_SUPPORT=0 ZSTD_LIB_DICTBUILDER=0 \
            ZSTD_LIB_DEPRECATED=0 DEBUGFLAGS= install-static install-includes
        ;;
    jansson | libyaml | libpng) with_autotools ;;
    libevent) with_autotools --disable-openssl --disable-samples --disable-libevent-regress ;;
    zlib) ./configure --static --prefix="$prefix" && make -j"$(nproc)" install ;;
    libarchive)
        with_autotools --disable-bsdtar --disable-bsdcat --disable-bsdcpio --disable-bsdunzip \
            --disable-acl --disable-xattr --without-bz2lib --without-libb2 --without-lz4 \
            --without-zstd --without-lzma --without-openssl --without-xml2 --without-expat
        ;;
    esac
}

# zlib's is the end of its README.
keep_licence() {
    mkdir -p "${licence%/*}"
    for file in LICENSE License COPYING README; do
        [ ! -f "$file" ] || { cp "$file" "$licence" && return; }
    done
    return 1
}

fail() {
    tail -n 20 "$log" >&2
    echo "vlmtrace: $1" >&2
    exit 1
}

echo "building $name in $prefix"
if source=$(printenv "$variable"); then
    cp -R "$source" "$work/source"
elif ! fetch_source_package 3>&2 >"$log" 2>&1; then
    fail "cannot fetch the source package of $name. Unpack a release and set $variable."
fi
(cd "$work/source" && build && keep_licence) >"$log" 2>&1 ||
    fail "$name did not build; the end of its log is above."
