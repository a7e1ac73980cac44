"""How often a command reads a trace, and what the page gets out of so few replays."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

from tests.format.reader import (
    ALLOC,
    DEVICE,
    FAILURE,
    FRAME,
    FREE,
    INFO,
    STACK,
    STRING,
    TENSOR,
    TENSOR_FREE,
    TICK,
)
from tests.format.traces import record, trace
from tests.support import ANALYZER, GIB, TracedTestCase, analyze, clean_environment

GRAPH_MEMORY, PYTHON_FRAME, BY_TORCH, OUT_OF_MEMORY = 23, 1, 9, 2
SEGMENT, TICKS, TICK_US = 1 << 40, 1500, 1000
OPENING = (
    record(INFO, text=b"private=5 1234abcd")  # a format that hides names drops this record
    + record(DEVICE, 0, 1024 * GIB)
)


def stack(number, names):
    """Defines a stack of its own frames, outermost first. Its id is the last of those it takes."""
    return b"".join(
        record(STRING, id, text=name)
        + record(FRAME, id, PYTHON_FRAME, id, 0, 1)
        + record(STACK, id, id - 1 if id > number else 0, id)
        for id, name in enumerate(names, number)
    )


def bytes_read_by(*arguments):
    """By the kernel's count, which lasts until the process is reaped."""
    command = [ANALYZER, *map(str, arguments)]
    with subprocess.Popen(command, env=clean_environment(), stdout=subprocess.DEVNULL) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        counts = Path(f"/proc/{process.pid}/io").read_text()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return int(re.search(r"rchar: (\d+)", counts)[1])


class ReplayTestCase(TracedTestCase):
    def write(self, records):
        path = self.scratch() / "made-up.vlmt"
        path.write_bytes(trace([b"".join(records)], exit_status=1, alive_us=TICKS * TICK_US))
        return path

    def page_of(self, path, *options):
        result = analyze("report", path, "--format", "html", *options)
        self.assertEqual(result.returncode, 0, result.stderr)
        data = re.search(r'id="data" type="application/json">(.*?)</script>', result.stdout)[1]
        return json.loads(data)


class Replays(ReplayTestCase):
    def setUp(self):
        """Random sizes do not compress, so the trace outweighs all else that a command reads. Its
        peak and its failure come last, so that no replay can stop early."""
        super().setUp()
        chance = random.Random(1)
        records = [OPENING, record(ALLOC, SEGMENT, 512 * GIB)]
        for _ in range(TICKS):
            records.append(record(TICK, TICK_US))
            for _ in range(60):
                address = SEGMENT + chance.randrange(256 * GIB)
                records.append(record(TENSOR, address, 1 + chance.randrange(GIB), 0, 0))
                records.append(record(TENSOR_FREE, address))
        records.append(record(TENSOR, SEGMENT, 2 * GIB, 0, 0))
        records.append(record(FAILURE, 600 * GIB, 0, 0, BY_TORCH, 0, OUT_OF_MEMORY))
        self.path = self.write(records)

    def replays_by(self, *arguments):
        return round(bytes_read_by(*arguments) / self.path.stat().st_size)

    def names_after(self, *command):
        """A command lists its formats when it is given none of them."""
        listed = re.search(r"takes (.*), not", analyze(*command, "?").stderr)[1]
        return re.split(", | or ", listed)

    def test_a_report_takes_two_in_every_format_and_at_every_moment(self):
        formats = self.names_after("report", "--format")
        self.assertIn("html", formats)
        for name in formats:
            for moment in ("failure", "peak", "end", "1s"):
                with self.subTest(format=name, at=moment):
                    self.assertEqual(
                        self.replays_by("report", self.path, "--format", name, "--at", moment), 2
                    )

    def test_an_export_takes_two(self):
        for name in self.names_after("export", "--to"):
            with self.subTest(name):
                command = ("export", self.path, "--to", name, "--events", 10)
                self.assertEqual(self.replays_by(*command), 2)

    def test_a_comparison_takes_two_of_each_side(self):
        for name in self.names_after("diff", "--format"):
            with self.subTest(name):
                self.assertEqual(self.replays_by("diff", self.path, self.path, "--format", name), 4)

    def test_list_takes_two_and_top_one(self):
        self.assertEqual(self.replays_by("list", self.path), 2)
        self.assertEqual(self.replays_by("top", self.path, "--once"), 1)

    def test_hiding_names_moves_no_moment(self):
        hidden, kept = self.page_of(self.path), self.page_of(self.path, "--keep-names")
        self.assertEqual(hidden["gpus"][0]["shown"], kept["gpus"][0]["shown"])
        self.assertEqual(hidden["gpus"][0]["shown"]["holders"][0][2], 2 * GIB)


