"""Short of memory itself, the analyzer gives the right result, or says so and fails."""

import random
import resource
import shutil
import subprocess

from tests.report.case import ReportTestCase
from tests.support import ANALYZER, BUILD, KIB, MIB, analyze, clean_environment, parse_facts

PRELOAD = {"LD_PRELOAD": str(BUILD / "report" / "failing_allocator.so")}
MESSAGE = r"\Avlmtrace: this command itself ran out of memory[^\n]*\n\Z"
MANY_TENSORS = """
    segment = take(1000)
    for index in range({count}):
        report_usage(u64(segment + index * 512), ctypes.c_int64(512), size_t(), size_t(), FIRST_GPU)
    mark("loaded")
    take(30000, "vision_activations")
"""


class LowMemory(ReportTestCase):
    def setUp(self):
        self.skip_if_sanitized("a sanitizer is the allocator, and needs much address space")

    def archive(self, count):
        folder = self.play(MANY_TENSORS.format(count=count)).folder
        return shutil.make_archive(str(self.scratch() / "traces"), "gztar", folder)

    def test_any_one_allocation_fails(self):
        archive, chance = self.archive(20), random.Random(1)
        output = self.scratch() / "output"
        for command in (
            ["report", archive, "--format", "json", "-o", output],
            ["report", archive, "--format", "markdown", "-o", output],
            ["report", archive, "--format", "html", "-o", output],
            ["export", archive, "--to", "pytorch", "-o", output],
            ["pack", archive, "--anonymize", "-o", output],
            ["diff", archive, archive, "-o", output],
            ["list", archive, "--format", "json"],
        ):
            count = parse_facts(analyze(*command, env=PRELOAD).stderr)["allocations"]
            output.unlink(missing_ok=True)
            for number in chance.sample(range(1, count - 50), 60):
                result = analyze(*command, env={**PRELOAD, "FAILING_ALLOCATION": str(number)})
                self.assertEqual((result.returncode, result.stdout), (1, ""), (command, number))
                self.assertRegex(result.stderr, MESSAGE)
                self.assertFalse(output.exists())

    def test_a_limit_on_address_space(self):
        archive = self.archive(60_000)  # in chunks large enough to be unpacked on threads
        right, outcomes = self.text(archive), set()
        for limit in range(8 * MIB, 56 * MIB, 1000 * KIB):
            result = subprocess.run(
                [ANALYZER, "report", archive],
                env=clean_environment(),
                capture_output=True,
                text=True,
                preexec_fn=lambda n=limit: resource.setrlimit(resource.RLIMIT_AS, (n, n)),
            )
            outcomes.add(result.returncode)
            if result.returncode:
                self.assertRegex(result.stderr, MESSAGE, limit)
            else:
                self.assertEqual((result.stdout, result.stderr), (right, ""), limit)
        self.assertEqual(outcomes, {0, 1})
