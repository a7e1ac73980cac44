"""Runs `vlmtrace fit` as a user would, in a network that has only loopback."""

import json
import os
import subprocess

from tests import network
from tests.engines import install
from tests.engines.vllm import server
from tests.support import ANALYZER, clean_environment

PATIENCE_S = 1800


def vllm_programs(version):
    requirements = server.HERE / f"requirements-{version}.txt"
    return install.from_pypi(f"vllm-{version}", requirements) / "bin"


def start(*arguments, folder, env=None, programs=None, analyzer=ANALYZER):
    """It runs in `folder`. `programs` come first on its PATH."""
    settings = {**clean_environment(), **network.ENVIRONMENT, **(env or {})}
    if programs:
        settings["PATH"] = f"{programs}{os.pathsep}{settings['PATH']}"
    return subprocess.Popen(
        list(map(str, [*network.loopback_only(), analyzer, "fit", *arguments])),
        env={name: str(value) for name, value in settings.items() if value is not None},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(child):
    try:
        stdout, stderr = child.communicate(timeout=PATIENCE_S)
    finally:
        child.kill()
    return subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)


def fit(*arguments, **options):
    return finish(start(*arguments, **options))


def answer(*arguments, **options):
    """The JSON report, once its verdict has been held to the exit status."""
    result = fit("--format", "json", *arguments, **options)
    if result.returncode not in (0, 3, 4):
        raise AssertionError(f"fit exited with {result.returncode}: {result.stderr}")
    report = json.loads(result.stdout)
    wanted = {"fits": 0, "does-not-fit": 3, "unknown": 4}[report["fit"]["verdict"]]
    if result.returncode != wanted:
        raise AssertionError(f"fit exited with {result.returncode} for {report['fit']}")
    return report
