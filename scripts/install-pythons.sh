#!/bin/sh
# Installs each CPython that the frame tests cover into the folder $1, from conda-forge.
# The free-threaded build (3.14t) stands for an interpreter that the tracer does not know.
set -eu

if ! command -v micromamba >/dev/null; then
    echo "vlmtrace: micromamba is missing; only the Pythons on PATH will be tested." >&2
    exit 0
fi
for version in 3.9 3.10 3.11 3.12 3.13 3.14 3.15 3.14t; do
    [ ! -x "$1/$version/bin/python3" ] || continue
    case $version in
    *t) package=python-freethreading=${version%t} ;;
    *) package=python=$version ;;
    esac
    echo "installing Python $version"
    micromamba create -y -q -p "$1/$version" --override-channels -c conda-forge "$package"
done