class HoldersOverTime(ReplayTestCase):
    """Holder k takes 16 to the k units at a time, and never 16 of those. So the hexadecimal digits
    of what is in use say who holds it."""

    UNIT, TENSOR_HOLDERS, BLOCK_HOLDER, GRAPH_HOLDER = 512, 4, 4, 5

    def churn(self):
        chance = random.Random(2)
        records = [OPENING, *(stack(k + 1, [b"holder%d" % k]) for k in range(6))]
        # Until its first tensor, the segment is a holder too.
        records.append(record(ALLOC, SEGMENT, self.UNIT << 4 * 5, 0, 5 + 1))
        records += [record(TENSOR, SEGMENT, self.UNIT, 0, 1), record(TENSOR_FREE, SEGMENT)]
        counts, self.peak_bytes = [0] * 6, 0
        for _ in range(TICKS):
            records.append(record(TICK, TICK_US))
            for _ in range(20):
                k = chance.randrange(6)
                size = self.UNIT << 4 * k
                grows = chance.randrange(15) >= counts[k]
                slot = counts[k] if grows else counts[k] - 1
                counts[k] += 1 if grows else -1
                address = (SEGMENT if k < self.TENSOR_HOLDERS else 2 * SEGMENT) + (16 + slot) * size
                if k == self.GRAPH_HOLDER:
                    records.append(record(GRAPH_MEMORY, 0, counts[k] * size, k + 1))
                elif grows:
                    kind = ALLOC if k == self.BLOCK_HOLDER else TENSOR
                    records.append(record(kind, address, size, 0, k + 1))
                else:
                    records.append(record(FREE if k == self.BLOCK_HOLDER else TENSOR_FREE, address))
                in_use = sum(count * self.UNIT << 4 * k for k, count in enumerate(counts))
                self.peak_bytes = max(self.peak_bytes, in_use)
        return records

    @staticmethod
    def in_use(point):
        """A point is time, stage, what is free and untracked, the phases, and the cached."""
        return sum(point[4:-1])

    def assert_holders_match_points(self, page, least_samples):
        (gpu,) = page["gpus"]
        self.assertGreaterEqual(len(gpu["holders"]), least_samples)
        for point in gpu["points"]:
            self.assertEqual(sum(point[2:]), gpu["total"])
        for place, holders in gpu["holders"].items():
            units = self.in_use(gpu["points"][int(place)]) // self.UNIT
            digits = [units >> 4 * k & 15 for k in range(6)]
            expected = [
                (f"holder{k}", count * self.UNIT << 4 * k, 1 if k == self.GRAPH_HOLDER else count)
                for k, count in reversed(list(enumerate(digits)))
                if count
            ]
            found = [
                (page["names"][page["nodes"][node][1]][0], size, count)
                for node, _, size, count in holders
            ]
            self.assertEqual(found, expected, f"at point {place}")

    def test_each_sample_has_the_holders_of_its_point(self):
        self.assert_holders_match_points(self.page_of(self.write(self.churn())), 200)

    def test_a_page_that_would_be_too_large_has_fewer_points_and_keeps_its_peak(self):
        records = self.churn()
        full = self.page_of(self.write(records))
        # Each of these characters takes six bytes of the page. A second GPU has the stacks.
        records.append(record(DEVICE, 1, GIB))
        for holder in range(150):
            first = 7 + 48 * holder
            records.append(stack(first, [b"%d" % (first + i) + b"<" * 150 for i in range(48)]))
            records.append(record(ALLOC, 3 * SEGMENT + holder * GIB, 4096, 1, first + 47))
        page = self.page_of(self.write(records))
        page["gpus"] = page["gpus"][:1]
        points = page["gpus"][0]["points"]
        self.assertLess(len(points), len(full["gpus"][0]["points"]) / 1.5)
        self.assertEqual(max(map(self.in_use, points)), self.peak_bytes)
        self.assert_holders_match_points(page, 40)
