"""Gives a test a judge for this build."""

import tempfile
import unittest
from pathlib import Path

from tests.accuracy import judging, starting
from tests.support import BUILD


class JudgeTestCase(unittest.TestCase):
    maxDiff = None
    out = None  # where traces and reports stay; by default, nowhere

    @classmethod
    def setUpClass(cls):
        scratch = cls.enterClassContext(tempfile.TemporaryDirectory(prefix="vlmtrace-test-"))
        cls.scratch = Path(scratch)
        servers = cls.enterClassContext(starting.Servers())
        cls.judge = judging.Judge(BUILD, cls.out or cls.scratch / "forked", servers)
