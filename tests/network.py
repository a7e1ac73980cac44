"""Runs a command in a network namespace that has only loopback, so it can reach nothing else."""

import functools
import shutil
import subprocess
import unittest

_WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@functools.cache
def loopback_only():
    """The words to put before a command. Skips the test if this machine allows no namespace."""
    if not (shutil.which("unshare") and shutil.which("ip")):
        raise unittest.SkipTest("a private network needs unshare (util-linux) and ip (iproute2)")
    for options in (["--net"], ["--net", "--map-root-user"]):
        prefix = ["unshare", *options, *_WITH_LOOPBACK]
        trial = subprocess.run([*prefix, "true"], capture_output=True, text=True)
        if trial.returncode == 0:
            return prefix
    raise unittest.SkipTest(f"cannot make a private network: {trial.stderr.strip()}")
