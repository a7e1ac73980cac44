"""Finds what `make dist` has made, and unpacks it outside the checkout."""

import os
import shutil
import tempfile
import unittest
from pathlib import Path

from tests.support import BUILD


def made(pattern):
    found = sorted((BUILD / "dist").glob(pattern))
    if not found:
        raise unittest.SkipTest(f"there is no {pattern}; run this through `make test-dist`")
    return found[-1]


def sysroot(arch):
    return Path(os.environ["DIST_CACHE"], arch, "sysroot")


def unpacked(test_class, arch):
    """The release's folder, which lasts as long as the class's tests."""
    folder = tempfile.TemporaryDirectory(prefix="vlmtrace-test-")
    test_class.addClassCleanup(folder.cleanup)
    shutil.unpack_archive(made(f"*-linux-{arch}.tar.gz"), folder.name)
    (release,) = Path(folder.name).iterdir()
    return release
