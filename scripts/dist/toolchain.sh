#!/bin/sh
# usage: toolchain.sh ARCH FOLDER
#
# Makes FOLDER/cc, which compiles for ARCH against glibc 2.28, and builds the libraries with it.
# That glibc is conda-forge's sysroot, in FOLDER/sysroot.
set -eu

arch=$1 folder=$2
scripts=$(dirname "$0")/..
case $arch in
x86_64) platform=64 package=x86-64 ;;
aarch64) platform=aarch64 package=aarch64 ;;
*) echo "vlmtrace: ARCHS takes x86_64 and aarch64, not '$arch'" >&2 && exit 2 ;;
esac
[ "$arch" = "$(uname -m)" ] || "$scripts/install-packages.sh" "g++-$package-linux-gnu"

sysroot=$folder/sysroot
if [ ! -e "$sysroot/usr/include/stdio.h" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "vlmtrace: make dist needs micromamba to fetch glibc 2.28, or a sysroot in $sysroot" >&2
        exit 1
    fi
    micromamba create -y -q -p "$folder/conda" --override-channels -c conda-forge \
        "sysroot_linux-$platform=2.28"
    ln -sfn "conda/$arch-conda-linux-gnu/sysroot" "$sysroot"
fi

# Debian's compilers look beside themselves before they look in a sysroot.
compiler=$arch-linux-gnu-gcc
cat >"$folder/cc" <<END
#!/bin/sh
exec $compiler --sysroot="$sysroot" -nostdinc -isystem "$($compiler -print-file-name=include)" \\
    -isystem "$folder/include" -isystem "$sysroot/usr/include" -B"$sysroot/usr/lib64" \\
    -L"$folder/lib" -L"$sysroot/usr/lib64" -L"$sysroot/lib64" -Wl,-rpath-link,"$sysroot/lib64" "\$@"
END
chmod +x "$folder/cc"
for name in libunwind libzstd jansson libyaml zlib libarchive libevent libpng; do
    CC=$folder/cc "$scripts/build-library.sh" "$name" "$folder"
done
cp /usr/include/uthash.h /usr/include/utlist.h "$folder/include"
cp /usr/share/doc/uthash-dev/copyright "$folder/share/licenses/uthash.txt"
