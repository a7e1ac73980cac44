"""Installs pinned engines into a cache outside the tree, once for each set of pins."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("ENGINE_CACHE") or _USER_CACHE / "vlmtrace" / "engines")
UV = "uv==0.13.15"


def cached(name, recipe, make):
    """Returns a folder that `make(folder)` has filled, anew if the text `recipe` has changed."""
    folder = CACHE / name
    stamp = folder / "recipe.txt"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != recipe:
            print(f"installing {name} into {folder}", flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            stamp.write_text(recipe)
    return folder


def _uv():
    """It takes a fraction of pip's time for these engines, and links the files they share."""

    def make(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", UV], check=True)

    return cached("uv", UV, make) / "bin" / "uv"


def _pip_install(python, *arguments):
    places = ["--cache-dir", CACHE / "downloads", "--python", python]
    subprocess.run([_uv(), "pip", "install", "--quiet", *places, *arguments], check=True)


def from_pypi(name, requirements):
    """A virtual environment with the packages of a requirements file."""

    def make(folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        _pip_install(folder / "bin" / "python", "-r", requirements)

    return cached(name, f"{sys.version}\n{requirements.read_text()}", make)


def layer_from_pypi(name, requirements, python):
    """A folder for PYTHONPATH with only the packages named, to lay over `python`'s own."""

    def make(folder):
        _pip_install(python, "--no-deps", "--target", folder / "site-packages", "-r", requirements)

    return cached(name, f"{sys.version}\n{requirements.read_text()}", make) / "site-packages"


def from_conda_forge(name, packages, cuda_version):
    """A conda environment with `packages`, solved as if a driver for `cuda_version` were here."""

    def make(folder):
        if not shutil.which("micromamba"):
            raise RuntimeError(f"{name} comes from conda-forge: put micromamba on PATH")
        downloads = CACHE / f"{name}.downloads"
        places = ["--root-prefix", downloads, "--prefix", folder]
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            ["micromamba", "create", "--yes", "--quiet", *places, *channel, *packages],
            env={**os.environ, "CONDA_OVERRIDE_CUDA": cuda_version},
            check=True,
        )
        shutil.rmtree(downloads, ignore_errors=True)

    return cached(name, "\n".join([*packages, cuda_version]), make)


def from_debian(name, packages):
    """The files of Debian's `packages`. They are only unpacked, so no service starts."""

    def make(folder):
        folder.mkdir()
        subprocess.run(["apt-get", "download", "-qq", *packages], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
            package.unlink()

    return cached(name, "\n".join(packages), make) / "usr" / "bin"
